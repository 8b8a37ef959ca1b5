#include "daemon/link.h"

#include "fabric/shm_end.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static uint64_t key_of(const struct address *host, uint64_t session)
{
	return address_hash(host) ^ session;
}

struct link *link_find(const struct session *session, const struct address *host,
		       uint64_t peer_session)
{
	return table_get(&session->links, key_of(host, peer_session));
}

static void link_free(struct link *link)
{
	if (!link)
		return;
	table_remove(&link->session->links, key_of(&link->peer_host, link->peer_session));
	table_remove(&link->session->link_ids, link->id);
	free(link);
}

static struct link *link_create(struct session *session, const struct address *host,
				uint64_t peer_session)
{
	struct link *link = calloc(1, sizeof(*link));

	if (!link)
		return NULL;
	link->id = ++session->daemon->next_link;
	link->session = session;
	link->peer_host = *host;
	link->peer_session = peer_session;
	if (table_put(&session->links, key_of(host, peer_session), link) ||
	    table_put(&session->link_ids, link->id, link)) {
		link_free(link);
		return NULL;
	}
	return link;
}

static void announce(struct link *link, unsigned side, int memory, int doorbell)
{
	struct control_message message = {
		.op = CONTROL_LINK_UP,
		.link = { .id = link->id,
			  .peer_host = link->peer_host,
			  .peer_session = link->peer_session,
			  .kind = LINK_SHM,
			  .path = PATH_LOCAL,
			  .side = (uint8_t)side,
			  .max_span = RING_CAPACITY,
			  .segment_size = link->session->daemon->settings->segment_size }
	};

	session_send(link->session, &message, (int[]){ memory, doorbell }, 2);
}

static int share_rings(struct link *link, struct link *twin)
{
	int memory;
	int doorbells[2];
	int err = shm_create(&memory, doorbells);

	if (err)
		return err;

	int copy = fcntl(memory, F_DUPFD_CLOEXEC, 0);

	if (copy < 0) {
		err = -errno;
		close(memory);
		close(doorbells[0]);
		close(doorbells[1]);
		return err;
	}
	link->twin = twin;
	twin->twin = link;
	announce(twin, 1, copy, doorbells[1]);
	announce(link, 0, memory, doorbells[0]);
	return 0;
}

struct link *link_open_local(struct session *session, struct session *other,
			     struct failure *failure)
{
	const struct address *self = &session->daemon->self;

	if (session == other || session->account || other->account) {
		failure_set(failure, EOPNOTSUPP, "this daemon has no proxy");
		return NULL;
	}

	struct link *link = link_create(session, self, other->id);
	struct link *twin = link_create(other, self, session->id);
	int err = link && twin ? share_rings(link, twin) : -ENOMEM;

	if (!err)
		return link;
	link_free(link);
	link_free(twin);
	failure_of_resource(failure, -err, "make a link");
	return NULL;
}

void link_close(struct link *link)
{
	struct control_message message = { .op = CONTROL_LINK_CLOSED, .link.id = link->twin->id };

	session_send(link->twin->session, &message, NULL, 0);
	link_free(link->twin);
	link_free(link);
}

void links_close(struct session *session)
{
	for (struct table_slot *slot; (slot = table_next(&session->links, NULL));)
		link_close(slot->value);
	table_clear(&session->links);
	table_clear(&session->link_ids);
}
