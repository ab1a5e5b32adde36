// SPDX-License-Identifier: MIT
/*
 * trees [DEPTH] [THREADS]: short-lived binary trees beside a long-lived one.
 * Allocation and young-collection throughput.
 */
#include "workload.h"
#include <pthread.h>

struct node {
	PGC_REF(struct node) left, right;
	uint64_t value; /* differs from node to node, so that a wrong pointer changes the sum */
};

static const pgc_type *node_type;
static int max_depth;

static struct node *leaves_first(int depth, uint64_t number)
{
	struct node *left = depth ? leaves_first(depth - 1, 2 * number) : NULL;
	struct node *right = depth ? leaves_first(depth - 1, 2 * number + 1) : NULL;
	struct node *node = must(pgc_new(node_type));

	PGC_STORE(node->left, left);
	PGC_STORE(node->right, right);
	node->value = number;
	return node;
}

static struct node *root_first(int depth, uint64_t number)
{
	struct node *node = must(pgc_new(node_type));

	node->value = number;
	if (depth) {
		PGC_STORE(node->left, root_first(depth - 1, 2 * number));
		PGC_STORE(node->right, root_first(depth - 1, 2 * number + 1));
	}
	return node;
}

static uint64_t sum(const struct node *node)
{
	const struct node *left = PGC_LOAD(node->left);

	return node->value + (left ? 3 * sum(left) + sum(PGC_LOAD(node->right)) : 0);
}

static void release_tree(struct node *node)
{
	if (PGC_LOAD(node->left)) {
		release_tree(PGC_LOAD(node->left));
		release_tree(PGC_LOAD(node->right));
	}
	release(node);
}

static uint64_t sum_and_drop(struct node *tree)
{
	uint64_t total = sum(tree);

	if (FREES_BY_HAND)
		release_tree(tree);
	return total;
}

static void *grow_and_drop(void *result)
{
	struct node *kept = root_first(max_depth, 1);
	uint64_t total = 0;

	for (int depth = 4; depth < max_depth; depth += 2)
		for (long n = 4L << (max_depth - depth); n > 0; n--)
			total +=
				sum_and_drop(n & 1 ? root_first(depth, n) : leaves_first(depth, n));
	*(uint64_t *)result = total + sum(kept);
	return NULL;
}

int main(int argc, char **argv)
{
	enum { MAX_THREADS = 64 };
	static const size_t pointers[] = { offsetof(struct node, left),
					   offsetof(struct node, right) };
	pthread_t threads[MAX_THREADS];
	uint64_t results[MAX_THREADS], checksum = 0;
	long count = argument(argc, argv, 2, 1, MAX_THREADS);

	max_depth = argument(argc, argv, 1, 21, 40);
	start_heap();
	node_type = pgc_type_define("node", sizeof(struct node), pointers, 2);

	uint64_t started = now_ns();

	for (long i = 0; i < count; i++)
		if (pgc_thread_create(&threads[i], NULL, grow_and_drop, &results[i]) != 0) {
			fputs("cannot start a thread\n", stderr);
			return 2;
		}
	for (long i = 0; i < count; i++) {
		pthread_join(threads[i], NULL);
		checksum += results[i];
	}
	report(checksum, started);
}
