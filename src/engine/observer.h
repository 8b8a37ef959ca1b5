/* observer.h: where fault injection and checking look in. An engine normally has no observer. */
#ifndef ENGINE_OBSERVER_H
#define ENGINE_OBSERVER_H

#include <stdbool.h>

struct qp;
struct request;

struct engine_observer {
	/* The request is in the send queue and not yet sent. This may set its status or flags. */
	void (*posted)(struct qp *qp, struct request *request);
	/* It has succeeded; and again, if it is signalled, when the program polls its completion.
	 */
	void (*completed)(struct qp *qp, struct request *request);
	/* A connected QP has reached RTR. */
	void (*connected)(struct qp *qp);
	/* Whether to answer RNR to a message although there is a receive for it. */
	bool (*withholds_receive)(struct qp *qp);
	/* Whether to drop the unreliable message that is about to be sent. */
	bool (*loses_message)(struct qp *qp);
};

#endif
