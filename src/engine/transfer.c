#include "engine/transfer.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define BOUNCE_LEN (64 * KIB)

static COLD bool hole(struct engine *engine, struct mapping *mapping)
{
	(void)snprintf(engine->fault, sizeof(engine->fault),
		       "touches a page that is not mapped, or is protected");
	mapping->refusal = REFUSAL_UNMAPPED;
	return false;
}

bool transfer_bounce(struct engine *engine, struct mapping *mapping)
{
	size_t filled = 0;

	if (!engine->bounce)
		engine->bounce = malloc(BOUNCE_LEN);
	if (!engine->bounce) {
		(void)snprintf(engine->fault, sizeof(engine->fault),
			       "needs a buffer, and there is no memory for one");
		mapping->refusal = REFUSAL_NONE;
		return false;
	}
	for (int i = 0; i < mapping->count && filled < BOUNCE_LEN; i++) {
		size_t part = min_size(mapping->iov[i].iov_len, BOUNCE_LEN - filled);

		if (!engine->host->copy_checked(engine->bounce + filled, mapping->iov[i].iov_base,
						part))
			return hole(engine, mapping);
		filled += part;
	}
	mapping->iov[0] = (struct iovec){ .iov_base = engine->bounce, .iov_len = filled };
	mapping->count = 1;
	mapping->length = (uint32_t)filled;
	return true;
}

/* The widest aligned word, of at most len bytes, that ends at end. Storing it whole keeps a flag or
 * a counter from being seen half written. */
static size_t tail_width(const uint8_t *end, size_t len)
{
	size_t width = TRANSFER_TAIL;

	while (width > len || (uintptr_t)end & (width - 1))
		width /= 2;
	return width;
}

/* The release pairs with the acquire, or the plain load, of a program that spins on the word. */
#define STORE_WORD(type, to, from)                                                                 \
	do {                                                                                       \
		type word;                                                                         \
		memcpy(&word, from, sizeof(word));                                                 \
		atomic_store_explicit((_Atomic(type) *)(to), word, memory_order_release);          \
	} while (0)

static void store_tail(void *to, const uint8_t *from, size_t width)
{
	if (width == sizeof(uint64_t))
		STORE_WORD(uint64_t, to, from);
	else if (width == sizeof(uint32_t))
		STORE_WORD(uint32_t, to, from);
	else if (width == sizeof(uint16_t))
		STORE_WORD(uint16_t, to, from);
	else
		STORE_WORD(uint8_t, to, from);
}

static bool store_piece(struct engine *engine, const struct mapping *mapping, void *to,
			const uint8_t *from, size_t len)
{
	if (!len)
		return true;
	if (unlikely(mapping->checked))
		return engine->host->copy_checked(to, from, len);
	memcpy(to, from, len);
	return true;
}

bool transfer_store(struct engine *engine, struct mapping *mapping, const uint8_t *bytes,
		    bool ends_message)
{
	/* Keeps this message's first byte behind the last of the one before. */
	atomic_thread_fence(memory_order_release);
	for (int i = 0; i < mapping->count; i++) {
		uint8_t *to = mapping->iov[i].iov_base;
		size_t len = mapping->iov[i].iov_len;
		size_t tail =
			ends_message && i == mapping->count - 1 ? tail_width(to + len, len) : 0;

		len -= tail;
		if (!store_piece(engine, mapping, to, bytes, len))
			return hole(engine, mapping);
		if (tail) {
			if (unlikely(mapping->checked) && !engine->host->writable(to + len))
				return hole(engine, mapping);
			store_tail(to + len, bytes + len, tail);
		}
		bytes += len;
	}
	return true;
}

bool transfer_atomic(struct engine *engine, struct mapping *mapping, enum frame_op op,
		     const uint8_t operands[FRAME_ATOMIC_LEN], uint64_t *found)
{
	_Atomic uint64_t *word = mapping->iov[0].iov_base;
	uint64_t operand = frame_get_word(operands, 0);

	if (mapping->checked && !engine->host->writable(mapping->iov[0].iov_base))
		return hole(engine, mapping);
	*found = frame_get_word(operands, 1);
	if (op == FRAME_FETCH_ADD)
		*found = atomic_fetch_add(word, operand);
	else if (op == FRAME_COMPARE_SWAP)
		atomic_compare_exchange_strong(word, found, operand);
	else
		atomic_store(word, operand);
	return true;
}

int transfer_offer(const struct mapping *mapping, struct iovec iov[LINK_MAX_IOV])
{
	if (mapping->checked)
		return 0;
	memcpy(iov, mapping->iov, (size_t)mapping->count * sizeof(*iov));
	return mapping->count;
}
