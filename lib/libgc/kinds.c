// SPDX-License-Identifier: MIT
/* Kinds, descriptors and mark procedures: gc_mark.h, gc_typed.h and gc_gcj.h. */
#include "event/debugger.h"
#include "heap/cell_layout.h"
#include "libgc/guards.h"
#include "libgc/internal.h"

#include <stdlib.h>
#include <string.h>

enum {
	RESERVED_PROCEDURES = 8, /* programs number these themselves */
	INDIRECT_BIAS = 16,
	GCJ_DESCRIPTOR_OFFSET = 8,
	FREE_LIST_SLOTS = 129,
};

/* The program passes these pointers on, and never looks behind them. */
struct mark_stack_entry {
	void *words[2];
};

typedef struct mark_stack_entry *(*GC_mark_proc)(GC_word *object, struct mark_stack_entry *top,
						 struct mark_stack_entry *limit, GC_word argument);

EXPORT int GC_gcj_kind, GC_gcj_debug_kind;

static GC_mark_proc procedures[PROCEDURES];
static unsigned int procedure_count = RESERVED_PROCEDURES, kind_count = OWN_KINDS;
static char kind_names[CELL_KINDS][sizeof("(atomic-uncollectable)")] = {
	[KIND_ATOMIC] = "(atomic)",
	[KIND_NORMAL] = "(normal)",
	[KIND_UNCOLLECTABLE] = "(uncollectable)",
	[KIND_ATOMIC_UNCOLLECTABLE] = "(atomic-uncollectable)",
	[KIND_TYPED] = "(typed)",
	[KIND_TYPED_ARRAY] = "(typed-array)",
};
PUBLISH_VARIABLE("kind_names", kind_names);

void define_own_kinds(void)
{
	static const struct cell_kind own[OWN_KINDS] = {
		[KIND_ATOMIC] = { .scan = SCAN_NONE },
		[KIND_NORMAL] = { .scan = SCAN_ALL, .adds_size = true, .is_cleared = true },
		[KIND_UNCOLLECTABLE] = { .scan = SCAN_ALL,
					 .adds_size = true,
					 .is_cleared = true,
					 .is_permanent = true },
		[KIND_ATOMIC_UNCOLLECTABLE] = { .scan = SCAN_NONE, .is_permanent = true },
		[KIND_TYPED] = { .scan = SCAN_BY_TRAILER, .is_cleared = true },
		[KIND_TYPED_ARRAY] = { .scan = SCAN_ARRAY, .is_cleared = true },
	};

	memcpy(cells.kinds, own, sizeof(own));
}

void check_kind(int kind)
{
	if ((unsigned int)kind >= READ_ONCE(kind_count))
		abort_client("there is no kind of object %d", kind);
}

const char *kind_name(unsigned int kind)
{
	return kind_names[kind];
}

/* Free cells are found by their bits, so this only has to exist. */
EXPORT void **GC_new_free_list_inner(void)
{
	void **list = calloc(FREE_LIST_SLOTS, sizeof(void *));

	if (!list)
		abort_client("GC_new_free_list: out of memory");
	return list;
}

ALIAS(GC_new_free_list, GC_new_free_list_inner);

static enum cell_scan scan_for(GC_word descriptor, bool adds_size)
{
	if (descriptor_needs_client(descriptor))
		return SCAN_BY_CLIENT;
	if (descriptor)
		return SCAN_BY_KIND;
	return adds_size ? SCAN_ALL : SCAN_NONE;
}

EXPORT unsigned int GC_new_kind_inner(void **list, GC_word descriptor, int adds_size, int clears)
{
	enum cell_scan scan = scan_for(descriptor, adds_size);

	(void)list;
	if (kind_count == CELL_KINDS)
		abort_client("GC_new_kind: there can be only %d kinds", CELL_KINDS);
	cells.kinds[kind_count] =
		(struct cell_kind){ .descriptor = descriptor,
				    .adds_size = adds_size,
				    .is_cleared = clears || scan != SCAN_NONE || has_guards,
				    .scan = scan };
	snprintf(kind_names[kind_count], sizeof(*kind_names), "(kind-%u)", kind_count);
	return __atomic_fetch_add(&kind_count, 1, __ATOMIC_RELEASE);
}

EXPORT unsigned int GC_new_kind(void **list, GC_word descriptor, int adds_size, int clears)
{
	HOLD_HEAP_LOCK;
	return GC_new_kind_inner(list, descriptor, adds_size, clears);
}

/* No lock: the number reaches a pause only through a kind or an object that is made later. */
EXPORT unsigned int GC_new_proc(GC_mark_proc procedure)
{
	unsigned int number = __atomic_fetch_add(&procedure_count, 1, __ATOMIC_RELAXED);

	if (number >= PROCEDURES - 1)
		abort_client("GC_new_proc: there can be only %d mark procedures",
			     PROCEDURES - 1 - RESERVED_PROCEDURES);
	procedures[number] = procedure;
	return number;
}

ALIAS(GC_new_proc_inner, GC_new_proc);

EXPORT struct mark_stack_entry *GC_mark_and_push(void *object, struct mark_stack_entry *top,
						 struct mark_stack_entry *limit, void **source)
{
	(void)limit;
	(void)source;
	if (!pushing_to)
		abort_client("GC_mark_and_push was called outside a collection");
	report_value(pushing_to, (uintptr_t)object);
	return top;
}

static GC_word follow_place(GC_word descriptor, uintptr_t cell)
{
	intptr_t offset = (intptr_t)(descriptor & ~(GC_word)DESCRIPTOR_TAGS);
	uintptr_t type = ambiguous_load(cell);

	if (offset >= 0)
		return ambiguous_load(cell + offset);
	return type ? *(GC_word *)(type - offset - INDIRECT_BIAS) : 0;
}

void scan_client_cell(struct range cell, struct root_visitor *visitor)
{
	GC_word descriptor =
		kind_descriptor(&cells.kinds[cell_page_of(cell.start)->kind], range_size(cell));

	while ((descriptor & DESCRIPTOR_TAGS) == DESCRIBES_PLACE)
		descriptor = follow_place(descriptor, cell.start);
	if (!descriptor_needs_client(descriptor)) {
		size_t words =
			min_size(descriptor_reach(descriptor), range_size(cell) / sizeof(void *));

		for (size_t word = 0; word < words; word++)
			if (descriptor_has_word(descriptor, word))
				report_value(visitor,
					     ambiguous_load(cell.start + word * sizeof(void *)));
		return;
	}

	static struct mark_stack_entry stack[256];
	GC_mark_proc procedure = procedures[(descriptor >> PROCEDURE_SHIFT) % PROCEDURES];

	if (!procedure)
		fatal("the object at %p names a mark procedure that does not exist",
		      (void *)cell.start);
	pushing_to = visitor;
	procedure(heap_memory(cell.start), stack, stack + ARRAY_SIZE(stack),
		  descriptor >> ARGUMENT_SHIFT);
	pushing_to = NULL;
}

EXPORT GC_word GC_make_descriptor(const GC_word *bitmap, size_t bits)
{
	size_t last = bitmap_last_set(bitmap, 0, bits), words = last < bits ? last + 1 : 0;
	GC_word length = words * sizeof(void *) | DESCRIBES_LENGTH, descriptor = DESCRIBES_BITMAP;

	if (bitmap_count(bitmap, 0, words) == words)
		return length;
	if (words <= BITMAP_WORDS) {
		for_each_set_bit(word, bitmap, 0, words)
			descriptor |= bit_mask(BITS_PER_WORD - 1 - word);
		return descriptor;
	}

	struct long_bitmap *copy = malloc(sizeof(*copy) + bitmap_bytes(words));

	if (!copy)
		return length;
	copy->words = words;
	memcpy(copy->bits, bitmap, bitmap_bytes(words));
	return (GC_word)copy << ARGUMENT_SHIFT | LONG_BITMAP;
}

/* `stride` is 0 unless it is an array. */
static force_inline void *allocate_typed(size_t size, size_t stride, GC_word descriptor)
{
	unsigned int kind = stride ? KIND_TYPED_ARRAY : KIND_TYPED;
	size_t cell_size = min_size(size, MAX_CELL) + (stride ? 2 : 1) * sizeof(GC_word);
	void *object = NULL;

	/* Such a trailer would have to be read in pauses, and scanning every word is as safe. */
	if (descriptor_needs_client(descriptor))
		return GC_malloc(size);
	if (likely(cell_size <= MAX_SMALL_CELL))
		object = take_inline(kind, cell_size) ?: take_from_next_hole(kind, cell_size);
	if (unlikely(!object) && !(object = allocate_exactly(kind, cell_size, NULL)))
		return out_of_memory(size);

	uintptr_t *end = heap_memory((uintptr_t)object +
				     (cell_size <= MAX_SMALL_CELL ?
					      cells.class_size[cell_class_of(cell_size)] :
					      range_size(cell_around((uintptr_t)object))));

	if (stride)
		end[-2] = stride;
	store_release(end[-1], descriptor);
	return object;
}

EXPORT void *GC_malloc_explicitly_typed(size_t size, GC_word descriptor)
{
	return allocate_typed(size, 0, descriptor);
}

ALIAS(GC_malloc_explicitly_typed_ignore_off_page, GC_malloc_explicitly_typed);

EXPORT void *GC_calloc_explicitly_typed(size_t count, size_t element_size, GC_word descriptor)
{
	size_t size;

	if (__builtin_mul_overflow(count, element_size, &size))
		return out_of_memory(SIZE_MAX);
	return allocate_typed(size, element_size, descriptor);
}

EXPORT void GC_init_gcj_malloc(int number, void *procedure)
{
	GC_word in_type = (GC_word)(-GCJ_DESCRIPTOR_OFFSET - INDIRECT_BIAS) | DESCRIBES_PLACE;
	GC_word by_procedure =
		1 << ARGUMENT_SHIFT | number << PROCEDURE_SHIFT | DESCRIBES_PROCEDURE;

	if (number < 0 || number >= PROCEDURES - 1)
		abort_client("GC_init_gcj_malloc: there is no mark procedure %d", number);
	GC_init();
	HOLD_HEAP_LOCK;
	if (!GC_gcj_kind) {
		procedures[number] = (GC_mark_proc)procedure;
		GC_gcj_kind = (int)GC_new_kind_inner(NULL, in_type, false, true);
		GC_gcj_debug_kind = (int)GC_new_kind_inner(NULL, by_procedure, false, true);
	}
}

EXPORT void *GC_gcj_malloc(size_t size, void *type)
{
	if (!GC_gcj_kind)
		abort_client("GC_gcj_malloc was called before GC_init_gcj_malloc");

	void **object = GC_generic_malloc(size, GC_gcj_kind);

	if (object)
		*object = type;
	return object;
}

ALIAS(GC_gcj_malloc_ignore_off_page, GC_gcj_malloc);
