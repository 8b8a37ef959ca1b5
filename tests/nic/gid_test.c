/* The choice of a RoCE GID, from a table like that of a NIC with several addresses. */
#include "device.h"

#include <errno.h>

static const struct {
	const char *address; /* NULL in a hole */
	enum ibv_gid_type type;
} table[] = {
	{ "fe80::1", IBV_GID_TYPE_ROCE_V1 },   { "fe80::1", IBV_GID_TYPE_ROCE_V2 },
	{ NULL, IBV_GID_TYPE_ROCE_V1 },	       { "192.0.2.1", IBV_GID_TYPE_ROCE_V1 },
	{ "192.0.2.1", IBV_GID_TYPE_ROCE_V2 }, { "2001:db8::1", IBV_GID_TYPE_ROCE_V2 },
	{ "192.0.2.2", IBV_GID_TYPE_ROCE_V2 },
};

static int query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	(void)context, (void)port;
	*(struct ibv_port_attr *)attr = (struct ibv_port_attr){ .state = IBV_PORT_ACTIVE,
								.max_mtu = IBV_MTU_4096,
								.active_mtu = IBV_MTU_1024,
								.gid_tbl_len = ARRAY_LEN(table) };
	return 0;
}

static int query_gid(struct ibv_context *context, uint32_t port, uint32_t index,
		     struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
	struct address address;

	(void)context, (void)port, (void)flags, (void)size;
	assert_true(index < ARRAY_LEN(table));
	if (!table[index].address)
		return ENODATA;
	assert_int_equal(address_parse(table[index].address, &address), 0);
	memcpy(entry->gid.raw, address.bytes, GID_LEN);
	entry->gid_type = table[index].type;
	return 0;
}

/* Returns the index, or -errno. */
static int choose(const char *self, int wanted, const char *other_gid, enum ibv_gid_type other_type)
{
	struct verbs_nic nic = { .api = { .query_port = query_port, .query_gid = query_gid },
				 .transport = VERBS_ROCE,
				 .gid_index = wanted };
	struct verbs_port other = { .gid_type = (uint8_t)other_type };
	struct verbs_reason reason;
	struct verbs_port port;

	assert_int_equal(address_parse(self, &nic.self), 0);
	assert_true(!other_gid || !address_parse(other_gid, &other.gid));

	int err = verbs_port_describe(&nic, other_gid ? &other : NULL, &port, &reason);

	if (err)
		return err;
	assert_true(port.needs_grh);
	assert_int_equal(port.mtu, IBV_MTU_1024);
	return port.gid_index;
}

static void a_routable_gid_beats_index_zero(void **state)
{
	(void)state;
	assert_int_equal(choose("127.0.0.1", -1, NULL, 0), 4);
}

static void the_hosts_own_address_is_preferred(void **state)
{
	(void)state;
	assert_int_equal(choose("192.0.2.2", -1, NULL, 0), 6);
	assert_int_equal(choose("2001:db8::1", -1, NULL, 0), 5);
}

static void the_callee_follows_the_callers_version_and_family(void **state)
{
	(void)state;
	assert_int_equal(choose("192.0.2.2", -1, "192.0.2.9", IBV_GID_TYPE_ROCE_V1), 3);
	assert_int_equal(choose("192.0.2.2", -1, "2001:db8::9", IBV_GID_TYPE_ROCE_V2), 5);
}

static void a_named_index_is_taken_or_refused(void **state)
{
	(void)state;
	assert_int_equal(choose("192.0.2.2", 0, NULL, 0), 0);
	assert_int_equal(choose("192.0.2.2", 2, NULL, 0), -EADDRNOTAVAIL);
	assert_int_equal(choose("192.0.2.2", 200, NULL, 0), -EADDRNOTAVAIL);
	assert_int_equal(choose("192.0.2.2", 0, "192.0.2.9", IBV_GID_TYPE_ROCE_V2), -EADDRNOTAVAIL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_routable_gid_beats_index_zero),
		cmocka_unit_test(the_hosts_own_address_is_preferred),
		cmocka_unit_test(the_callee_follows_the_callers_version_and_family),
		cmocka_unit_test(a_named_index_is_taken_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
