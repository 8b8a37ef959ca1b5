#include "daemon/route.h"

#include "daemon/link.h"
#include "daemon/qp_numbers.h"

#include <errno.h>

static int route_locally(struct session *session, struct control_route *route,
			 struct failure *failure)
{
	struct session *owner = qp_number_owner(session->daemon, route->dest_qpn);

	if (!owner)
		return failure_set(failure, ENXIO, "no program on this host has QP %#x",
				   route->dest_qpn);

	struct link *link = link_find(session, &route->host, owner->id);

	if (!link)
		link = link_open_local(session, owner, failure);
	if (!link)
		return -failure->error;
	route->link_id = link->id;
	return 0;
}

int route_request(struct session *session, const struct control_message *request)
{
	struct control_message reply = { .op = request->op,
					 .serial = request->serial,
					 .route = request->route };
	struct failure failure;
	int err = 0;

	if (!address_equal(&request->route.host, &session->daemon->self))
		err = failure_set(&failure, ENETUNREACH,
				  "%s is another host and this daemon is not on the network; give "
				  "both hosts --listen and --key-file",
				  address_format(&request->route.host).text);
	else if (request->op == CONTROL_ROUTE)
		err = route_locally(session, &reply.route, &failure);
	session_reply(session, reply, err ? &failure : NULL);
	return 0;
}
