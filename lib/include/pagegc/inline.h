/* SPDX-License-Identifier: MIT */
/* The fast path of allocation. Included by <pagegc.h>; programs use none of these names. */
#ifndef PAGEGC_INLINE_H
#define PAGEGC_INLINE_H

/* A thread's zeroed memory. All zero, it is empty. */
struct pgc_cursor {
	uintptr_t top, end;
};

struct pgc_buffer {
	uintptr_t top, end; /* the only cursor of a collector that moves objects */
	/* Set from reading a cursor until the object is finished: the thread cannot stop then. */
	unsigned char busy;
	/* Never NULL: while the thread must take the slow path, these cursors stay empty. */
	char *cursors;
};

extern __thread struct pgc_buffer pgc_thread_buffer __attribute__((tls_model("initial-exec")));

/* The start of every type: how the running collector makes one. All zero, it fits no cursor. */
struct pgc_type_head {
	uint64_t first_word; /* of the cell: a header, or 0 */
	size_t cell_size;
	uint32_t cursor; /* in bytes from the thread's first */
	uint32_t offset; /* of the object in its cell */
};

enum { PGC_GRANULE = 16, PGC_INLINE_MAX = 1008 };
enum { PGC_BYTES, PGC_POINTERS, PGC_UNTYPED, PGC_PLAIN_KINDS };

/* For objects without a type. A whole number of words has an entry, and the sizes between one. */
extern struct pgc_type_head pgc_plain_types[PGC_PLAIN_KINDS][PGC_INLINE_MAX / 4 + 1];

void *pgc_new_slow(const pgc_type *type);
void *pgc_new_pointers_slow(size_t count);
void *pgc_new_bytes_slow(size_t size);
void *pgc_new_untyped_slow(size_t size);
/* For the allocators of C++: the object that this points into may be used for another at once. */
void pgc_recycle(void *inside);

#define PGC_ALWAYS_INLINE extern inline __attribute__((gnu_inline, always_inline))

/*
 * Returns the new object, or NULL if the cursor has no room for it. gcc's check for a null pointer
 * misfires on a thread-local once a static link has rewritten the instruction that finds it.
 */
PGC_ALWAYS_INLINE __attribute__((no_sanitize("null", "alignment"))) void *
pgc_bump_cursor(uint32_t place, const struct pgc_type_head *head)
{
	struct pgc_buffer *buffer = &pgc_thread_buffer;
	volatile struct pgc_buffer *shared = buffer;
	volatile struct pgc_cursor *cursor = (struct pgc_cursor *)(shared->cursors + place);
	uintptr_t cell, next;

	/*
	 * The stop signal runs on this thread, so volatile is all the ordering needed. The empty
	 * asm makes the object's address a value that the compiler must keep, and cannot derive
	 * again.
	 */
	shared->busy = 1;
	cell = cursor->top;
	next = cell + head->cell_size;
	if (__builtin_expect(next - 1 >= cursor->end, 0)) {
		shared->busy = 0;
		return NULL;
	}
	cursor->top = next;
	*(volatile uint64_t *)cell = head->first_word;
	cell += head->offset;
	__asm__ volatile("" : "+r"(cell));
	shared->busy = 0;
	if (!cell)
		__builtin_unreachable();
	return (void *)cell;
}

PGC_ALWAYS_INLINE void *pgc_bump(const struct pgc_type_head *head)
{
	return pgc_bump_cursor(__atomic_load_n(&head->cursor, __ATOMIC_RELAXED), head);
}

/* `size` is PGC_INLINE_MAX at most. */
PGC_ALWAYS_INLINE struct pgc_type_head *pgc_plain_type(int kind, size_t size)
{
	return &pgc_plain_types[kind][size / 8 + (size + 7) / 8];
}

/*
 * The library compiles these once more, for callers that take an address, are not C, or are not
 * optimised. In the last, each variable above would stay in the frame and keep garbage alive.
 */
#if !defined(PGC_INLINE) && defined(__OPTIMIZE__)
#define PGC_INLINE PGC_ALWAYS_INLINE
#endif

#ifdef PGC_INLINE
PGC_INLINE void *pgc_new(const pgc_type *type)
{
	const struct pgc_type_head *head = (const struct pgc_type_head *)type;
	void *object = __builtin_expect(!type, 0) ? NULL : pgc_bump(head);

	return __builtin_expect(!!object, 1) ? object : pgc_new_slow(type);
}

PGC_INLINE void *pgc_new_pointers(size_t count)
{
	void *object = NULL;

	if (__builtin_expect(count <= PGC_INLINE_MAX / sizeof(void *), 1))
		object = pgc_bump(pgc_plain_type(PGC_POINTERS, count * sizeof(void *)));
	return __builtin_expect(!!object, 1) ? object : pgc_new_pointers_slow(count);
}

PGC_INLINE void *pgc_new_bytes(size_t size)
{
	void *object = NULL;

	if (__builtin_expect(size <= PGC_INLINE_MAX, 1))
		object = pgc_bump(pgc_plain_type(PGC_BYTES, size));
	return __builtin_expect(!!object, 1) ? object : pgc_new_bytes_slow(size);
}

PGC_INLINE void *pgc_new_untyped(size_t size)
{
	void *object = NULL;

	if (__builtin_expect(size <= PGC_INLINE_MAX, 1))
		object = pgc_bump(pgc_plain_type(PGC_UNTYPED, size));
	return __builtin_expect(!!object, 1) ? object : pgc_new_untyped_slow(size);
}
#endif

#endif
