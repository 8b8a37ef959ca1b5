/* domain.h: protection domains, and the memory that their queues live in. */
#ifndef ENGINE_DOMAIN_H
#define ENGINE_DOMAIN_H

#include "base/util.h"

#include <infiniband/verbs.h>
#include <stdbool.h>

struct domain {
	struct ibv_pd verbs;
	/* What keys are checked against: this domain, or the one that a parent domain stands for.
	 */
	struct domain *protection;
	struct ibv_parent_domain_init_attr parent; /* zero unless it is a parent domain */
	uint32_t users;
};

enum queue_kind {
	QUEUE_SEND = 1,
	QUEUE_RECEIVE,
	QUEUE_COMPLETION,
};

struct queue_memory {
	void *bytes;
	struct domain *lender; /* set if the program's allocator gave it */
	enum queue_kind kind;
};

static inline struct domain *domain_of(struct ibv_pd *pd)
{
	return container_of(pd, struct domain, verbs);
}

/* These may call the program's allocator, so they run without the engine's lock. domain may be
 * NULL. Returns 0 or -ENOMEM. */
int queue_memory_alloc(struct queue_memory *memory, struct domain *domain, enum queue_kind kind,
		       size_t size);
void queue_memory_free(struct queue_memory *memory);

#endif
