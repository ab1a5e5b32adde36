// SPDX-License-Identifier: MIT
/* The calls behind GC_DEBUG. */
#include "libgc/findings.h"
#include "libgc/internal.h"

#include <string.h>

/* Stands for the file of the calls that take none. */
#define NO_FILE "unknown"

#pragma GCC visibility push(default)
extern int GC_gcj_debug_kind;
void *GC_realloc(void *object, size_t size);
void GC_free(void *object);
#pragma GCC visibility pop

EXPORT const size_t GC_debug_header_size = sizeof(struct debug_header);

GETTER(size_t, GC_get_debug_header_size, sizeof(struct debug_header))

void GC_debug_register_displacement(size_t offset)
{
	GC_register_displacement(offset);
	GC_register_displacement(offset + sizeof(struct debug_header));
}

static void *allocate(const char *call, int kind, size_t size, const char *file, int line)
{
	GC_init();
	if (unlikely(!load_acquire(has_guards))) {
		HOLD_HEAP_LOCK;
		guards_begin();
	}
	/* Their last word is a descriptor, and scanning every word is as safe. */
	if (kind == KIND_TYPED || kind == KIND_TYPED_ARRAY)
		kind = KIND_NORMAL;

	/* A pointer just past the object is one to its guard, so it needs no extra byte. */
	void *base = GC_generic_malloc(guarded_size(size) - READ_ONCE(extra_bytes), kind);

	if (!base) {
		GC_err_printf("%s(%zu) returning NULL (%s:%d)\n", call, size, file ?: NO_FILE,
			      line);
		return NULL;
	}

	HOLD_HEAP_LOCK;
	struct range cell = cell_around((uintptr_t)base);

	/* GC_oom_fn may have found the memory elsewhere. */
	if (cell.start != (uintptr_t)base || range_size(cell) < guarded_size(size))
		return base;
	guards_write(cell, (struct debug_header){ file, line, .size = size });
	return body_of(cell.start);
}

#define ALLOCATOR(name, kind)                                            \
	FORWARD(void *, name, (size_t size, const char *file, int line), \
		allocate(__func__, kind, size, file, line))

ALLOCATOR(GC_debug_malloc, KIND_NORMAL)
ALLOCATOR(GC_debug_malloc_atomic, KIND_ATOMIC)
ALLOCATOR(GC_debug_malloc_uncollectable, KIND_UNCOLLECTABLE)
ALLOCATOR(GC_debug_malloc_atomic_uncollectable, KIND_ATOMIC_UNCOLLECTABLE)
ALIAS(GC_debug_malloc_ignore_off_page, GC_debug_malloc);
ALIAS(GC_debug_malloc_stubborn, GC_debug_malloc);
ALIAS(GC_debug_malloc_atomic_ignore_off_page, GC_debug_malloc_atomic);
FORWARD(void *, GC_debug_malloc_replacement, (size_t size), GC_debug_malloc(size, NO_FILE, 0))
FORWARD(void *, GC_debug_generic_or_special_malloc,
	(size_t size, int kind, const char *file, int line),
	allocate(__func__, kind, size, file, line))

EXPORT void *GC_debug_gcj_malloc(size_t size, void *type, const char *file, int line)
{
	if (!GC_gcj_debug_kind)
		abort_client("%s was called before GC_init_gcj_malloc", __func__);

	void **object =
		allocate(__func__, GC_gcj_debug_kind, max_size(size, sizeof(type)), file, line);

	if (object)
		*object = type;
	return object;
}

EXPORT char *GC_debug_strndup(const char *text, size_t most, const char *file, int line)
{
	size_t length = strnlen(text, most);

	return finish_string(GC_debug_malloc_atomic(length + 1, file, line), text, length);
}

EXPORT char *GC_debug_strdup(const char *text, const char *file, int line)
{
	if (text)
		return GC_debug_strndup(text, SIZE_MAX, file, line);
	if (GC_find_leak)
		GC_err_printf("strdup(NULL) behavior is undefined\n");
	return NULL;
}

static struct range cell_passed_to(const char *call, void *object)
{
	struct range cell = cell_around((uintptr_t)object);

	if (!cell.start)
		abort_client("Invalid pointer passed to %s(): %p", call, object);
	return cell;
}

/* Whether the program's pointer is where GC_debug_malloc would have put it. */
static bool follows_header(struct range cell, void *object)
{
	return object == body_of(cell.start) && range_size(cell) >= guarded_size(0);
}

/* Its memory is left to the collector, so that a dangling pointer leads to no other object. */
static struct finding retire(struct range cell, bool is_permanent)
{
	HOLD_HEAP_LOCK;
	if (!cell_bit(cells.used, cell.start))
		return (struct finding){ cell, .state = UNGUARDED };

	struct finding finding = examine(cell);

	if (finding.state == GUARDED && is_permanent) {
		guards_erase(cell);
	} else if (finding.state == GUARDED) {
		guards_mark_freed(cell);
		count_late_free(cell);
	}
	return finding;
}

static void free_guarded(struct range cell, bool is_permanent)
{
	struct finding finding = retire(cell, is_permanent);

	if (finding.state != GUARDED) {
		finding.overwritten = cell.start + offsetof(struct debug_header, size);
		report_overwrite("GC_debug_free: found previously deallocated (?) object at",
				 &finding);
		return;
	}
	if (finding.overwritten)
		report_overwrite("GC_debug_free: found smashed location at", &finding);
	if (is_permanent)
		GC_free((void *)cell.start);
}

/* gc/leak_detector.h has memalign make such objects. Nothing would notice a second free. */
static void free_plain(struct range cell, bool is_permanent)
{
	if (is_permanent || GC_find_leak)
		GC_free((void *)cell.start);
}

EXPORT void GC_debug_free(void *object)
{
	if (!object)
		return;

	KEEP_ERRNO;
	struct range cell = cell_passed_to("free", object);
	bool is_permanent = cells.kinds[cell_page_of(cell.start)->kind].is_permanent;

	if (follows_header(cell, object)) {
		free_guarded(cell, is_permanent);
		return;
	}
	GC_err_printf("%s called on pointer %p w/o debugging info\n", __func__, object);
	if ((uintptr_t)object == cell.start)
		free_plain(cell, is_permanent);
}

EXPORT void *GC_debug_realloc(void *object, size_t size, const char *file, int line)
{
	if (!object)
		return GC_debug_malloc(size, file, line);
	if (!size) {
		GC_debug_free(object);
		return NULL;
	}

	struct range cell = cell_passed_to("realloc", object);

	if (!follows_header(cell, object)) {
		GC_err_printf("%s called on pointer %p w/o debugging info\n", __func__, object);
		return GC_realloc(object, size);
	}

	size_t old_size =
		min_size(((struct debug_header *)object)[-1].size, guarded_capacity(cell));
	void *copy = allocate(__func__, cell_page_of(cell.start)->kind, size, file, line);

	if (copy) {
		memcpy(copy, object, min_size(size, old_size));
		GC_debug_free(object);
	}
	return copy;
}

FORWARD(void *, GC_debug_realloc_replacement, (void *object, size_t size),
	GC_debug_realloc(object, size, NO_FILE, 0))

/* The barrier sees every store, so only the check is left. */
EXPORT void GC_debug_end_stubborn_change(void *object)
{
	cell_at(object, __func__);
}

typedef void registrar(void *object, GC_finalization_proc function, void *data,
		       GC_finalization_proc *old_function, void **old_data);

/* A finalizer belongs to the cell, but is called with the program's pointer. It is in the heap. */
struct displaced_finalizer {
	struct finalizer_closure closure;
	size_t offset;
};

static void call_displaced(void *base, void *data)
{
	const struct displaced_finalizer *finalizer = data;

	finalizer->closure.function((char *)base + finalizer->offset, finalizer->closure.data);
}

static void register_displaced(registrar *plain, const char *call, void *object,
			       struct finalizer_closure wanted, GC_finalization_proc *old_function,
			       void **old_data)
{
	struct range cell = cell_around((uintptr_t)object);
	struct displaced_finalizer *finalizer = NULL;

	if (!cell.start || GC_find_leak) {
		plain(object, wanted.function, wanted.data, old_function, old_data);
		return;
	}
	if (!follows_header(cell, object))
		GC_err_printf("%s called with non-base-pointer %p\n", call, object);
	if (wanted.function) {
		if (!(finalizer = GC_malloc(sizeof(*finalizer))))
			return;
		*finalizer = (struct displaced_finalizer){ wanted, (uintptr_t)object - cell.start };
	}

	/* A call that fails changes neither, and no earlier finalizer can have this data. */
	struct finalizer_closure old = { .data = &old };

	plain((void *)cell.start, finalizer ? call_displaced : NULL, finalizer, &old.function,
	      &old.data);
	if (old.data == &old)
		return;
	if (old.function == call_displaced) {
		old = ((struct displaced_finalizer *)old.data)->closure;
	} else if (old.function) {
		GC_err_printf("Debuggable object at %p had a non-debug finalizer\n", object);
		old = (struct finalizer_closure){ 0 };
	}
	if (old_function)
		*old_function = old.function;
	if (old_data)
		*old_data = old.data;
}

#define REGISTRAR(name)                                                                        \
	EXPORT registrar GC_##name;                                                            \
	EXPORT void GC_debug_##name(void *object, GC_finalization_proc function, void *data,   \
				    GC_finalization_proc *old_function, void **old_data)       \
	{                                                                                      \
		register_displaced(GC_##name, __func__, object,                                \
				   (struct finalizer_closure){ function, data }, old_function, \
				   old_data);                                                  \
	}

REGISTRAR(register_finalizer)
REGISTRAR(register_finalizer_ignore_self)
REGISTRAR(register_finalizer_no_order)
REGISTRAR(register_finalizer_unreachable)
