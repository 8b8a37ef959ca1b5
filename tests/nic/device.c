#include "device.h"

#include <stdio.h>
#include <stdlib.h>

static const char *device_name;
static struct verbs_api api;
/* While this is held, every later list has the same devices. */
static struct ibv_device **devices;

static void release_devices(void)
{
	api.free_device_list(devices);
}

static void expect_success(int err, const struct verbs_reason *reason)
{
	if (err)
		fail_msg("%s", reason->text);
}

void device_choose(const char *name, bool as_iwarp)
{
	struct verbs_reason reason;

	device_name = name;
	if (!as_iwarp)
		return;
	expect_success(verbs_api_load(&api, &reason), &reason);
	devices = api.get_device_list(NULL);
	assert_true(devices && !atexit(release_devices));
	for (struct ibv_device **device = devices; device && *device; device++)
		(*device)->transport_type = IBV_TRANSPORT_IWARP;
}

struct settings device_settings(void)
{
	struct settings settings;

	settings_init(&settings);
	snprintf(settings.nic, sizeof(settings.nic), "%s", device_name);
	return settings;
}

struct address device_host(void)
{
	return address_from_ipv4(INADDR_LOOPBACK);
}

struct verbs_nic *device_open(const struct settings *settings)
{
	struct address self = device_host();
	struct verbs_nic *nic = NULL;
	struct verbs_reason reason;

	expect_success(verbs_nic_open(settings, &self, &nic, &reason), &reason);
	return nic;
}

void device_greet(struct pair *pair, struct verbs_nic *const nics[2], struct verbs_greeting *answer)
{
	struct address peer = device_host();
	struct verbs_greeting offer;
	struct verbs_reason reason;

	expect_success(verbs_stream_offer(nics[0], &peer, &offer, &pair->ends[0].stream, &reason),
		       &reason);
	expect_success(verbs_stream_answer(nics[1], &peer, offer.bytes, offer.len, answer,
					   &pair->ends[1].stream, &reason),
		       &reason);
}

void device_connect(struct pair *pair, struct verbs_nic *const nics[2])
{
	struct verbs_greeting answer;
	struct verbs_reason reason;

	device_greet(pair, nics, &answer);
	expect_success(
		verbs_stream_connect(pair->ends[0].stream, answer.bytes, answer.len, &reason),
		&reason);
}
