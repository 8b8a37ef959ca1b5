/* Prints what the pure functions of libibverbs give, for comparison between two libraries. */
#include <infiniband/verbs.h>
#include <stdio.h>

#define FAR_OUT 1000

/* Both sides of each copy are plain bytes here. */
void ibv_copy_ah_attr_from_kern(void *to, void *from);
void ibv_copy_qp_attr_from_kern(void *to, void *from);
void ibv_copy_path_rec_from_kern(void *to, void *from);
void ibv_copy_path_rec_to_kern(void *to, void *from);
int ibv_read_sysfs_file(const char *dir, const char *file, char *text, size_t size);

static void print_names(void)
{
	for (int value = -1; value <= IBV_NODE_UNSPECIFIED; value++)
		puts(value ? ibv_node_type_str(value) : "");
	for (int value = -1; value <= IBV_PORT_ACTIVE_DEFER; value++)
		puts(ibv_port_state_str(value));
	for (int value = -1; value <= IBV_EVENT_WQ_FATAL; value++)
		puts(ibv_event_type_str(value));
	for (int value = -1; value <= IBV_WC_TM_RNDV_INCOMPLETE; value++)
		puts(ibv_wc_status_str(value));
	puts(ibv_wc_status_str(FAR_OUT));
}

static void print_rates(void)
{
	for (int rate = -1; rate <= IBV_RATE_600_GBPS; rate++) {
		int multiple = ibv_rate_to_mult(rate);
		int mbps = ibv_rate_to_mbps(rate);

		printf("%d: %d %d %d %d %d\n", rate, multiple, mbps, mult_to_ibv_rate(multiple),
		       mbps_to_ibv_rate(mbps), mbps_to_ibv_rate(mbps + 1));
	}
}

static void print_copy(void (*copy)(void *to, void *from))
{
	_Alignas(uint64_t) uint8_t from[256];
	_Alignas(uint64_t) uint8_t to[sizeof(from)] = { 0 };

	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = (uint8_t)(i + 1);
	copy(to, from);
	for (size_t i = 0; i < sizeof(to); i++)
		printf("%02x", to[i]);
	putchar('\n');
}

static void print_file(const char *file, size_t size)
{
	char text[16];
	int len = ibv_read_sysfs_file("/proc/sys/kernel", file, text, size);

	printf("%d %s\n", len, len < 0 ? "" : text);
}

int main(void)
{
	print_names();
	print_rates();
	print_copy(ibv_copy_ah_attr_from_kern);
	print_copy(ibv_copy_qp_attr_from_kern);
	print_copy(ibv_copy_path_rec_from_kern);
	print_copy(ibv_copy_path_rec_to_kern);
	print_file("ostype", sizeof("Linux"));
	print_file("ostype", sizeof("Linux") - 1);
	print_file("absent", sizeof("Linux"));
	return 0;
}
