// SPDX-License-Identifier: MIT
/* A short run of a real collector, in which old slots are all that keeps young objects alive. */
#include "cli/contract.h"

#include <pagegc.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 2, SLOTS = 16 * 1024, STEPS_BETWEEN = 2000 };

struct node {
	struct node *next;
	size_t step;
};

static const pgc_type *node_type;

static struct node *new_node(size_t step)
{
	struct node *node = pgc_new(node_type);

	CHECK(node);
	node->step = step;
	return node;
}

static void *change_old_objects(void *seed)
{
	const pgc_barrier *barrier = pgc_heap_barrier();
	struct node **table = pgc_new_pointers(SLOTS);
	size_t *steps = calloc(SLOTS, sizeof(*steps));
	unsigned int random_state = (uintptr_t)seed;

	CHECK(table && steps);
	pgc_collect();
	for (size_t step = 1; step <= (size_t)(contract.is_quick ? 3 : 12) * STEPS_BETWEEN;
	     step++) {
		size_t slot = rand_r(&random_state) % SLOTS;

		if (!table[slot])
			contract_store(barrier, (void *)&table[slot], (uintptr_t)new_node(slot));
		contract_store(barrier, (void *)&table[slot]->next, (uintptr_t)new_node(step));
		steps[slot] = step;
		if (step % STEPS_BETWEEN == 0)
			pgc_collect_young();
	}
	for (size_t slot = 0; slot < SLOTS; slot++)
		CHECK(!steps[slot] ||
		      (table[slot]->step == slot && table[slot]->next->step == steps[slot]));
	free(steps);
	return NULL;
}

void contract_run_collector(const char *collector)
{
	pthread_t threads[THREADS];
	char *text;

	CHECK(asprintf(&text, "collector=%s,barrier=%s,verify=1,heap-max=256m,tenuring-threshold=1",
		       collector, contract.barrier) > 0);
	CHECK(pgc_init(text) == 0);
	free(text);
	node_type = pgc_type_define("node", sizeof(struct node),
				    (size_t[]){ offsetof(struct node, next) }, 1);
	for (uintptr_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, change_old_objects, (void *)(i + 1)));
	for (size_t i = 0; i < THREADS; i++)
		CHECK(!pthread_join(threads[i], NULL));
	CHECK(!pgc_barrier_read_counters(pgc_heap_barrier()).blind_harvests);
}
