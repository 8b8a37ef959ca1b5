#include "base/util.h"
#include "wire/address.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static struct address parsed(const char *text)
{
	struct address address;

	assert_int_equal(address_parse(text, &address), 0);
	return address;
}

static void a_lid_names_a_host_of_the_same_subnet(void **state)
{
	const char *const hosts[] = { "10.1.128.0", "10.1.128.1", "10.1.200.7", "10.1.255.255" };
	struct address self = parsed("10.1.130.9");
	struct address found;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(hosts); i++) {
		struct address host = parsed(hosts[i]);

		assert_in_range(address_lid(&host), 1, LID_MULTICAST_FIRST - 1);
		assert_true(address_from_lid(&self, address_lid(&host), &found));
		assert_string_equal(address_format(&found).text, hosts[i]);
	}
	assert_false(address_from_lid(&self, 0, &found));
	assert_false(address_from_lid(&self, LID_MULTICAST_FIRST, &found));
}

static void every_gid_index_leads_back_to_its_host(void **state)
{
	struct address host = parsed("192.0.2.33");
	uint8_t gid[GID_LEN];
	struct address found;

	(void)state;
	for (enum link_layer layer = 0; layer <= LINK_LAYER_ETHERNET; layer++) {
		for (unsigned index = 0; index < GID_TABLE_LEN; index++) {
			address_gid(&host, layer, index, gid);
			assert_true(address_from_gid(layer, gid, &found));
			assert_true(address_equal(&found, &host));
		}
		assert_false(address_from_gid(layer, parsed("::").bytes, &found));
		assert_false(address_from_gid(layer, parsed("ff12::1").bytes, &found));
		assert_false(address_from_gid(layer, parsed("239.1.1.1").bytes, &found));
	}
}

static bool share_a_prefix(const char *first, const char *second)
{
	struct address hosts[] = { parsed(first), parsed(second) };
	uint8_t gids[2][GID_LEN];

	address_gid(&hosts[0], LINK_LAYER_INFINIBAND, 0, gids[0]);
	address_gid(&hosts[1], LINK_LAYER_INFINIBAND, 0, gids[1]);
	return !memcmp(gids[0], gids[1], GID_LEN / 2);
}

static void the_gid_prefix_changes_where_lids_stop_working(void **state)
{
	(void)state;
	assert_true(share_a_prefix("10.1.0.1", "10.1.127.254"));
	assert_false(share_a_prefix("10.1.0.1", "10.1.128.1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lid_names_a_host_of_the_same_subnet),
		cmocka_unit_test(every_gid_index_leads_back_to_its_host),
		cmocka_unit_test(the_gid_prefix_changes_where_lids_stop_working),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
