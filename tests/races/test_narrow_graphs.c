// SPDX-License-Identifier: MIT
/*
 * Random work on graphs that mix objects of both widths, compared with copies in malloc memory.
 * GRAPH_SEED and GRAPH_STEPS choose another run.
 */
#include "narrow/nodes.h"
#include "support/cards.h"
#include "support/population.h"
#include "support/undo.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 2, ROOTS = 1024, CHECKS = 4 };

/* A node's first slot holds a byte object with its number, and `edges` tell what the others do. */
struct model {
	const struct node_calls *calls;
	struct node_shape shape;
	struct model **edges;
	unsigned int visit;
};

struct node {
	void *object;
	struct model *model;
};

struct graph {
	struct node root;
	unsigned int seed, visit;
	uint32_t last_id;
};

static unsigned int steps, runs;

static size_t below(struct graph *graph, size_t limit)
{
	return rand_r(&graph->seed) % limit;
}

static struct node follow(struct node from, size_t index)
{
	const struct model *model = from.model;
	struct node to = { model->calls->get(from.object, model->shape.kind, index),
			   model->edges[index] };

	CHECK(!to.object == !to.model);
	return to;
}

static void link_to(struct node from, size_t index, struct node to)
{
	from.model->calls->set(from.object, from.model->shape.kind, index, to.object);
	from.model->edges[index] = to.model;
}

static size_t any_edge(struct graph *graph, struct node node)
{
	return 1 + below(graph, node.model->shape.slots - 1);
}

/* Of no model, if the first step from the root finds nothing. */
static struct node pick(struct graph *graph)
{
	struct node node = follow(graph->root, any_edge(graph, graph->root));

	while (node.model && below(graph, 2)) {
		struct node next = follow(node, any_edge(graph, node));

		node = next.model ? next : node;
	}
	return node;
}

static void set_model(struct model *model, const struct node_calls *calls, struct node_shape shape)
{
	CHECK(model);
	*model = (struct model){ calls, shape, calloc(shape.slots, sizeof(struct model *)), 0 };
	CHECK(model->edges);
}

static struct node new_node(struct graph *graph, const struct node_calls *calls,
			    enum node_kind kind, size_t slots)
{
	struct node_shape shape = { kind, slots, ++graph->last_id };
	struct node node = { calls->make(shape), malloc(sizeof(struct model)) };
	uint32_t *id = pgc_new_bytes(sizeof(*id));

	CHECK(id);
	set_model(node.model, calls, shape);
	*id = shape.id;
	calls->set(node.object, kind, 0, id);
	return node;
}

/* A few are too long for inline allocation, and fewer still are large. */
static size_t any_length(struct graph *graph)
{
	return 2 + below(graph, !below(graph, 500) ? 20000 : !below(graph, 20) ? 600 : 12);
}

static struct node any_new_node(struct graph *graph)
{
	enum node_kind kind = below(graph, NODE_KINDS);
	struct node node = new_node(graph, below(graph, 3) ? &narrow_nodes : &wide_nodes, kind,
				    kind <= OWNED ? STRUCT_SLOTS : any_length(graph));

	if (below(graph, 2))
		link_to(node, any_edge(graph, node), pick(graph));
	return node;
}

static bool is_array(struct node node)
{
	return node.model && node.model->shape.kind >= POINTERS;
}

static void copy_edges(struct graph *graph, struct node to, struct node from)
{
	size_t to_index = any_edge(graph, to), from_index = any_edge(graph, from);
	size_t count =
		min_size(to.model->shape.slots - to_index, from.model->shape.slots - from_index);

	to.model->calls->copy(to.object, to_index, from.object, from_index, count);
	memmove(&to.model->edges[to_index], &from.model->edges[from_index],
		count * sizeof(struct model *));
}

static struct node resize(struct node node, size_t slots)
{
	struct node_shape shape = { node.model->shape.kind, slots, node.model->shape.id };
	const struct model old = *node.model;
	void *object = old.calls->resize(node.object, slots);

	CHECK(object);
	if (object != node.object)
		node = (struct node){ object, malloc(sizeof(old)) };
	set_model(node.model, old.calls, shape);
	memcpy(node.model->edges, old.edges,
	       min_size(slots, old.shape.slots) * sizeof(struct model *));
	return node;
}

static void take_step(struct graph *graph)
{
	struct node node = pick(graph), other = pick(graph);
	size_t choice = below(graph, 10);

	if (!node.model || choice < 3)
		link_to(graph->root, any_edge(graph, graph->root), any_new_node(graph));
	else if (choice < 7)
		link_to(node, any_edge(graph, node), any_new_node(graph));
	else if (!is_array(node) || choice == 7)
		link_to(node, any_edge(graph, node), other);
	else if (choice == 8)
		copy_edges(graph, node,
			   is_array(other) && other.model->calls == node.model->calls ? other :
											node);
	else
		link_to(graph->root, any_edge(graph, graph->root), resize(node, any_length(graph)));
	CHECK(pgc_new_bytes(below(graph, 800)));
}

static void check_from(struct graph *graph, struct node node)
{
	struct model *model = node.model;

	if (!model)
		return;
	CHECK_EQUAL(*(uint32_t *)model->calls->get(node.object, model->shape.kind, 0),
		    model->shape.id);
	if (model->visit == graph->visit)
		return;
	model->visit = graph->visit;
	model->calls->check_data(node.object, model->shape);
	for (size_t index = 1; index < model->shape.slots; index++)
		check_from(graph, follow(node, index));
}

static void *work(void *number)
{
	struct graph graph = { .seed = (suite_setting("GRAPH_SEED", 1) * 64 + runs) * THREADS +
				       (size_t)number };
	unsigned int round = suite_setting("GRAPH_STEPS", steps) / CHECKS;

	graph.root = new_node(&graph, number ? &wide_nodes : &narrow_nodes, POINTERS, ROOTS);
	for (graph.visit = 1; graph.visit <= CHECKS; graph.visit++) {
		for (unsigned int i = 0; i < round; i++) {
			take_step(&graph);
			if (i == round / 2)
				pgc_collect_young();
		}
		if (!number)
			(graph.visit == 2 ? pgc_collect : pgc_collect_concurrently)();
		check_from(&graph, graph.root);
	}
	return NULL;
}

static void run_graphs(void)
{
	pthread_t threads[THREADS];

	if (!runs++) {
		wide_nodes.define_types();
		narrow_nodes.define_types();
	}
	for (size_t i = 0; i < THREADS; i++)
		CHECK(!pgc_thread_create(&threads[i], NULL, work, (void *)i));
	for (size_t i = 0; i < THREADS; i++)
		CHECK(!pthread_join(threads[i], NULL));
	CHECK(heap_stats().young_collections);
}

#define SMALL_HEAP "heap-max=48m,region-size=64k,young-size=512k,tenuring-threshold=1"

static void verified_on_each_collector(void **state)
{
	(void)state;
	skip_in_guest();
	steps = 3000;
	expect_success_on_each_collector(SMALL_HEAP ",verify=1", run_graphs);
}

static void run_until_relocated(void)
{
	while (!heap_stats().relocated_concurrently && !heap_stats().relocated_in_pauses) {
		CHECK(runs < 30);
		run_graphs();
	}
}

/* The stress option poisons what is freed. Guests leave to the host what it surely has. */
static void on_barrier(const char *barrier, void (*body)(void))
{
	char options[256];

	if (!strcmp(barrier, "none") || !strcmp(barrier, "software") ||
	    !strcmp(barrier, "mprotect"))
		skip_in_guest();
	steps = in_guest() ? 600 : 2000;
	for (const char **collector = each_collector; *collector; collector++) {
		bool relocates = !strcmp(*collector, RESTLESS_Z);

		snprintf(options, sizeof(options),
			 "%s," SMALL_HEAP ",stress=1000000000,barrier=%s%s", *collector, barrier,
			 relocates && !strcmp(barrier, "mprotect") ? ",relocation=concurrent" : "");
		expect_success(options, relocates ? run_until_relocated : body);
	}
}

static void run_until_undone(void)
{
	for (forced_within = 32 * KIB; undone < 3; run_graphs())
		CHECK(runs < 30);
}

static void evacuations_are_undone(void **state)
{
	(void)state;
	skip_in_guest();
	steps = 6000;
	expect_success("collector=z,heap-max=64m,young-size=1m,verify=1", run_until_undone);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(verified_on_each_collector),
		cmocka_unit_test(evacuations_are_undone),
	};
	const struct barrier_case cases[] = { BARRIER_CASE(run_graphs) };
	int failed = run_suite(tests);

	for (size_t i = 0; pgc_barrier_list(i); i++)
		failed += run_on_barrier(pgc_barrier_list(i), cases, ARRAY_SIZE(cases), on_barrier);
	return failed;
}
