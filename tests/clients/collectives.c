/* An MPI program that checks all-to-all, all-reduce and one-sided operations, at sizes on both
 * sides of the usual limits for inline, eager and rendezvous messages. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_MAX 32768
#define ADDITIONS 4

static int rank, ranks;

static void expect(const char *what, int64_t actual, int64_t expected)
{
	if (actual == expected)
		return;
	fprintf(stderr, "rank %d: %s gave %lld, not %lld\n", rank, what, (long long)actual,
		(long long)expected);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static int64_t value(int from, int to, int count, int index)
{
	return (int64_t)from << 48 | (int64_t)to << 40 | (int64_t)count << 20 | index;
}

static void fill(int64_t *blocks, int count)
{
	for (int to = 0; to < ranks; to++)
		for (int i = 0; i < count; i++)
			blocks[to * count + i] = value(rank, to, count, i);
}

static void expect_block_from_each(const char *what, const int64_t *blocks, int count)
{
	for (int from = 0; from < ranks; from++)
		for (int i = 0; i < count; i++)
			expect(what, blocks[from * count + i], value(from, rank, count, i));
}

static void all_to_all(int64_t *out, int64_t *in, int count)
{
	fill(out, count);
	MPI_Alltoall(out, count, MPI_INT64_T, in, count, MPI_INT64_T, MPI_COMM_WORLD);
	expect_block_from_each("all-to-all", in, count);
}

static void all_reduce(int64_t *out, int64_t *in, int count)
{
	for (int i = 0; i < count; i++)
		out[i] = (int64_t)(rank + 1) * (i + 1);
	MPI_Allreduce(out, in, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		expect("all-reduce", in[i], (int64_t)ranks * (ranks + 1) / 2 * (i + 1));
}

/* Each rank puts a block in every window, then gets the same blocks back. */
static void put_and_get(int64_t *out, const int64_t *exposed, MPI_Win window, int count)
{
	MPI_Aint mine = (MPI_Aint)rank * count;

	fill(out, count);
	MPI_Win_fence(0, window);
	for (int to = 0; to < ranks; to++)
		MPI_Put(out + to * count, count, MPI_INT64_T, to, mine, count, MPI_INT64_T, window);
	MPI_Win_fence(0, window);
	expect_block_from_each("put", exposed, count);
	for (int i = 0; i < ranks * count; i++)
		out[i] = -1;
	for (int to = 0; to < ranks; to++)
		MPI_Get(out + to * count, count, MPI_INT64_T, to, mine, count, MPI_INT64_T, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	for (int i = 0; i < ranks * count; i++)
		expect("get", out[i], value(rank, i / count, count, i % count));
}

/* All ranks draw tickets from one counter. No two may get the same, so their sum is known. */
static void fetch_and_add(int64_t *exposed, MPI_Win window)
{
	const int64_t one = 1, tickets = (int64_t)ranks * ADDITIONS;
	int64_t ticket, sum = 0;

	MPI_Win_lock_all(0, window);
	exposed[0] = 0;
	MPI_Win_sync(window);
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 0; i < ADDITIONS; i++) {
		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window);
		MPI_Win_flush(0, window);
		sum += ticket;
	}
	MPI_Win_unlock_all(window);
	MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	expect("fetch-and-add", sum, tickets * (tickets - 1) / 2);
}

int main(int argc, char **argv)
{
	int64_t *out, *in, *exposed;
	MPI_Win window;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);

	MPI_Aint size = (MPI_Aint)sizeof(int64_t) * COUNT_MAX * ranks;

	MPI_Alloc_mem(size, MPI_INFO_NULL, &out);
	MPI_Alloc_mem(size, MPI_INFO_NULL, &in);
	MPI_Alloc_mem(size, MPI_INFO_NULL, &exposed);
	MPI_Win_create(exposed, size, sizeof(int64_t), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	for (int count = 1; count <= COUNT_MAX; count *= 32) {
		all_to_all(out, in, count);
		all_reduce(out, in, count);
		put_and_get(out, exposed, window, count);
	}
	fetch_and_add(exposed, window);
	MPI_Win_free(&window);
	MPI_Free_mem(exposed);
	MPI_Free_mem(in);
	MPI_Free_mem(out);
	if (!rank)
		printf("all data arrived on %d ranks\n", ranks);
	return MPI_Finalize();
}
