/* doctor_ends.h: the two ends of doctor's transfer: ordinary programs of librdmacm and libibverbs.
 * Each has a process of its own, which it ends at the first failure, after logging it. */
#ifndef CLI_DOCTOR_ENDS_H
#define CLI_DOCTOR_ENDS_H

#include "wire/address.h"

#define TRANSFER_MIB 1u

/* Comes first. */
void end_load(const char *folder);
/* The target writes to the pipe `meeting` where it can be found, and the initiator reads that. */
void end_be_target(const struct address *host, int meeting);
void end_be_initiator(const struct address *host, int meeting);

#endif
