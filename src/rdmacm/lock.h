/* lock.h: the library's one lock, which guards every id, channel and the session. It is never held
 * across a verb or while the daemon is dialled, and its holder cannot be cancelled. */
#ifndef RDMACM_LOCK_H
#define RDMACM_LOCK_H

#include <stdbool.h>
#include <stdint.h>

void lock_acquire(void);
void lock_release(void);
/* Releases the lock until lock_wake_all or the deadline, and returns false for the latter. It may
 * return early. */
bool lock_wait(uint64_t deadline);
void lock_wake_all(void);
/* In a forked child, whose other threads are gone. */
void lock_forget_waiters(void);

#endif
