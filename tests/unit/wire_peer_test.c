#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "wire/peer.h"
#include "wire/version.h"

#include <cmocka.h>
#include <errno.h>

static void a_message_decodes_only_once_it_is_whole(void **state)
{
	const struct peer_message offer = { .op = PEER_OFFER,
					    .number = 1,
					    .from_session = UINT64_MAX,
					    .to_session = 3,
					    .path = PATH_PROXY,
					    .token = { [PEER_TOKEN_LEN - 1] = 4 } };
	uint8_t bytes[PEER_MESSAGE_MAX] = { 0 };
	ssize_t len = peer_encode(&offer, bytes, sizeof(bytes));
	struct peer_message decoded;

	(void)state;
	for (ssize_t part = 0; part < len; part++)
		assert_int_equal(peer_decode(bytes, (size_t)part, &decoded), 0);
	assert_int_equal(peer_decode(bytes, sizeof(bytes), &decoded), len);
	assert_int_equal(decoded.number, offer.number);
	assert_int_equal(decoded.from_session, offer.from_session);
	assert_int_equal(decoded.to_session, offer.to_session);
	assert_int_equal(decoded.path, offer.path);
	assert_memory_equal(decoded.token, offer.token, PEER_TOKEN_LEN);
	assert_int_equal(decoded.data_len, 0);
}

static void malformed_messages_are_refused(void **state)
{
	static const uint8_t wrong[][8] = {
		{ 0, 0 },
		{ 0xff, 0xff },
		{ 3, 0, PEER_OP_COUNT },
		{ 3, 0, PEER_OFFER },
		{ 7, 0, PEER_GOODBYE, 0, 0, 1 },
	};
	struct peer_message decoded;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
		assert_int_equal(peer_decode(wrong[i], sizeof(wrong[i]), &decoded), -EPROTO);
}

static void whatever_a_program_sends_fits_and_no_more(void **state)
{
	static uint8_t data[PEER_MESSAGE_MAX];
	static uint8_t bytes[2 * PEER_MESSAGE_MAX];
	struct peer_message message = { .op = PEER_DATAGRAM,
					.data = data,
					.data_len = CONTROL_MAX_LEN };

	(void)state;
	assert_in_range(peer_encode(&message, bytes, sizeof(bytes)), CONTROL_MAX_LEN,
			PEER_MESSAGE_MAX);
	message.data_len = sizeof(data);
	assert_int_equal(peer_encode(&message, bytes, sizeof(bytes)), -EMSGSIZE);
}

static void a_greeting_has_the_layout_that_all_versions_share(void **state)
{
	const uint8_t expected[] = { 'P', 'R', 'V', 'B', WIRE_VERSION, 0, GREETING_DATA, 0 };
	uint8_t bytes[PEER_GREETING_LEN];

	(void)state;
	peer_greeting_encode(GREETING_DATA, bytes);
	assert_memory_equal(bytes, expected, sizeof(expected));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_message_decodes_only_once_it_is_whole),
		cmocka_unit_test(malformed_messages_are_refused),
		cmocka_unit_test(whatever_a_program_sends_fits_and_no_more),
		cmocka_unit_test(a_greeting_has_the_layout_that_all_versions_share),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
