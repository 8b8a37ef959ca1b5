/* newer.h: what libibverbs has added since the oldest headers that we build with. A program built
 * with newer ones may use it all the same. */
#ifndef ENGINE_NEWER_H
#define ENGINE_NEWER_H

#include <infiniband/verbs.h>
#include <stddef.h>

#define WR_ATOMIC_WRITE ((enum ibv_wr_opcode)15)
#define WC_ATOMIC_WRITE ((enum ibv_wc_opcode)9)
#define QP_EX_WITH_ATOMIC_WRITE (UINT64_C(1) << 12)

/* struct ibv_qp_ex, as rdma-core 44 has it. */
struct newer_qp_ex {
	uint8_t older[offsetof(struct ibv_qp_ex, wr_abort) + sizeof(void (*)(void))];
	void (*wr_atomic_write)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
				const void *value);
};

#endif
