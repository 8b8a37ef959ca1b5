#include "wire/cm_address.h"

#include <errno.h>
#include <ifaddrs.h>

struct address cm_address_wildcard(const struct address *like)
{
	return address_is_ipv4(like) ? address_from_ipv4(INADDR_ANY) : (struct address){ 0 };
}

struct address cm_address_loopback(const struct address *like)
{
	return address_is_ipv4(like) ? address_from_ipv4(INADDR_LOOPBACK)
				     : (struct address){ .bytes[15] = 1 };
}

bool cm_address_is_wildcard(const struct address *address)
{
	struct address wildcard = cm_address_wildcard(address);

	return address_equal(address, &wildcard);
}

bool cm_address_is_loopback(const struct address *address)
{
	if (address_is_ipv4(address))
		return address_ipv4(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;

	struct address loopback = cm_address_loopback(address);

	return address_equal(address, &loopback);
}

int cm_address_is_assigned(const struct address *address)
{
	struct ifaddrs *interfaces;
	bool found = false;

	if (getifaddrs(&interfaces))
		return -errno;
	for (const struct ifaddrs *entry = interfaces; entry && !found; entry = entry->ifa_next) {
		struct address assigned;

		found = entry->ifa_addr && !address_from_sockaddr(entry->ifa_addr, &assigned) &&
			address_equal(address, &assigned);
	}
	freeifaddrs(interfaces);
	return found;
}
