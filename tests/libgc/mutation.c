// SPDX-License-Identifier: MIT
/* Threads change shared graphs at random. GRAPH_SEED and GRAPH_ROUNDS give other or longer runs. */
#include "libgc/fiber.h"
#include "libgc/graph.h"

#include <sys/mman.h>

enum { THREADS = 3, GRAPHS = 4, ROOTS = 256, WEAK = 128, BURST = 50, BURSTS = 100 };
enum { MIN_COLLECTIONS = 12, MIN_CYCLES = 3, MAX_ROUNDS = 100 };

struct graph {
	pthread_mutex_t lock;
	struct node **roots; /* never replaced */
	GC_hidden_pointer weak[WEAK];
	struct model *weak_models[WEAK];
	uint64_t visits;
};

struct worker {
	uint64_t random;
	struct graph *graph;
	void *free_list;
	int pipe[2];
	bool forks;
};

static struct graph *graphs;
static struct worker workers[THREADS];
static counter revived, cleared;

static size_t below(struct worker *worker, size_t limit)
{
	worker->random = worker->random * 6364136223846793005 + 1442695040888963407;
	return (worker->random >> 33) % limit;
}

static struct node *new_node(struct worker *worker)
{
	enum shape shape = below(worker, SHAPES);

	if (shape == LARGE && below(worker, 8))
		shape = PLAIN;
	return node_new(shape, below(worker, 16) == 0, &worker->free_list);
}

static struct node *pick(struct worker *worker)
{
	struct node *node = worker->graph->roots[below(worker, ROOTS)];

	for (size_t steps = below(worker, 12); steps; steps--)
		node = node_get(node, below(worker, EDGES)) ?: node;
	return node;
}

static void insert(struct worker *worker, struct node *parent, size_t edge)
{
	struct node *node = new_node(worker);

	if (below(worker, 4))
		node_set(node, below(worker, EDGES), node_get(parent, edge));
	node_set(parent, edge, node);
}

/* The race that a concurrent marker must win: the pointer leaves one object for another. */
static void exchange(struct worker *worker, struct node *one, size_t edge)
{
	struct node *other = pick(worker), *taken = node_get(one, edge);
	size_t other_edge = below(worker, EDGES);

	node_set(one, edge, node_get(other, other_edge));
	if (below(worker, 16))
		node_set(other, other_edge, taken);
	else
		node_set_through_pipe(other, other_edge, taken, worker->pipe);
}

static void *reveal(void *link)
{
	GC_hidden_pointer hidden = *(GC_hidden_pointer *)link;

	return hidden ? GC_REVEAL_POINTER(hidden) : NULL;
}

/* Takes a node out of the graph but for a weak link, and puts back what that link still had. */
static void swap_with_weak(struct worker *worker, struct node *parent, size_t edge)
{
	struct graph *graph = worker->graph;
	size_t i = below(worker, WEAK);
	struct node *leaving = node_get(parent, edge);
	struct node *returning = GC_call_with_alloc_lock(reveal, &graph->weak[i]);

	if (returning)
		node_check(returning, graph->weak_models[i]);
	revived += returning != NULL;
	cleared += !returning && graph->weak_models[i];
	GC_unregister_disappearing_link((void **)&graph->weak[i]);
	graph->weak[i] = leaving ? GC_HIDE_POINTER(leaving) : 0;
	graph->weak_models[i] = leaving ? leaving->model : NULL;
	if (leaving)
		CHECK(GC_general_register_disappearing_link((void **)&graph->weak[i], leaving) ==
		      GC_SUCCESS);
	node_set(parent, edge, returning);
	GC_reachable_here(leaving);
}

static void step(struct worker *worker)
{
	struct node *node = pick(worker);
	size_t edge = below(worker, EDGES), choice = below(worker, 100);

	if (choice < 40)
		insert(worker, node, edge);
	else if (choice < 70)
		exchange(worker, node, edge);
	else if (choice < 72)
		node_set(node, edge, pick(worker));
	else if (choice < 77)
		swap_with_weak(worker, node, edge);
	else if (choice < 90)
		node_move_edges(node, below(worker, 16));
	else
		CHECK((choice % 2 ? GC_malloc : GC_malloc_atomic)(below(worker, 4 * KIB)));
}

static size_t check_graph(struct graph *graph)
{
	size_t count = 0;

	graph->visits++;
	for (size_t i = 0; i < ROOTS; i++)
		count += node_check_all(graph->roots[i], graph->visits);
	return count;
}

/* The child has the one graph that this thread has locked, and perhaps half a cycle. */
static void go_on_in_child(struct worker *worker)
{
	pid_t child = fork();

	if (child) {
		wait_for_success(child);
		return;
	}
	nodes_stop_checking_the_dead();
	CHECK(pipe(worker->pipe) == 0);
	for (GC_word start = GC_get_gc_no(); GC_get_gc_no() < start + 2;)
		step(worker);
	check_graph(worker->graph);
	collect();
	check_graph(worker->graph);
	_exit(0);
}

/* Between bursts a part of the graph hangs from the parked fiber alone. */
static void work_on_fiber(void *argument)
{
	struct worker *worker = argument;
	struct graph *home = &graphs[worker - workers];
	struct node *carried = NULL;

	for (;;) {
		worker->graph = home;
		pthread_mutex_lock(&home->lock);

		struct node *node = pick(worker), *next = node_get(node, 0);

		if (carried)
			node_check_all(carried, ++home->visits);
		node_set(node, 0, carried);
		carried = next;
		for (size_t i = 0; i < BURST / 5; i++)
			step(worker);
		pthread_mutex_unlock(&home->lock);
		fiber_switch(fiber_own());
	}
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct fiber *fiber = fiber_new(work_on_fiber, worker);

	for (size_t burst = 0; burst < BURSTS; burst++) {
		worker->graph = &graphs[below(worker, GRAPHS)];
		pthread_mutex_lock(&worker->graph->lock);
		for (size_t i = 0; i < BURST; i++)
			step(worker);
		if (worker->forks && burst == BURSTS / 2)
			go_on_in_child(worker);
		pthread_mutex_unlock(&worker->graph->lock);
		if (burst % 10 == 0)
			fiber_switch(fiber);
	}
	fiber_free(fiber);
	fiber_forget_own();
	return NULL;
}

static void fault(int signal)
{
	static const char message[] = "failed: the program got a fault\n";

	_exit(write(STDERR_FILENO, message, sizeof(message) - 1) > 0 ? signal : 1);
}

static unsigned long setting(const char *name, unsigned long otherwise)
{
	const char *text = getenv(name);

	return text ? strtoul(text, NULL, 10) : otherwise;
}

static void build_graphs(void)
{
	static void *in_static_data[ROOTS];
	void **added = calloc(ROOTS, sizeof(void *));
	void *roots[GRAPHS] = { in_static_data, added,
				GC_malloc_uncollectable(sizeof(in_static_data)),
				make_old(GC_malloc(sizeof(in_static_data))) };

	GC_add_roots(added, added + ROOTS);
	CHECK((graphs = calloc(GRAPHS, sizeof(*graphs))));
	for (size_t g = 0; g < GRAPHS; g++) {
		pthread_mutex_init(&graphs[g].lock, NULL);
		graphs[g].roots = roots[g];
		for (size_t i = 0; i < ROOTS; i++)
			graphs[g].roots[i] = new_node(&workers[0]);
	}
}

/* Old data that takes a marker some time, so that the threads get to work beside it. */
static void add_ballast(void)
{
	void **list = NULL;

	for (size_t i = 0; i < 40000; i++) {
		void **cell = GC_malloc(24);

		cell[0] = list;
		list = cell;
	}
	make_old(list);
}

static void run_round(bool forks)
{
	pthread_t threads[THREADS];

	workers[1].forks = forks;
	for (size_t i = 1; i < THREADS; i++)
		threads[i] = start_thread(work, &workers[i]);
	work(&workers[0]);
	for (size_t i = 1; i < THREADS; i++)
		join_thread(threads[i]);
	for (size_t g = 0; g < GRAPHS; g++)
		CHECK(check_graph(&graphs[g]) > (size_t)2 * ROOTS);
}

static bool is_concurrent(void)
{
	const char *options = getenv("PAGEGC_OPTIONS") ?: "";

	return !strstr(options, "=serial") && !strstr(options, "=parallel");
}

/* Without concurrent marking the same option would leave no young collections. */
static void run_cycles_back_to_back(void)
{
	char options[1024];

	snprintf(options, sizeof(options), "%s,marking-trigger=1", getenv("PAGEGC_OPTIONS") ?: "");
	CHECK(!is_concurrent() || setenv("PAGEGC_OPTIONS", options, 1) == 0);
}

static bool has_seen_enough(void)
{
	const char *markings = is_concurrent() ? "concurrent_cycles" : "full_collections";

	if (GC_get_gc_no() < MIN_COLLECTIONS || !revived || !cleared || !nodes_finalized())
		return false;
	return !on_pagegc() || (pagegc_figure("young_collections") >= MIN_COLLECTIONS &&
				pagegc_figure(markings) >= MIN_CYCLES);
}

static void mutate(void)
{
	size_t rounds = setting("GRAPH_ROUNDS", 4);

	GC_set_handle_fork(1);
	GC_INIT();
	signal(SIGSEGV, fault);
	nodes_start();
	fibers_start(BY_CALL);
	for (size_t i = 0; i < THREADS; i++) {
		workers[i].random = setting("GRAPH_SEED", 1) * THREADS + i;
		CHECK(pipe(workers[i].pipe) == 0);
	}
	build_graphs();
	add_ballast();
	for (size_t round = 0; round < rounds || !has_seen_enough(); round++) {
		CHECK(round < rounds + MAX_ROUNDS);
		run_round(round % 4 == 2);
	}
}

#define BUSY_HEAP "heap-max=96m,young-size=512k"

CASE(graphs_match_their_model, .options = BUSY_HEAP)
{
	run_cycles_back_to_back();
	mutate();
}

CASE(graphs_match_their_model_without_interior_pointers, .options = BUSY_HEAP)
{
	GC_set_all_interior_pointers(0);
	mutate();
}

static bool is_logged(int log, const char *wanted)
{
	size_t size = lseek(log, 0, SEEK_END);
	char *text = malloc(size + 1);

	CHECK(text && pread(log, text, size, 0) == (ssize_t)size);

	bool is_found = memmem(text, size, wanted, strlen(wanted));

	free(text);
	return is_found;
}

/* Beside a large old generation, the eden at the end of a cycle often becomes old unmarked. */
CASE(graphs_outlast_unmarked_edens, .only_pagegc = true)
{
	static void *volatile large;
	int log = memfd_create("log", MFD_CLOEXEC);
	char options[1024];

	/* In place of those of the run: with young-size, every eden is marked. */
	snprintf(options, sizeof(options),
		 "heap-max=512m,verify=1,log-detail=phases,log=/proc/self/fd/%d", log);
	CHECK(log >= 0 && setenv("PAGEGC_OPTIONS", options, 1) == 0);
	run_cycles_back_to_back();
	GC_set_handle_fork(1);
	CHECK((large = GC_malloc_atomic(64 * MIB)));
	mutate();
	for (size_t round = 0; !is_logged(log, "Tenure In Place"); round++) {
		CHECK(round < MAX_ROUNDS);
		run_round(false);
	}
}

/* verify=1 would not notice either: it has only the same procedure to ask. */
CASE(graphs_show_a_lost_object, .options = BUSY_HEAP, .dies = true, .prints = "failed: ")
{
	nodes_break_marking();
	mutate();
}
