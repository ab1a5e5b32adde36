/* SPDX-License-Identifier: MIT */
/*
 * Pointer slots of 32 bits. Included by <pagegc.h>.
 *
 * PGC_REF(type) is the type of a slot that points to `type`, and PGC_LOAD(slot) is its pointer.
 * PGC_STORE writes it. By default these are a plain pointer, a read and an assignment.
 *
 * In a file that is built with -DPGC_NARROW such a slot has 32 bits, and holds NULL or the start of
 * an object. So do the slots of the types that the file defines, and of the arrays that it gets
 * from pgc_new_pointers and pgc_new_fixed_pointers. Those objects are only 8-aligned, unless their
 * size is a multiple of 16. The macros still take plain pointers too.
 */
#include <pagegc.h> /* ahead of the guard, so that it gets this file in its proper place */
#ifndef PAGEGC_NARROW_H
#define PAGEGC_NARROW_H

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct pgc_layout;
struct pgc_loader;

/* What -DPGC_NARROW makes of the calls without "narrow" in their names. */
const pgc_type *pgc_narrow_type_define(const char *name, size_t size, const size_t *pointer_offsets,
				       size_t pointer_count);
const pgc_type *pgc_narrow_type_define_flexible(const char *name, size_t tail_offset,
						const size_t *pointer_offsets, size_t pointer_count,
						const pgc_type *element);
const pgc_type *pgc_narrow_loader_define(struct pgc_loader *loader,
					 const struct pgc_layout *layout);
void *pgc_narrow_new_pointers(size_t count);
void *pgc_narrow_new_fixed_pointers(size_t count);

/* Programs use none of these names. A narrow slot holds its address divided by PGC_NARROW_UNIT. */
enum { PGC_NARROW_UNIT = 8 };

extern uintptr_t pgc_narrow_floor; /* no object lies lower */
extern struct pgc_type_head pgc_narrow_arrays[PGC_INLINE_MAX / sizeof(uint32_t) + 1];

void pgc_narrow_start(void);
void *pgc_narrow_new_pointers_slow(size_t count);
__attribute__((noreturn, cold)) void pgc_narrow_refuse(uintptr_t address);

#ifdef PGC_INLINE
PGC_INLINE void *pgc_narrow_new_pointers(size_t count)
{
	void *object = NULL;

	if (__builtin_expect(count <= PGC_INLINE_MAX / sizeof(uint32_t), 1))
		object = pgc_bump(&pgc_narrow_arrays[count]);
	return __builtin_expect(!!object, 1) ? object : pgc_narrow_new_pointers_slow(count);
}
#endif

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#ifdef PGC_NARROW

#define pgc_type_define pgc_narrow_type_define
#define pgc_type_define_flexible pgc_narrow_type_define_flexible
#define pgc_loader_define pgc_narrow_loader_define
#define pgc_new_pointers pgc_narrow_new_pointers
#define pgc_new_fixed_pointers pgc_narrow_new_fixed_pointers

/* Ahead of the program's own constructors, which may start the heap. */
static __attribute__((constructor(101))) void pgc_announce_narrow(void)
{
	pgc_narrow_start();
}

PGC_ALWAYS_INLINE uintptr_t pgc_decode(uint32_t bits)
{
	return (uintptr_t)bits * PGC_NARROW_UNIT;
}

/* Of a value from pgc_decode the compiler knows that nothing is lost, and drops both tests. */
PGC_ALWAYS_INLINE uint32_t pgc_encode(uintptr_t address)
{
	uintptr_t lost = address & ~((uintptr_t)UINT32_MAX * PGC_NARROW_UNIT);

#ifndef __PIC__
	/* Only such a program has its static data and malloc's memory within reach. */
	if (!__builtin_constant_p(lost) &&
	    __builtin_expect(address < pgc_narrow_floor && address, 0))
		pgc_narrow_refuse(address);
#endif
	if (__builtin_expect(lost != 0, 0))
		pgc_narrow_refuse(address);
	return (uint32_t)(address / PGC_NARROW_UNIT);
}

#endif

#if defined(__cplusplus) && __cplusplus >= 201103L

#include <pagegc/ref.h>

#elif !defined(PGC_NARROW)

#define PGC_REF(type) __typeof__(type *)
#define PGC_LOAD(slot) (slot)
#define PGC_STORE(slot, value) PGC_ASSIGN(slot, value)
#define PGC_COPY(to, from, count) PGC_MOVE_WIDE(to, from, count)

#elif defined(__cplusplus)

#error "-DPGC_NARROW needs C++11"

#else

/* Each use is a type of its own, and yet two of them may name one slot: hence may_alias. */
#define PGC_REF(type)                                                                    \
	__typeof__(union __attribute__((may_alias)) {                                    \
		uint32_t pgc_bits;                                                       \
		__extension__ __typeof__(type *) pgc_pointer[0] __attribute__((packed)); \
	})

#define PGC_LOAD(slot) PGC_LOAD_AS(slot, PGC_UNIQUE(pgc_from))
#define PGC_STORE(slot, value) PGC_STORE_AS(slot, value, PGC_UNIQUE(pgc_to), PGC_UNIQUE(pgc_new))
#define PGC_COPY(to, from, count) \
	PGC_COPY_AS(to, from, count, PGC_UNIQUE(pgc_to), PGC_UNIQUE(pgc_from))

/*
 * The rest serves those three. Both arms of a choice must compile, whichever kind of slot `at`
 * points to. The variables have names of their own, since uses nest.
 */
typedef PGC_REF(void) pgc_any_ref;

#define PGC_PASTE(a, b) a##b
#define PGC_NUMBERED(name, number) PGC_PASTE(name, number)
#define PGC_UNIQUE(name) PGC_NUMBERED(name, __COUNTER__)

#define PGC_IS_LIKE(a, b)                                            \
	(__builtin_classify_type(a) == __builtin_classify_type(b) && \
	 sizeof(__typeof__(a)) == sizeof(b))
#define PGC_IF_NARROW(at, then, otherwise) \
	__builtin_choose_expr(PGC_IS_LIKE(*(at), *(pgc_any_ref *)0), then, otherwise)
#define PGC_AS_REF(at) PGC_IF_NARROW(at, at, (pgc_any_ref *)(uintptr_t)(at))
#define PGC_VALUE_TYPE(at) __typeof__(PGC_IF_NARROW(at, *PGC_AS_REF(at)->pgc_pointer, *(at)))
/* Not as a member of the union, which would alias everything. */
#define PGC_BITS(at) (*(__typeof__(PGC_AS_REF(at)->pgc_bits) *)PGC_AS_REF(at))

/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are names to declare */
#define PGC_LOAD_AS(slot, at)                                                                     \
	(__extension__({                                                                          \
		__auto_type at = &(slot);                                                         \
                                                                                                  \
		PGC_IF_NARROW(at,                                                                 \
			      (__typeof__(*PGC_AS_REF(at)->pgc_pointer))pgc_decode(PGC_BITS(at)), \
			      *at);                                                               \
	}))

#define PGC_STORE_AS(slot, value, at, pointer)                                                  \
	(__extension__({                                                                        \
		__typeof__(&(slot)) at;                                                         \
		PGC_VALUE_TYPE(at) pointer = (value);                                           \
                                                                                                \
		at = &(slot);                                                                   \
		(void)PGC_ASSIGN(                                                               \
			*PGC_IF_NARROW(at, &PGC_BITS(at), at),                                  \
			PGC_IF_NARROW(at, pgc_encode((uintptr_t)PGC_IF_NARROW(at, pointer, 0)), \
				      pointer));                                                \
		pointer;                                                                        \
	}))

/* A pointer to void, or to a struct, may lead to either kind. */
#define PGC_POINTEE(at) \
	*__builtin_choose_expr(__builtin_types_compatible_p(__typeof__(*(at)), void), "", at)
#define PGC_HOLDS(at, type) PGC_IS_LIKE(PGC_POINTEE(at), *(type *)0)

#define PGC_COPY_AS(to, from, count, a, b)                                                        \
	(__extension__({                                                                          \
		__auto_type a = (to);                                                             \
		__auto_type b = (from);                                                           \
		_Static_assert(!(PGC_HOLDS(a, void *) || PGC_HOLDS(b, void *)) ||                 \
				       !(PGC_HOLDS(a, pgc_any_ref) || PGC_HOLDS(b, pgc_any_ref)), \
			       "PGC_COPY cannot copy between plain pointers and narrow slots");   \
                                                                                                  \
		__builtin_choose_expr(PGC_HOLDS(a, void *) || PGC_HOLDS(b, void *),               \
				      PGC_MOVE_WIDE(a, b, count), PGC_MOVE_NARROW(a, b, count));  \
	}))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
#endif
