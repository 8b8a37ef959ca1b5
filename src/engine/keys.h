/* keys.h: memory regions and windows, and the check that every access passes. */
#ifndef ENGINE_KEYS_H
#define ENGINE_KEYS_H

#include "engine/domain.h"
#include "engine/explain.h"

#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
/* Ours, beside enum ibv_access_flags: what every region allows and no window does. */
#define ACCESS_LOCAL_READ (1u << 31)
/* Copy with checks, so that a hole is an error and not a crash. */
#define ACCESS_CHECKED (1u << 30)
#define KEY_TAG_BITS 8
#define KEY_TAG_MASK 0xffu

enum grant_kind {
	GRANT_REGION,
	GRANT_WINDOW_1,
	GRANT_WINDOW_2,
};

/* What a key gives access to. */
struct grant {
	uint32_t key; /* a random index, then a tag */
	uint32_t access;
	const struct domain *protection;
	uint64_t start; /* the address that work requests use for the first byte */
	uint64_t length;
	uintptr_t memory; /* where that byte is */
	uint32_t qpn;	  /* of a bound type 2 window: the only QP that may use it */
	enum grant_kind kind;
	uint32_t windows;     /* of a region: how many are bound to it */
	struct grant *region; /* of a window: what it is bound to, or NULL */
};

struct window_bind {
	uint32_t window_key;
	uint32_t new_key;
	uint32_t region_key;
	uint32_t access;
	uint64_t address;
	uint64_t length;
};

/* Who is asking. */
struct accessor {
	struct engine *engine;
	const struct domain *protection;
	uint32_t qpn;
};

/* Gives grant a fresh key and makes it usable. Returns 0 or -ENOMEM. */
int keys_add(struct engine *engine, struct grant *grant);
/* Returns 0, or -EBUSY for a region that windows are bound to. */
int keys_remove(struct engine *engine, struct grant *grant);

/* These leave the details of a failure in engine->fault. */
bool keys_bind(const struct accessor *who, const struct window_bind *bind);
/* A remote peer may invalidate only a window that is bound to its own QP. */
bool keys_invalidate(const struct accessor *who, uint32_t key, bool remote);
COLD enum refusal keys_diagnose(const struct accessor *who, const struct ibv_sge *range,
				uint32_t access);

/* Returns the grant that allows the access, or NULL: keys_diagnose then tells why. */
static inline const struct grant *keys_check(const struct accessor *who,
					     const struct ibv_sge *range, uint32_t access)
{
	const struct grant *grant = table_get(&who->engine->keys, range->lkey >> KEY_TAG_BITS);

	if (unlikely(!grant || grant->key != range->lkey || grant->protection != who->protection ||
		     !(grant->access & access) || (grant->qpn && grant->qpn != who->qpn) ||
		     range->addr < grant->start || range->length > grant->length ||
		     range->addr - grant->start > grant->length - range->length))
		return NULL;
	return grant;
}

static inline uint8_t *grant_bytes(const struct grant *grant, uint64_t address)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): work requests hold addresses as numbers */
	return (uint8_t *)(grant->memory + (uintptr_t)(address - grant->start));
}

#endif
