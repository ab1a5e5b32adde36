// SPDX-License-Identifier: MIT
/*
 * history [KEYS] [UPDATES]: a persistent 4-way trie that keeps its last 4096 versions,
 * as a compiler or an editor would. Objects of middling age: survivor spaces and tenuring.
 */
#include "workload.h"

enum { VERSIONS = 4096 };

struct node {
	PGC_REF(struct node) child[4];
	int64_t value;
};

static const pgc_type *node_type;
static int levels;

static struct node *with(const struct node *old, int level, uint64_t key, int64_t value)
{
	struct node *node = must(pgc_new(node_type));

	node->value = value;
	if (level == levels)
		return node;
	for (int i = 0; old && i < 4; i++)
		PGC_STORE(node->child[i], PGC_LOAD(old->child[i]));
	PGC_STORE(node->child[key & 3],
		  with(PGC_LOAD(node->child[key & 3]), level + 1, key >> 2, value));
	return node;
}

static int64_t get(const struct node *node, uint64_t key)
{
	for (int level = 0; node && level < levels; level++, key >>= 2)
		node = PGC_LOAD(node->child[key & 3]);
	return node ? node->value : 0;
}

int main(int argc, char **argv)
{
	enum { SLOT = sizeof(PGC_REF(struct node)) };
	static const size_t pointers[] = { 0, SLOT, 2 * SLOT, 3 * SLOT };
	long keys = argument(argc, argv, 1, 1 << 20, INT_MAX);
	long updates = argument(argc, argv, 2, 3000000, INT_MAX);
	uint64_t seed = 2, checksum = 0;

	start_heap();
	node_type = pgc_type_define("node", sizeof(struct node), pointers, 4);
	while (1L << 2 * levels < keys)
		levels++;

	uint64_t started = now_ns();
	PGC_REF(struct node) *versions = must(pgc_new_pointers(VERSIONS));
	struct node *newest = NULL;

	for (long i = 0; i < updates; i++) {
		uint64_t key = next_random(&seed) % keys;

		checksum += get(PGC_LOAD(versions[i % VERSIONS]), key);
		newest = with(newest, 0, key, i);
		PGC_STORE(versions[i % VERSIONS], newest);
	}
	report(checksum, started);
}
