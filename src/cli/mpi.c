/* The variables that steer Open MPI onto the device. Debian's configuration turns both stacks off,
 * so without them a job passes over shared memory and TCP. */
#include "cli/environment.h"

#include <stdlib.h>

static const struct mpi_variable {
	enum mpi_stack stack;
	const char *name;
	const char *value;
} variables[] = {
	{ MPI_STACK_UCX, "OMPI_MCA_pml", "ucx" },
	{ MPI_STACK_UCX, "OMPI_MCA_osc", "ucx" },
	{ MPI_STACK_UCX, "OMPI_MCA_pml_ucx_tls", "any" },
	{ MPI_STACK_UCX, "OMPI_MCA_pml_ucx_devices", "any" },
	{ MPI_STACK_UCX, "UCX_TLS", "rc_verbs,ud_verbs,self" },
	{ MPI_STACK_OFI, "OMPI_MCA_pml", "cm" },
	{ MPI_STACK_OFI, "OMPI_MCA_mtl", "ofi" },
	{ MPI_STACK_OFI, "OMPI_MCA_mtl_ofi_provider_include", "verbs;ofi_rxm" },
	/* That leaves pt2pt, which sends one-sided operations as messages of that stack. */
	{ MPI_STACK_OFI, "OMPI_MCA_osc", "^ucx,rdma" },
};

int mpi_export(enum mpi_stack stack)
{
	int err = 0;

	/* What the user has set, also with mpirun's --mca, stays. */
	for (size_t i = 0; !err && i < ARRAY_LEN(variables); i++) {
		if (variables[i].stack == stack && !getenv(variables[i].name))
			err = environment_set(variables[i].name, variables[i].value);
	}
	return err;
}
