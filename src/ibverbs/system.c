/* system.c: the entry points that concern the process or the machine, and no object of the device.
 */
#include "base/util.h"
#include "wire/address.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <unistd.h>

#define NO_VLAN 0xffff

/* No installed header declares these. */
int ibv_dontfork_range(void *base, size_t size);
int ibv_dofork_range(void *base, size_t size);
const char *ibv_get_sysfs_path(void);
int ibv_read_sysfs_file(const char *dir, const char *file, char *text, size_t size);
const char *sanitizer_defaults(void) __asm__("__asan_default_options");

/* AddressSanitizer would otherwise refuse to start behind a preloaded library. */
EXPORT const char *sanitizer_defaults(void)
{
	return "verify_asan_link_order=0";
}

/* Registered memory is copied by the process itself, so copy-on-write cannot harm it. */
EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

EXPORT int ibv_fork_init(void)
{
	return 0;
}

EXPORT int ibv_dontfork_range(void *base, size_t size)
{
	(void)base;
	(void)size;
	return 0;
}

EXPORT int ibv_dofork_range(void *base, size_t size) __attribute__((alias("ibv_dontfork_range")));

EXPORT const char *ibv_get_sysfs_path(void)
{
	return "/sys";
}

/* Returns the length without the final newline, or -1. */
EXPORT int ibv_read_sysfs_file(const char *dir, const char *file, char *text, size_t size)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", dir, file) >= (int)sizeof(path)) {
		errno = ENAMETOOLONG;
		return -1;
	}

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -1;

	ssize_t len = read(fd, text, size);

	close(fd);
	if (len < 0)
		return -1;
	if (len && text[len - 1] == '\n')
		len--;
	if ((size_t)len == size) {
		errno = EOVERFLOW;
		return -1;
	}
	text[len] = '\0';
	return (int)len;
}

/* Frames are never addressed by MAC, so a host's is a locally administered one made from its IP
 * address. */
EXPORT int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr,
				       uint8_t eth_mac[ETHERNET_LL_SIZE], uint16_t *vid)
{
	struct address host;

	(void)context;
	if (!address_from_gid(LINK_LAYER_ETHERNET, attr->grh.dgid.raw, &host))
		return -EINVAL;
	eth_mac[0] = 0x02;
	eth_mac[1] = 'p';
	memcpy(eth_mac + 2, host.bytes + sizeof(host.bytes) - sizeof(in_addr_t), sizeof(in_addr_t));
	if (vid)
		*vid = NO_VLAN;
	return 0;
}
