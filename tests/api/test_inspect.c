// SPDX-License-Identifier: MIT
/* The histogram, and the path from a root to an object. */
#include "support/chain.h"
#include "support/fiber.h"
#include "support/plugin.h"
#include "support/population.h"
#include "support/refusal.h"
#include "support/steps.h"

#include <pagegc/inspect.h>
#include <pagegc/runtime.h>

#include "base/base.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "heap/heap.h"
#include "os/os.h"

#include <stdlib.h>
#include <unistd.h>

struct node {
	long number;
	struct node *left, *right;
};

enum { NODE_BYTES = 32, LEFT = offsetof(struct node, left), RIGHT = offsetof(struct node, right) };

static const pgc_type *node_type;
static pgc_ref *sought;
static void *volatile global;

static const pgc_type *define_node(pgc_loader *loader, const char *name)
{
	return pgc_loader_define(loader,
				 &(struct pgc_layout){ .name = name,
						       .size = sizeof(struct node),
						       .pointer_offsets = (size_t[]){ LEFT, RIGHT },
						       .pointer_count = 2 });
}

static struct node *new_node(struct node *left, struct node *right)
{
	if (!node_type)
		node_type = define_node(NULL, "node");

	struct node *node = pgc_new(node_type);

	*node = (struct node){ 0, left, right };
	return node;
}

static struct node *new_sought(void)
{
	struct node *node = new_node(NULL, NULL);

	CHECK((sought = pgc_weak_new(node, NULL, NULL)));
	return node;
}

/* On a thread that ends, so that it leaves no word on a stack. */
static void *run_builder(void *builder)
{
	((void (*)(void))builder)();
	return NULL;
}

static void build(void (*builder)(void))
{
	global = NULL;
	join(spawn(run_builder, (void *)builder));
}

static const char *text_of(int (*print)(FILE *file))
{
	static char text[1024];
	FILE *file = fmemopen(text, sizeof(text), "w");

	CHECK(file && print(file) == 0 && fclose(file) == 0);
	return text;
}

static int print_path(FILE *file)
{
	return pgc_path_print(file, sought);
}

static void check_text(const char *text, const char *wanted)
{
	if (strcmp(text, wanted) != 0)
		fprintf(stderr, "got:\n%swanted:\n%s", text, wanted);
	CHECK(!strcmp(text, wanted));
}

static void check_steps(const char *wanted)
{
	const char *text = text_of(print_path), *steps = strchr(text, '\n') + 1;

	check_text(*steps ? steps : text, wanted);
}

static void check_root(struct pgc_root wanted, const char *words)
{
	struct pgc_path *path = pgc_path_find(sought);

	CHECK(path && path->root.kind == wanted.kind && path->root.thread == wanted.thread);
	CHECK(path->root.owner == wanted.owner && path->root.address == wanted.address);
	CHECK(path->root.is_inferred == wanted.is_inferred && strstr(text_of(print_path), words));
	free(path);
}

/* The histogram */

static void build_population(void)
{
	void **all = pgc_new_pointers(5);
	const pgc_type *garbage = define_node(NULL, "garbage");

	for (int i = 0; i < 1000; i++) {
		all[0] = new_node(all[0], NULL);
		if (i == 500)
			for (int j = 0; j < 1000; j++)
				pgc_new(garbage);
	}
	all[1] = pgc_new_array(node_type, 11);
	all[2] = pgc_new_bytes(2 * MIB);
	all[3] = pgc_new_fixed_bytes(8);
	all[4] = pgc_new_untyped(100);
	global = all;
}

static int print_two_rows(FILE *file)
{
	return pgc_histogram_print(file, 2);
}

static void the_histogram_counts_what_lives(void)
{
	const struct pgc_histogram_row rows[] = { { "node", 1001, 1000 * NODE_BYTES + 272 },
						  { "(untyped)", 1, 112 },
						  { "(pointers)", 1, 48 } };

	build(build_population);

	struct pgc_histogram *histogram = pgc_histogram_take();
	char wanted[300];

	CHECK(histogram && histogram->row_count == 4 && histogram->objects == 1005);
	CHECK(!strcmp(histogram->rows[0].type, "(bytes)") && histogram->rows[0].objects == 2);

	size_t bytes = histogram->rows[0].bytes;

	/* The spare byte of a large cell takes a page. */
	CHECK(objects_may_move() ? bytes > 2 * MIB && bytes < 2 * MIB + 64 :
				   bytes == 2 * MIB + OS_PAGE_SIZE + 16);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		const struct pgc_histogram_row *row = &histogram->rows[i + 1];

		CHECK(!strcmp(row->type, rows[i].type) && row->objects == rows[i].objects &&
		      row->bytes == rows[i].bytes);
		bytes += row->bytes;
	}
	CHECK(histogram->bytes == bytes);
	snprintf(wanted, sizeof(wanted),
		 "     Objects          Bytes  Type\n"
		 "           2 %14zu  (bytes)\n"
		 "        1001          32272  node\n"
		 "Total: 1005 objects, %zu bytes, 4 types\n",
		 histogram->rows[0].bytes, bytes);
	check_text(text_of(print_two_rows), wanted);
	free(histogram);
}

#define ODD_NAME "%s%n\n\033[2J\\\xc2\x9b"
#define ODD_NAME_PRINTED "%s%n\\x0a\\x1b[2J\\x5c\\xc2\\x9b"

static bool is_unloaded;

static void note_unloading(void *unused)
{
	(void)unused;
	WRITE_ONCE(is_unloaded, true);
}

static void build_instance(void)
{
	pgc_loader *loader = pgc_loader_new(note_unloading, NULL);

	global = pgc_new(define_node(loader, ODD_NAME));
	sought = pgc_weak_new(loader, NULL, NULL);
}

static int print_all_rows(FILE *file)
{
	return pgc_histogram_print(file, 0);
}

static struct pgc_histogram *kept_histogram;
static struct pgc_path *kept_path;

static void *inspect_instance(void *unused)
{
	kept_histogram = pgc_histogram_take();
	kept_path = pgc_path_find(sought);
	if (objects_may_move()) {
		check_steps("  " ODD_NAME_PRINTED " (48 bytes), by its type's loader\n"
			    "  pgc_loader (32 bytes)\n");
		CHECK(strstr(text_of(print_all_rows), "48  " ODD_NAME_PRINTED "\n"));
	} else {
		check_steps("  " ODD_NAME_PRINTED " (32 bytes), by its type's loader\n"
			    "  pgc_loader (16 bytes)\n");
		CHECK(strstr(text_of(print_all_rows), "32  " ODD_NAME_PRINTED "\n"));
	}
	return unused;
}

static void names_stay_text_and_outlast_their_types(void)
{
	build(build_instance);
	join(spawn(inspect_instance, NULL));
	global = NULL;
	pgc_collect();
	pgc_run_finalizers();
	CHECK(READ_ONCE(is_unloaded) && define_node(NULL, "the next name"));
	CHECK(!strcmp(kept_histogram->rows[1].type, ODD_NAME));
	CHECK(!strcmp(kept_path->steps[0].type, ODD_NAME));
}

/* Links */

static void build_two_ways(void)
{
	struct node *target = new_sought(),
		    *far = new_node(new_node(new_node(target, NULL), NULL), NULL);
	void **array = pgc_new_pointers(300000);
	uintptr_t *untyped = pgc_new_untyped(24);
	struct node *near = new_node(NULL, (void *)((uintptr_t)target | UINT64_C(0xfffc) << 48));

	untyped[2] = (uintptr_t)near + 3;
	array[0] = new_node(far, (void *)array);
	array[299999] = untyped;
	global = array;
}

static void the_shortest_path_and_its_offsets(void)
{
	build(build_two_ways);

	struct pgc_path *path = pgc_path_find(sought);
	const struct pgc_path_step *steps = path ? path->steps : NULL;

	CHECK(path && path->step_count == 4 && path->root.address == &global);
	CHECK(!strcmp(steps[0].type, "(pointers)") && steps[0].offset == 299999 * sizeof(void *));
	CHECK(!strcmp(steps[1].type, "(untyped)") && steps[1].offset == 16);
	CHECK(steps[2].link == PGC_LINK_SLOT && steps[2].offset == RIGHT);
	CHECK(steps[3].link == PGC_LINK_NONE && steps[3].bytes == NODE_BYTES);
	free(path);
}

static void build_soft(void)
{
	global = pgc_soft_new(new_node(new_sought(), NULL), NULL, NULL);
}

#define STRONG_STEPS                                \
	"  node (32 bytes), by offset 16\n"         \
	"  node (32 bytes), by offset 8, 2 times\n" \
	"  node (32 bytes)\n"

static void build_soft_and_strong(void)
{
	struct node *target = new_sought();

	global = new_node((void *)pgc_soft_new(target, NULL, NULL),
			  new_node(new_node(target, NULL), NULL));
}

static void build_only_the_query(void)
{
	sought = pgc_soft_new(new_node(NULL, NULL), NULL, NULL);
}

static void build_dead_key(void)
{
	global = pgc_ephemeron_new(new_node(NULL, NULL), new_sought(), NULL, NULL);
}

static void finalize(void *object, void *data)
{
	(void)object;
	(void)data;
}

static void build_finalizer(void)
{
	struct node *node = new_node(NULL, NULL);

	sought = pgc_phantom_new(node, NULL, NULL);
	CHECK(pgc_finalizer_new(node, finalize, NULL));
}

static void weaker_links(void)
{
	build(build_soft);
	check_steps("  pgc_ref (80 bytes), as a soft reference\n"
		    "  node (32 bytes), by offset 8\n"
		    "  node (32 bytes)\n");
	build(build_soft_and_strong);
	check_steps(STRONG_STEPS);
	build(build_only_the_query);
	CHECK_FAILS(!pgc_path_find(sought), ENOENT, "no root reaches");
	build(build_dead_key);
	check_steps("No root reaches the object.\n");
	build(build_finalizer);
	pgc_collect();
	check_root((struct pgc_root){ .kind = PGC_ROOT_FINALIZER },
		   "finalizer that has yet to run");
	check_steps("  pgc_ref (80 bytes), as a finalizer that is due\n"
		    "  node (32 bytes)\n");
}

static size_t chain_length(void)
{
	return in_guest() ? 10000 : 100000;
}

/* Each ephemeron is reached before its key, so a search in rounds would take a round for each. */
static void build_long_chain(void)
{
	void **ephemerons = pgc_new_pointers(chain_length());
	struct node *head = new_sought();

	for (size_t i = 0; i < chain_length(); i++)
		head = new_node(head, NULL);
	for (size_t i = 0; i < chain_length(); i++) {
		struct node *key = new_node(NULL, NULL);

		ephemerons[i] = pgc_ephemeron_new(key, head, NULL, NULL);
		head = key;
	}
	global = new_node((void *)ephemerons, head);
}

static void check_long_chain(struct fiber *fiber)
{
	char wanted[300];

	(void)fiber;
	snprintf(wanted, sizeof(wanted),
		 "  node (32 bytes), by offset 16\n"
		 "  node (32 bytes), as the key of an ephemeron, %zu times\n"
		 "  node (32 bytes), by offset 8, %zu times\n"
		 "  node (32 bytes)\n",
		 chain_length(), chain_length());
	check_steps(wanted);
}

static void long_chains_on_a_small_stack(void)
{
	build(build_long_chain);
	fiber_resume(fiber_new(BY_SWAPCONTEXT_PARKING, check_long_chain, 0));
}

/* Roots */

static void *volatile *place;
static pgc_handle *handle;

static void put_sought(void)
{
	*place = new_sought();
}

static void put_in_handle(void)
{
	handle = pgc_handle_new(new_sought());
}

static void check_place(void *volatile *slot, struct pgc_root root, const char *words)
{
	place = slot;
	build(put_sought);
	root.address = (void *)slot;
	check_root(root, words);
	*slot = NULL;
}

static void scan_pair(pgc_scan *scan, void *pair)
{
	pgc_scan_range(scan, pair, 2 * sizeof(void *));
}

static void hold_in_frame(struct fiber *fiber)
{
	void *volatile local = NULL;

	place = &local;
	fiber_yield(fiber);
}

static pid_t holder_id;

static void *hold_on_thread(void *unused)
{
	void *volatile local = NULL;

	holder_id = gettid();
	place = &local;
	reach_step(1);
	await_step(2);
	return unused;
}

static void each_kind_of_root(void)
{
	static __thread void *volatile local;
	void **pairs = calloc(4, sizeof(void *));
	struct pgc_root own = { .kind = PGC_ROOT_THREAD_LOCAL, .thread = gettid() };
	struct fiber *fiber = fiber_new(BY_SWAPCONTEXT_PARKING, hold_in_frame, 0);

	check_place(&global, (struct pgc_root){ .kind = PGC_ROOT_STATIC }, "test_inspect+0x");
	check_place(&local, own, "a thread-local of thread");
	check_place(load_plugin("dynamic").local_slot(), own, "a thread-local of thread");
	CHECK(pgc_roots_add(pairs, 2 * sizeof(void *)) == 0);
	check_place(&pairs[1], (struct pgc_root){ .kind = PGC_ROOT_RANGE, .owner = pairs },
		    "range");
	CHECK(pgc_scanner_add(scan_pair, &pairs[2]) == 0);
	check_place(&pairs[3], (struct pgc_root){ .kind = PGC_ROOT_SCANNER, .owner = &pairs[2] },
		    "scanner");
	check_place(pgc_loader_slots(NULL, 3) + 2, (struct pgc_root){ .kind = PGC_ROOT_LOADER },
		    "default loader");
	build(put_in_handle);
	check_root((struct pgc_root){ .kind = PGC_ROOT_HANDLE, .address = handle }, "a handle, at");
	fiber_resume(fiber);
	check_place(place, (struct pgc_root){ .kind = PGC_ROOT_FIBER, .owner = fiber->memory },
		    "fiber");

	pthread_t thread = spawn(hold_on_thread, NULL);

	await_step(1);
	check_place(place, (struct pgc_root){ .kind = PGC_ROOT_STACK, .thread = holder_id },
		    "stack");
	reach_step(2);
	join(thread);
}

static void hide_in_frame(struct fiber *fiber)
{
	uintptr_t index = 0x12345678901, base = disguise(fiber->number) - 8 * index;

	__asm__ volatile("" : "+r"(base), "+r"(index));
	fiber_yield(fiber);
	__asm__ volatile("" : : "r"(base + 8 * index));
}

static struct fiber *hider;

static void build_hidden(void)
{
	struct node *node = new_node(NULL, NULL);

	CHECK((sought = pgc_phantom_new(node, NULL, NULL)));
	hider = fiber_new(BY_SWAPCONTEXT_PARKING, hide_in_frame, disguise((uintptr_t)node));
	global = node;
}

static void a_hidden_pointer_is_named_last(void)
{
	build(build_hidden);
	fiber_resume(hider);
	check_root((struct pgc_root){ .kind = PGC_ROOT_STATIC, .address = (void *)&global },
		   "static");
	global = NULL;
	check_root((struct pgc_root){ PGC_ROOT_FIBER, 0, hider->memory, NULL, true }, "inferred");
}

static no_inline void make_and_drop(void)
{
	void *volatile stale[200];

	stale[0] = new_sought();
	for (size_t i = 1; i < ARRAY_SIZE(stale); i++)
		stale[i] = stale[0];
}

static void the_caller_is_not_the_answer(void)
{
	struct node *held = new_sought();

	global = new_node(new_node(held, NULL), NULL);
	check_root((struct pgc_root){ .kind = PGC_ROOT_STATIC, .address = (void *)&global },
		   "static");
	PGC_KEEP_ALIVE(held);

	/* With no scrubbing: the dead frames of these calls lie where the search's are. */
	make_and_drop();
	CHECK(!pgc_path_find(sought) && errno == ENOENT);
}

/* Other threads and cycles */

static void churn(unsigned int index)
{
	struct chain *chain = new_chain(index);

	if (index) {
		free(pgc_histogram_take());
		check_steps(STRONG_STEPS);
		usleep(1000);
	}
	check_chain(chain, index);
}

static void among_threads_and_cycles(void)
{
	build(build_soft_and_strong);
	collect_during(churn, 2, 8);
	cycle_hold_at(STEP_REMARK);
	collect_now(SCOPE_CYCLE, "Test");
	CHECK(!cycle_step() == !collector->is_concurrent);
	churn(1);
	cycle_hold_at(STEP_NONE);
	collect_and_overwrite();
}

static void call_too_early(void)
{
	CHECK_FAILS(!pgc_histogram_take(), EINVAL, "before pgc_init");
	CHECK_FAILS(!pgc_path_find(NULL), EINVAL, "before pgc_init");
}

static void *inspect_in_region(void *unused)
{
	CHECK_FAILS(!pgc_histogram_take(), EPERM, "pgc_blocking");
	CHECK_FAILS(!pgc_path_find(sought), EPERM, "pgc_blocking");
	return unused;
}

static void bad_input(void)
{
	FILE *full = fopen("/dev/full", "w");

	global = new_sought();
	CHECK_FAILS(!pgc_path_find(NULL), EINVAL, "not a pgc_ref");
	CHECK_FAILS(pgc_path_print(stderr, global) == -1, EINVAL, "not a pgc_ref");
	CHECK_FAILS(pgc_path_print(NULL, sought) == -1, EINVAL, "file is NULL");
	CHECK_FAILS(pgc_histogram_print(NULL, 0) == -1, EINVAL, "file is NULL");
	pgc_blocking(inspect_in_region, NULL);
	CHECK(heap.collections == 0);
	CHECK_FAILS(pgc_histogram_print(full, 0) == -1, ENOSPC, "cannot write");
	CHECK_FAILS(pgc_path_print(full, sought) == -1, ENOSPC, "cannot write");
}

static void run_inspection_case(void **body)
{
	expect_success_in_small_heap(in_guest() ? "finalizer-thread=0" :
						  "finalizer-thread=0,verify=1",
				     (void (*)(void))(*body));
}

static void long_chains(void **state)
{
	(void)state;
	expect_success_in_small_heap("heap-max=64m,young-size=20m", long_chains_on_a_small_stack);
}

#define INSPECTION_TEST(body)                                          \
	{                                                              \
#body, run_inspection_case, NULL, NULL, (void *)(body) \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		INSPECTION_TEST(the_histogram_counts_what_lives),
		INSPECTION_TEST(names_stay_text_and_outlast_their_types),
		INSPECTION_TEST(the_shortest_path_and_its_offsets),
		INSPECTION_TEST(weaker_links),
		cmocka_unit_test(long_chains),
		INSPECTION_TEST(each_kind_of_root),
		INSPECTION_TEST(a_hidden_pointer_is_named_last),
		INSPECTION_TEST(the_caller_is_not_the_answer),
		INSPECTION_TEST(among_threads_and_cycles),
		CHILD_TEST(call_too_early),
		INSPECTION_TEST(bad_input),
	};

	return run_suite(tests);
}
