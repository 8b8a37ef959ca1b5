#include "engine/domain.h"

#include <errno.h>
#include <stdlib.h>

int queue_memory_alloc(struct queue_memory *memory, struct domain *domain, enum queue_kind kind,
		       size_t size)
{
	*memory = (struct queue_memory){ .kind = kind };
	size = align_up(size ? size : 1, CACHE_LINE);
	if (domain && domain->parent.alloc) {
		void *bytes = domain->parent.alloc(&domain->verbs, domain->parent.pd_context, size,
						   CACHE_LINE, kind);

		if (bytes != IBV_ALLOCATOR_USE_DEFAULT) {
			memory->bytes = bytes;
			memory->lender = bytes ? domain : NULL;
			return bytes ? 0 : -ENOMEM;
		}
	}
	memory->bytes = aligned_alloc(CACHE_LINE, size);
	return memory->bytes ? 0 : -ENOMEM;
}

void queue_memory_free(struct queue_memory *memory)
{
	struct domain *lender = memory->lender;

	if (lender)
		lender->parent.free(&lender->verbs, lender->parent.pd_context, memory->bytes,
				    memory->kind);
	else
		free(memory->bytes);
	*memory = (struct queue_memory){ 0 };
}
