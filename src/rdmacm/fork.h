/* fork.h: a forked child keeps its parent's ids and channels as memory that it may destroy, but has
 * no part in the connections, the session or the events behind them. */
#ifndef RDMACM_FORK_H
#define RDMACM_FORK_H

/* Call before making anything that a child would inherit, without the lock. */
void fork_watch(void);
/* How often this process has forked since then. Needs the lock. */
unsigned fork_count(void);

#endif
