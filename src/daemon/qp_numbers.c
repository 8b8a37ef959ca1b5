#include "daemon/qp_numbers.h"

#include "wire/frame.h"

#define QPN_FIRST 2u /* 0 and 1 are InfiniBand's management QPs */
/* Half of all numbers, so that the search for a free one stays short. */
#define HOST_MAX_QPS (QPN_MASK / 2)

uint32_t qp_numbers_limit(const struct session *session)
{
	return session->account
		       ? (uint32_t)min_u64(SESSION_MAX_QPS, session->account->limit[QUOTA_QPS])
		       : SESSION_MAX_QPS;
}

static uint32_t next_free(struct daemon *daemon)
{
	for (;;) {
		uint32_t qpn = daemon->next_qpn++ & QPN_MASK;

		if (qpn >= QPN_FIRST && qpn != QPN_MULTICAST && !qp_number_owner(daemon, qpn))
			return qpn;
	}
}

int qp_number_take(struct session *session, uint32_t *qpn, struct failure *failure)
{
	struct daemon *daemon = session->daemon;

	if (session->qps.count >= SESSION_MAX_QPS || daemon->qps.count >= HOST_MAX_QPS)
		return failure_set(failure, ENOMEM,
				   "a program may have %u QPs and a host %u; destroy some first",
				   SESSION_MAX_QPS, HOST_MAX_QPS);

	int err = account_charge(session->account, QUOTA_QPS, 1, failure);

	if (err)
		return err;
	*qpn = next_free(daemon);
	if (table_put(&daemon->qps, *qpn, session) || table_put(&session->qps, *qpn, session)) {
		table_remove(&daemon->qps, *qpn);
		account_refund(session->account, QUOTA_QPS, 1);
		return failure_of_resource(failure, ENOMEM, "record a QP");
	}
	return 0;
}

void qp_number_give_back(struct session *session, uint32_t qpn)
{
	if (!table_remove(&session->qps, qpn))
		return;
	table_remove(&session->daemon->qps, qpn);
	account_refund(session->account, QUOTA_QPS, 1);
}

void qp_numbers_release(struct session *session)
{
	struct daemon *daemon = session->daemon;

	table_for_each(slot, &session->qps)
		table_remove(&daemon->qps, slot->key);
	account_refund(session->account, QUOTA_QPS, session->qps.count);
	if (!daemon->qps.count)
		table_clear(&daemon->qps);
}
