// SPDX-License-Identifier: MIT
/*
 * Builds the graph that test_contents.py knows, with either width of slots, and then obeys lines:
 *
 *   dump PATH   calls pgc_heap_dump            fill    exhausts the heap on several threads
 *   pieces PATH the same in arrays of 1 KiB    hang    makes a dump's copy stand still
 *
 * It answers each with a line, and at the end checks that the graph is whole.
 */
#include <pagegc.h>
#include <pagegc/inspect.h>
#include <pagegc/roots.h>
#include <pagegc/runtime.h>

#include "api/snapshot.h"
#include "inspect/hprof/hprof.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SLOTS(...) (size_t[]){ __VA_ARGS__ }, sizeof((size_t[]){ __VA_ARGS__ }) / sizeof(size_t)

enum { NODES = 127, LONG_ARRAY = 300, LONG_BYTES = 3000, FILLERS = 3 };

typedef PGC_REF(void) slot;

struct node {
	long number;
	PGC_REF(struct node) left, right;
};

struct pair {
	slot leaf;
	uint32_t number;
};

struct record {
	uint64_t wide;
	struct pair pair;
	uint32_t unused[(16 - sizeof(struct pair)) / 4];
	uint32_t word;
	uint16_t half;
	uint8_t byte;
};

struct text {
	uint32_t length;
	char letters[];
};

struct vector {
	long count;
	slot items[];
};

struct variant {
	long is_pointer;
	slot value;
};

struct large {
	char letters[5000];
	slot leaf;
};

static const pgc_type *leaf_type, *node_type;
static struct node *volatile tree;
static slot *volatile shelf;
static __thread void *volatile thread_local;
static void **range, **scanned;
static pid_t process;
static volatile bool hangs;

static long *new_leaf(long number)
{
	long *leaf = pgc_new(leaf_type);

	*leaf = number;
	return leaf;
}

static struct node *new_tree(long number)
{
	struct node *node = number <= NODES ? pgc_new(node_type) : NULL;

	if (node) {
		node->number = number;
		PGC_STORE(node->left, new_tree(2 * number));
		PGC_STORE(node->right, new_tree(2 * number + 1));
	}
	return node;
}

static long sum_of(const struct node *node)
{
	return node ? node->number + sum_of(PGC_LOAD(node->left)) + sum_of(PGC_LOAD(node->right)) :
		      0;
}

static void *keep(void *object)
{
	static size_t count;

	PGC_STORE(shelf[count], object);
	count++;
	return object;
}

static void *keep_new(const char *name, size_t size, const size_t *offsets, size_t count)
{
	return keep(pgc_new(pgc_type_define(name, size, offsets, count)));
}

static bool is_pointer(const void *object, const void *word)
{
	const struct variant *variant = object;

	return variant->is_pointer && word == &variant->value;
}

static void build_structs(void)
{
	struct record *record = keep_new("record", offsetof(struct record, byte) + 1,
					 SLOTS(offsetof(struct record, pair)));
	struct large *large =
		keep_new("large", sizeof(*large), SLOTS(offsetof(struct large, leaf)));
	const pgc_type *owner_type = pgc_type_define("owner", sizeof(slot), SLOTS(0));
	struct pgc_layout layout = { "variant", sizeof(struct variant), .is_pointer = is_pointer };
	const pgc_type *variant_type = pgc_loader_define(NULL, &layout);
	long *shared = new_leaf(1);

	record->wide = 0x0102030405060708;
	record->word = 0x11121314;
	record->half = 0x2122;
	record->byte = 0x31;
	PGC_STORE(record->pair.leaf, new_leaf(2));
	strcpy(large->letters, "large");
	PGC_STORE(large->leaf, new_leaf(3));
	for (int i = 0; i < 2; i++) {
		struct variant *variant = keep(pgc_new(variant_type));

		PGC_STORE(*(slot *)keep(pgc_new(owner_type)), shared);
		variant->is_pointer = i;
		PGC_STORE(variant->value, i ? new_leaf(4) : shared);
	}
	layout = (struct pgc_layout){ .name = "guest", .size = sizeof(long) };
	keep(pgc_new(pgc_loader_define(pgc_loader_new(NULL, NULL), &layout)));
}

static void build_arrays(void)
{
	const pgc_type *letter = pgc_type_define("char", 1, NULL, 0);
	struct text *text = keep(pgc_new_flexible(
		pgc_type_define_flexible("text", offsetof(struct text, letters), NULL, 0, letter),
		6));
	struct vector *vector = keep(pgc_new_flexible(
		pgc_type_define_flexible("vector", offsetof(struct vector, items), NULL, 0, NULL),
		3));
	struct pair *pairs =
		keep(pgc_new_array(pgc_type_define("pair", sizeof(*pairs), SLOTS(0)), 3));
	slot *many = keep(pgc_new_pointers(LONG_ARRAY));
	char *bytes = keep(pgc_new_bytes(LONG_BYTES)), **untyped = keep(pgc_new_untyped(40));

	text->length = 5;
	memcpy(text->letters, "hello", 6);
	memcpy(keep(pgc_new_array(letter, 6)), "chars", 6);
	vector->count = 3;
	for (int i = 0; i < 3; i++) {
		PGC_STORE(vector->items[i], new_leaf(10 + i));
		PGC_STORE(pairs[i].leaf, new_leaf(20 + i));
		pairs[i].number = 'a' + i;
	}
	for (int i = 0; i < LONG_ARRAY; i++)
		PGC_STORE(many[i], new_leaf(1000 + i));
	for (int i = 0; i < LONG_BYTES; i++)
		bytes[i] = (char)(1 + i % 100);
	untyped[1] = (char *)12345;
	untyped[3] = (char *)new_leaf(30) + 3;
}

static void finalize(void *object, void *data)
{
	(void)object;
	(void)data;
}

/* The leaves from 90 to 99 are dead, though no collection has found that. */
static void build_references(void)
{
	struct node *left = PGC_LOAD(tree->left);

	keep(pgc_weak_new(PGC_LOAD(left->left), NULL, NULL));
	keep(pgc_weak_new(new_leaf(90), NULL, new_leaf(40)));
	keep(pgc_phantom_new(new_leaf(91), NULL, NULL));
	keep(pgc_soft_new(new_leaf(41), NULL, NULL));
	keep(pgc_ephemeron_new(new_leaf(92), new_leaf(93), NULL, NULL));

	long *key = new_leaf(42), *value = new_leaf(43);

	/* A key before its ephemeron, and another after, whichever way the marking goes. */
	keep(pgc_ephemeron_new(key, value, NULL, NULL));
	keep(key);
	keep(pgc_ephemeron_new(value, new_leaf(44), NULL, NULL));
	pgc_finalizer_new(new_leaf(94), finalize, NULL);
	new_leaf(95);
}

static void scan(pgc_scan *scan, void *word)
{
	while (hangs && getpid() != process)
		sleep(1);
	pgc_scan_range(scan, word, sizeof(void *));
}

/* On a thread that ends, so that it leaves no word on a stack. */
static void *build(void *unused)
{
	static const char *const names[] = {
		"twin", "twin", "java.lang.ref.WeakReference", "[B", "<html>a/b;\n\xff\\", ""
	};

	node_type =
		pgc_type_define("node", sizeof(struct node),
				SLOTS(offsetof(struct node, left), offsetof(struct node, right)));
	shelf = pgc_new_pointers(40);
	tree = new_tree(1);
	build_structs();
	pgc_collect();
	build_arrays();
	build_references();
	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		keep_new(names[i], sizeof(long), NULL, 0);
	range = calloc(1, sizeof(*range));
	scanned = calloc(1, sizeof(*scanned));
	pgc_roots_add(range, sizeof(*range));
	pgc_scanner_add(scan, scanned);
	*range = new_leaf(50);
	*scanned = new_leaf(51);
	pgc_handle_new(new_leaf(52));
	return unused;
}

static pthread_barrier_t is_ready;

static void *hold_roots(void *unused)
{
	void *volatile on_stack = new_leaf(53);

	thread_local = new_leaf(54);
	pthread_barrier_wait(&is_ready);
	while (on_stack)
		pause();
	return unused;
}

static void *fill(void *unused)
{
	const pgc_type *type = pgc_type_define("filler", 100000, SLOTS(0));
	slot *last = NULL;

	for (slot *next; (next = pgc_new(type)); last = next)
		PGC_STORE(*next, last);
	/* The first to come here must find the dump finished. */
	puts(errno == ENOMEM ? pgc_error() : "errno is lost");
	fflush(stdout);
	_exit(0);
	return unused;
}

static int obey(const char *line)
{
	pthread_t thread;

	if (!strncmp(line, "dump ", 5))
		return pgc_heap_dump(line + 5);
	if (!strncmp(line, "pieces ", 7))
		return snapshot_run("Test", hprof_write, creat(line + 7, 0600), &(size_t){ KIB });
	if (!strcmp(line, "fill")) {
		for (int i = 0; i < FILLERS; i++)
			pthread_create(&thread, NULL, fill, NULL);
		pthread_join(thread, NULL);
	}
	hangs = !strcmp(line, "hang");
	return 0;
}

int main(void)
{
	static char line[8192];
	pthread_t thread;

	if (pgc_init("") != 0)
		return puts(pgc_error()), 1;
	process = getpid();
	pthread_barrier_init(&is_ready, NULL, 2);
	/* If it filled its cell, a root for the next leaf would hold it too. */
	leaf_type = pgc_type_define("leaf", sizeof(long) + 1, NULL, 0);
	pthread_create(&thread, NULL, hold_roots, NULL);
	pthread_barrier_wait(&is_ready);
	pthread_create(&thread, NULL, build, NULL);
	pthread_join(thread, NULL);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (puts("done"); fgets(line, sizeof(line), stdin);) {
		line[strcspn(line, "\n")] = '\0';
		if (obey(line) == 0)
			puts("done");
		else
			printf("%s: %s\n", strerrorname_np(errno), pgc_error());
	}
	pgc_collect();
	return sum_of(tree) != NODES * (NODES + 1) / 2;
}
