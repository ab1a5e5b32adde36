// SPDX-License-Identifier: MIT
/* gc_disclaim.h. */
#include "libgc/internal.h"
#include "thread/suspension.h"
#include "weak/cell_disclaim.h"

#include <string.h>

/* Programs add this to a pointer in the first word, to tell their objects from free ones. */
enum { FIRST_WORD_TAG = 1 };

EXPORT unsigned int GC_new_kind(void **list, GC_word descriptor, int adds_size, int clears);

static int finalized_kind;

EXPORT void GC_register_disclaim_proc(int kind, disclaim_proc proc, int protects)
{
	check_kind(kind);
	if (GC_find_leak)
		return;

	HOLD_HEAP_LOCK;
	disclaimers[kind].protects = protects;
	WRITE_ONCE(disclaimers[kind].proc, proc);
}

/* In a thread's list of freed cells, it would be found dead, and its procedure called. */
void free_disclaimable(struct range cell)
{
	HOLD_HEAP_LOCK;
	if (!cell_bit(cells.used, cell.start))
		return;
	/* Under the lock, or a mark procedure could find it cleared in part. */
	memset(heap_memory(cell.start), 0, range_size(cell));
	cell_disclaim_waive(cell);
}

static int run_closure(void *base)
{
	const struct finalizer_closure *closure = *(void **)base;

	if (closure)
		closure->function((void **)base + 1, closure->data);
	return false;
}

static void define_finalized_kind(void)
{
	int kind = (int)GC_new_kind(NULL, 0, true, true);

	GC_register_displacement(sizeof(void *));
	GC_debug_register_displacement(FIRST_WORD_TAG);
	GC_register_disclaim_proc(kind, run_closure, true);
	store_release(finalized_kind, kind);
}

EXPORT void GC_init_finalized_malloc(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	GC_init();
	suspension_defer();
	pthread_once(&once, define_finalized_kind);
	suspension_allow();
}

/* The object follows a word that points to its closure. */
EXPORT void *GC_finalized_malloc(size_t size, const struct finalizer_closure *closure)
{
	if (unlikely(!load_acquire(finalized_kind)))
		GC_init_finalized_malloc();

	const void **base =
		GC_generic_malloc(min_size(size, MAX_CELL) + sizeof(void *), finalized_kind);

	if (!base)
		return NULL;
	*base = closure;
	watch_descriptors();
	return base + 1;
}
