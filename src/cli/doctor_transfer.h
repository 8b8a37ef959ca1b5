/* doctor_transfer.h: trials of the installed libraries. Each runs in children, so that a crash or a
 * hang is only a failure. They log the cause of one, and the children's stderr goes to trap. */
#ifndef CLI_DOCTOR_TRANSFER_H
#define CLI_DOCTOR_TRANSFER_H

#include "wire/address.h"

struct trial {
	const char *folder; /* of the libraries */
	int trap;
	struct address host;
	bool through_proxy;
};

bool trial_load(const struct trial *trial);
/* Connects two processes, which write, read and send, and check every byte. */
bool trial_transfer(const struct trial *trial);

#endif
