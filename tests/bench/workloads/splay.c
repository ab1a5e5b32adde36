// SPDX-License-Identifier: MIT
/*
 * splay [NODES] [STEPS]: a splay tree with one insertion and one removal a step.
 * Rotations rewrite pointers all over the old generation: the barrier's worst case.
 */
#include "workload.h"

struct node {
	PGC_REF(struct node) side[2];
	PGC_REF(uint8_t) payload;
	int64_t key;
};

static const pgc_type *node_type;
static struct node *root;

/* Brings the node with this key, or a neighbour, to the top. */
static struct node *splay(struct node *top, int64_t key)
{
	struct node *first[2] = { NULL, NULL }, *last[2] = { NULL, NULL };

	while (top->key != key) {
		int way = key > top->key;
		struct node *next = PGC_LOAD(top->side[way]);

		if (next && next->key != key && (key > next->key) == way) {
			PGC_STORE(top->side[way], PGC_LOAD(next->side[!way]));
			PGC_STORE(next->side[!way], top);
			top = next;
			next = PGC_LOAD(top->side[way]);
		}
		if (!next)
			break;
		if (last[!way])
			PGC_STORE(last[!way]->side[way], top);
		else
			first[!way] = top;
		last[!way] = top;
		top = next;
	}
	for (int way = 0; way < 2; way++)
		if (last[way]) {
			PGC_STORE(last[way]->side[!way], PGC_LOAD(top->side[way]));
			PGC_STORE(top->side[way], first[way]);
		}
	return top;
}

static void insert(int64_t key)
{
	struct node *node = must(pgc_new(node_type));

	node->key = key;
	PGC_STORE(node->payload, must(pgc_new_bytes(96)));
	PGC_LOAD(node->payload)[95] = key;
	if (root) {
		root = splay(root, key);
		int way = key > root->key;

		PGC_STORE(node->side[way], PGC_LOAD(root->side[way]));
		PGC_STORE(node->side[!way], root);
		PGC_STORE(root->side[way], NULL);
	}
	root = node;
}

static uint64_t remove_near(int64_t key)
{
	struct node *gone = splay(root, key);

	root = PGC_LOAD(gone->side[1]);
	if (PGC_LOAD(gone->side[0])) {
		root = splay(PGC_LOAD(gone->side[0]), INT64_MAX);
		PGC_STORE(root->side[1], PGC_LOAD(gone->side[1]));
	}
	PGC_STORE(gone->side[0], NULL); /* or one stale root would keep a chain of dead nodes */
	PGC_STORE(gone->side[1], NULL);

	uint64_t sum = gone->key + PGC_LOAD(gone->payload)[95];

	release(PGC_LOAD(gone->payload));
	release(gone);
	return sum;
}

int main(int argc, char **argv)
{
	static const size_t pointers[] = { 0, offsetof(struct node, side[1]),
					   offsetof(struct node, payload) };
	long nodes = argument(argc, argv, 1, 200000, INT_MAX);
	long steps = argument(argc, argv, 2, 2000000, INT_MAX);
	uint64_t seed = 3, checksum = 0;

	start_heap();
	node_type = pgc_type_define("node", sizeof(struct node), pointers, 3);

	uint64_t started = now_ns();

	for (long i = 0; i < nodes + steps; i++) {
		insert(next_random(&seed));
		if (i >= nodes)
			checksum += remove_near(next_random(&seed));
	}
	report(checksum, started);
}
