/* SPDX-License-Identifier: MIT */
/* Types from the names of their fields, in C and from C++11 on. Included by <pagegc.h>. */
#ifndef PAGEGC_TYPE_H
#define PAGEGC_TYPE_H
#include <pagegc.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */

/*
 * PGC_TYPE(type, field...) is the const pgc_type * of a struct whose pointers are in those fields.
 * Each use in the source defines its type when it first runs, and then gives the same one on every
 * thread. If that fails it gives NULL, as pgc_type_define does, and tries again the next time.
 */
#define PGC_TYPE(...) PGC_CALL(PGC_STRUCT_AS, __VA_ARGS__, PGC_NO_NAMES)

/*
 * PGC_FLEXIBLE_TYPE(type, tail, field...) is the same for a struct that ends in `tail`, a flexible
 * array of pointers or of bytes. Allocate it with pgc_new_flexible.
 */
#define PGC_FLEXIBLE_TYPE(...) PGC_CALL(PGC_FLEXIBLE_AS, __VA_ARGS__, PGC_NO_NAMES)

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Programs use none of these names. A field is one slot, or several in a row. */
struct pgc_field {
	size_t offset, size;
};

struct pgc_declaration {
	const char *name; /* as the source spells the type */
	size_t size; /* of a flexible type: the offset of its tail */
	size_t slot_size;
	size_t element_size; /* of the tail: 1 for bytes, slot_size for slots, 0 without a tail */
	const struct pgc_field *fields; /* up to one of size 0 */
};

/* Defines the type. The first to succeed sets *cache, and all return that. */
const pgc_type *pgc_type_declare(const pgc_type **cache, const struct pgc_declaration *declaration);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#if !defined(__cplusplus)

#define PGC_REQUIRE _Static_assert

/* An operand loses its qualifiers, and only an array changes in any other way. */
#define PGC_OPERAND(type) __typeof__((void)0, *(type *)0)
#define PGC_IS_ARRAY(type)                                         \
	(!__builtin_types_compatible_p(type, PGC_OPERAND(type)) && \
	 !__builtin_types_compatible_p(type, _Atomic(PGC_OPERAND(type))))
#define PGC_ELEMENT(type) \
	__typeof__(*__builtin_choose_expr(PGC_IS_ARRAY(type), *(type *)0, (type *)0))
#define PGC_IS_POINTER(type) \
	(!PGC_IS_ARRAY(type) && __builtin_classify_type(*(type *)0) == __builtin_classify_type(""))

#ifdef PGC_NARROW
/* Another union of that size has no such member, and does not compile. */
#define PGC_REF_SIZE(type) PGC_IF_NARROW((type *)0, sizeof(PGC_AS_REF((type *)0)->pgc_bits), 0)
#else
#define PGC_REF_SIZE(type) 0
#endif

/* Makes `name` the size of the slots that `member` consists of, or else 0. */
#define PGC_MEASURE(name, member)                     \
	typedef __typeof__(member) name##_whole;      \
	typedef PGC_ELEMENT(name##_whole) name##_row; \
	typedef PGC_ELEMENT(name##_row) name##_slot;  \
	enum { name = PGC_IS_POINTER(name##_slot) ? sizeof(void *) : PGC_REF_SIZE(name##_slot) }

#elif __cplusplus >= 201103L

#define PGC_REQUIRE static_assert

extern "C++" {
constexpr size_t pgc_slot_size(const volatile void *)
{
	return 0;
}

template <class T> constexpr size_t pgc_slot_size(T *const volatile *)
{
	return sizeof(T *);
}

template <class T> constexpr size_t pgc_slot_size(const volatile pgc::ref<T> *)
{
	return sizeof(pgc::ref<T>);
}

template <class T, size_t count> constexpr size_t pgc_slot_size(T (*)[count])
{
	return pgc_slot_size(static_cast<T *>(nullptr));
}
}

#define PGC_MEASURE(name, member) \
	enum { name = pgc_slot_size(static_cast<__typeof__(member) *>(nullptr)) }

#endif

#define PGC_MEMBER(type, field) (((type *)0)->field)

/*
 * PGC_EACH makes step(type, field, id) of each of 64 names, with an id of its own. The list is
 * padded with empty names, which alone leave PGC_EMPTY_NAME as it is when they are pasted to it.
 */
/* clang-format off */
#define PGC_NO_NAMES ,,,,,,,,,,,,,,,, ,,,,,,,,,,,,,,,, ,,,,,,,,,,,,,,,, ,,,,,,,,,,,,,,,, ,
#define PGC_EMPTY_NAME , PGC_NO_STEP
#define PGC_NO_STEP(type, field, id)
#define PGC_SECOND(first, second, ...) second
#define PGC_PICK(...) PGC_SECOND(__VA_ARGS__)

#define PGC_FOR_1(step, type, id, field, ...) \
	PGC_PICK(PGC_EMPTY_NAME##field, step, )(type, field, id)
#define PGC_FOR_4(step, type, id, a, b, c, d) \
	PGC_FOR_1(step, type, id##0, a, ) PGC_FOR_1(step, type, id##1, b, ) \
	PGC_FOR_1(step, type, id##2, c, ) PGC_FOR_1(step, type, id##3, d, )
#define PGC_FOR_16(step, type, id, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, ...) \
	PGC_FOR_4(step, type, id##0, a, b, c, d) PGC_FOR_4(step, type, id##1, e, f, g, h) \
	PGC_FOR_4(step, type, id##2, i, j, k, l) PGC_FOR_4(step, type, id##3, m, n, o, p)
#define PGC_AFTER_16(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, ...) __VA_ARGS__

#define PGC_EACH(step, type, ...) \
	PGC_FOR_16(step, type, pgc_0, __VA_ARGS__) PGC_EACH_48(step, type, PGC_AFTER_16(__VA_ARGS__))
#define PGC_EACH_48(step, type, ...) \
	PGC_FOR_16(step, type, pgc_1, __VA_ARGS__) PGC_EACH_32(step, type, PGC_AFTER_16(__VA_ARGS__))
#define PGC_EACH_32(step, type, ...) \
	PGC_FOR_16(step, type, pgc_2, __VA_ARGS__) PGC_EACH_16(step, type, PGC_AFTER_16(__VA_ARGS__))
#define PGC_EACH_16(step, type, ...) \
	PGC_FOR_16(step, type, pgc_3, __VA_ARGS__) PGC_EACH_0(type, PGC_AFTER_16(__VA_ARGS__))
#define PGC_EACH_0(type, ...) PGC_FOR_1(PGC_TOO_MANY, type, , __VA_ARGS__)

#define PGC_TOO_MANY(type, field, id) PGC_REQUIRE(0, "PGC_TYPE takes at most 64 fields");
#define PGC_CHECK_FIELD(type, field, id) \
	PGC_MEASURE(id, PGC_MEMBER(type, field)); \
	PGC_REQUIRE(id != 0 && sizeof(__typeof__(PGC_MEMBER(type, field))) != 0, \
		    "the field " #field " of " #type " is no pointer, and no array of pointers");
#define PGC_ADD_WIDTH(type, field, id) | id
#define PGC_LIST_FIELD(type, field, id) \
	{ offsetof(type, field), sizeof(__typeof__(PGC_MEMBER(type, field))) },

/* The acquire pairs with the release in pgc_type_declare, after which the type is complete. */
#define PGC_DECLARE(type, size, element_size, tail_width, ...) \
	PGC_EACH(PGC_CHECK_FIELD, type, __VA_ARGS__) \
	enum { pgc_widths = 0 | tail_width PGC_EACH(PGC_ADD_WIDTH, type, __VA_ARGS__) }; \
	PGC_REQUIRE(pgc_widths <= sizeof(void *), \
		    "the slots of " #type " must be all PGC_REF, or all plain pointers"); \
	PGC_REQUIRE(__alignof__(type) <= PGC_GRANULE, #type " needs an alignment of over 16"); \
	static const struct pgc_field pgc_fields[] = { \
		PGC_EACH(PGC_LIST_FIELD, type, __VA_ARGS__) { 0, 0 } \
	}; \
	static const struct pgc_declaration pgc_declared = { \
		#type, size, pgc_widths != 0 ? +pgc_widths : sizeof(PGC_REF(void)), element_size, \
		pgc_fields \
	}; \
	static const pgc_type *pgc_cache; \
	const pgc_type *pgc_known = __atomic_load_n(&pgc_cache, __ATOMIC_ACQUIRE); \
	__builtin_expect(!!pgc_known, 1) ? pgc_known : pgc_type_declare(&pgc_cache, &pgc_declared)
/* clang-format on */

/* The padding counts as arguments only in a further call. */
#define PGC_CALL(macro, ...) macro(__VA_ARGS__)

#define PGC_STRUCT_AS(type, ...) \
	(__extension__({ PGC_DECLARE(type, sizeof(type), 0, 0, __VA_ARGS__); }))

#define PGC_FLEXIBLE_AS(type, tail, ...)                                                         \
	(__extension__({                                                                         \
		PGC_MEASURE(pgc_tail, PGC_MEMBER(type, tail[0]));                                \
		enum { pgc_element = sizeof(__typeof__(PGC_MEMBER(type, tail[0]))) };            \
		PGC_REQUIRE(pgc_element == 1 || +pgc_element == +pgc_tail,                       \
			    "the tail " #tail " of " #type " holds neither pointers nor bytes"); \
		PGC_REQUIRE(sizeof(type) <                                                       \
				    offsetof(type, tail[0]) + pgc_element + __alignof__(type),   \
			    "the tail " #tail " of " #type " is no flexible array");             \
		PGC_DECLARE(type, offsetof(type, tail[0]), pgc_element, pgc_tail, __VA_ARGS__);  \
	}))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
