/* Every message that a daemon takes from a program or a peer. What decodes must encode again, to
 * bytes that a second round leaves as they are. */
#include "fuzzer.h"

#include "wire/cm.h"
#include "wire/control.h"
#include "wire/peer.h"

#define ROOM (2 * CONTROL_MAX_LEN)

/* Returns the length of the message as we would write it, or a negative number. */
typedef ssize_t rewrite_fn(const uint8_t *bytes, size_t len, uint8_t *out);

static ssize_t encoded(ssize_t len)
{
	MUST(len > 0);
	return len;
}

static ssize_t rewrite_control(const uint8_t *bytes, size_t len, uint8_t *out)
{
	struct control_message message;

	return control_decode(bytes, len, &message) ? -1
						    : encoded(control_encode(&message, out, ROOM));
}

static ssize_t rewrite_peer(const uint8_t *bytes, size_t len, uint8_t *out)
{
	struct peer_message message;

	return peer_decode(bytes, len, &message) <= 0 ? -1
						      : encoded(peer_encode(&message, out, ROOM));
}

static ssize_t rewrite_cm(const uint8_t *bytes, size_t len, uint8_t *out)
{
	struct cm_message message;

	return cm_decode(bytes, len, 0, CM_OP_COUNT - 1, &message)
		       ? -1
		       : encoded(cm_encode(&message, out));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static rewrite_fn *const rewriters[] = { rewrite_control, rewrite_peer, rewrite_cm };
	static uint8_t once[ROOM];
	static uint8_t twice[ROOM];
	struct peer_greeting greeting;

	if (size >= PEER_GREETING_LEN)
		(void)peer_greeting_decode(data, &greeting);
	for (size_t i = 0; size <= CONTROL_MAX_LEN && i < ARRAY_LEN(rewriters); i++) {
		ssize_t len = rewriters[i](data, size, once);

		if (len < 0)
			continue;
		MUST(rewriters[i](once, (size_t)len, twice) == len);
		MUST(!memcmp(once, twice, (size_t)len));
	}
	return 0;
}
