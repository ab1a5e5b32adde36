// SPDX-License-Identifier: MIT
/* Objects that the collector treats apart: descriptors, mark procedures, finalizers and links. */
#include "calls.h"

#include <gc/gc_disclaim.h>
#include <gc/gc_gcj.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>

static GC_descr descriptor;

static void describe_node(void)
{
	GC_word bitmap[GC_BITMAP_SIZE(struct node)] = { 0 };

	GC_set_bit(bitmap, GC_WORD_OFFSET(struct node, next));
	descriptor = GC_make_descriptor(bitmap, GC_WORD_LEN(struct node));
}

static void *make_typed(size_t size)
{
	return GC_malloc_explicitly_typed(size, descriptor);
}

static void typed(void)
{
	describe_node();
	serve_lists(make_typed, NULL, 2500);
}

static void *make_typed_array(size_t size)
{
	return GC_calloc_explicitly_typed(size / 8, sizeof(struct node), descriptor);
}

static void typed_array(void)
{
	describe_node();
	serve_lists(make_typed_array, NULL, 1000);
}

static void *make_gcj(size_t size)
{
	static struct {
		void *class;
		GC_word descriptor;
	} vtable = { NULL, (GC_word)1 << 62 | GC_DS_BITMAP };

	return GC_gcj_malloc(size, &vtable);
}

static void gcj(void)
{
	GC_init_gcj_malloc(0, NULL);
	serve_lists(make_gcj, NULL, 2000);
}

static int kind;

/* It may be called for a free object, whose first word is a link, and the others zero. */
static struct GC_ms_entry *mark_node(GC_word *object, struct GC_ms_entry *top,
				     struct GC_ms_entry *limit, GC_word unused)
{
	struct node *node = (struct node *)object;

	(void)unused;
	return GC_MARK_AND_PUSH(node->next, top, limit, (void **)&node->next);
}

static void define_kind(void)
{
	kind = (int)GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_node), 0), 0, 1);
}

static void *make_with_procedure(size_t size)
{
	return GC_generic_malloc(size, kind);
}

static void procedures(void)
{
	define_kind();
	serve_lists(make_with_procedure, NULL, 2000);
}

/* They only stay, while the program works with plain objects. */
static void old_procedures(void)
{
	define_kind();

	size_t count = 2 * scale * LIVE_LISTS;
	struct node **old = make_lists(make_with_procedure, count);

	serve_lists(GC_malloc, NULL, 3000);
	drop_lists(old, count, NULL);
}

/* A size. Each link of a chain of ordered finalizers would take one more collection. */
enum { ONCE_IN_LIST = 40 };

static size_t registered, finalized;

static void finalize(void *object, void *unused)
{
	struct node *node = object;

	(void)unused;
	CHECK(node->value != SIZE_MAX);
	node->value = SIZE_MAX;
	finalized++;
}

static void serve_finalized(maker *make, dropper *drop, size_t requests)
{
	serve_lists(make, drop, requests);
	/* libgc disclaims as it sweeps, which the next collection completes. */
	GC_gcollect();
	GC_gcollect();
	GC_invoke_finalizers();
	/* A stale word may keep the live data. */
	CHECK(finalized <= registered &&
	      registered - finalized <= (LIVE_LISTS * scale + 16) * LIST_LENGTH);
}

static void *make_unordered(size_t size)
{
	void *object = GC_MALLOC(size);

	GC_REGISTER_FINALIZER_NO_ORDER(object, finalize, NULL, NULL, NULL);
	registered++;
	return object;
}

static void finalizers(void)
{
	serve_finalized(make_unordered, NULL, 400);
}

static void *make_ordered(size_t size)
{
	void *object = GC_MALLOC(size);

	if (size == ONCE_IN_LIST) {
		GC_REGISTER_FINALIZER(object, finalize, NULL, NULL, NULL);
		registered++;
	}
	return object;
}

static void ordered_finalizers(void)
{
	serve_finalized(make_ordered, NULL, 1200);
}

static void cancel_finalizer(void *object)
{
	GC_finalization_proc old;

	GC_REGISTER_FINALIZER_NO_ORDER(object, NULL, NULL, &old, NULL);
	CHECK(old == finalize);
	registered--;
}

/* The program closes each object itself. */
static void cancelled_finalizers(void)
{
	serve_finalized(make_unordered, cancel_finalizer, 500);
}

static void *make_with_closure(size_t size)
{
	static const struct GC_finalizer_closure closure = { finalize, NULL };

	if (size != ONCE_IN_LIST)
		return GC_MALLOC(size);
	registered++;
	return GC_finalized_malloc(size, &closure);
}

static void finalized_malloc(void)
{
	GC_init_finalized_malloc();
	serve_finalized(make_with_closure, NULL, 1200);
}

static GC_hidden_pointer *make_weak(void *object)
{
	GC_hidden_pointer *weak = GC_MALLOC_ATOMIC(sizeof(*weak));

	*weak = GC_HIDE_POINTER(object);
	CHECK(GC_GENERAL_REGISTER_DISAPPEARING_LINK((void **)weak, object) == GC_SUCCESS);
	return weak;
}

/* Each object has a weak reference to itself. */
static void *make_linked(size_t size)
{
	struct node *node = GC_MALLOC(size);

	node->type = make_weak(node);
	return node;
}

static void check_link(void *object)
{
	CHECK(*(const GC_hidden_pointer *)((struct node *)object)->type == GC_HIDE_POINTER(object));
}

static void links(void)
{
	serve_lists(make_linked, check_link, 400);
}

static void *reveal(void *weak)
{
	GC_hidden_pointer hidden = *(GC_hidden_pointer *)weak;

	return hidden ? GC_REVEAL_POINTER(hidden) : NULL;
}

/* A table of links finds each list again for as long as it exists. Some are in use. */
static void weak_cache(void)
{
	size_t count = LIVE_LISTS * scale, keys = 16 * count, cleared = 0;
	GC_hidden_pointer *cache = GC_MALLOC_ATOMIC(keys * sizeof(*cache));
	struct node **live = GC_MALLOC(count * sizeof(struct node *));
	uint64_t random = 1;

	for (size_t key = 0; key < keys; key++)
		cache[key] = 0;
	for (size_t i = 0; i < 1500 * scale; i++) {
		size_t key = random_below(&random, keys);
		struct node *list = GC_call_with_alloc_lock(reveal, &cache[key]);

		if (!list) {
			list = make_list(GC_malloc, key);
			cache[key] = GC_HIDE_POINTER(list);
			CHECK(GC_GENERAL_REGISTER_DISAPPEARING_LINK((void **)&cache[key], list) ==
			      GC_SUCCESS);
		}
		drop_list(list, key, NULL);
		if (i % KEPT_ONE_IN == 0)
			live[key % count] = list;
	}
	GC_gcollect();
	for (size_t key = 0; key < keys; key++)
		cleared += !cache[key];
	for (size_t i = 0; i < count; i++)
		CHECK(!live[i] || reveal(&cache[live[i]->value]) == live[i]);
	CHECK(cleared >= keys - 2 * count);
}

const struct group tracing_groups[] = {
	{ "typed", typed },
	{ "typed-array", typed_array },
	{ "gcj", gcj },
	{ "procedures", procedures },
	{ "procedures-old", old_procedures },
	{ "finalizers", finalizers },
	{ "final-ordered", ordered_finalizers },
	{ "final-cancel", cancelled_finalizers },
	{ "final-malloc", finalized_malloc },
	{ "links", links },
	{ "links-cache", weak_cache },
	{ 0 },
};
