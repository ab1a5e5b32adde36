/* SPDX-License-Identifier: MIT */
/*
 * Slots in C++11 and later. Included by <pagegc.h>.
 *
 * A pgc::ref<T> is a slot that reads like a T *, and is laid out like C's PGC_REF(T). Assigning to
 * one is PGC_STORE. Like a pointer, it starts without a value unless it is given one.
 */
#if !defined(PAGEGC_REF_H) && defined(PAGEGC_NARROW_H) && defined(__cplusplus)
#define PAGEGC_REF_H

/* Files that differ in these must not share a function that takes a ref. */
#if defined(PGC_NARROW) && defined(PGC_MARK)
#define PGC_VARIANT narrow_with_cards
#elif defined(PGC_NARROW)
#define PGC_VARIANT narrow
#elif defined(PGC_MARK)
#define PGC_VARIANT wide_with_cards
#else
#define PGC_VARIANT wide
#endif

#define PGC_SMALL inline __attribute__((always_inline))

extern "C++" {
namespace pgc
{
inline namespace PGC_VARIANT
{
template <class T> class ref
{
	template <class U>
	using if_converts = decltype(*static_cast<T **>(nullptr) = static_cast<U *>(nullptr));

#ifdef PGC_NARROW
	/*
	 * C's has such a member, which decides whether a struct is passed in registers. With only
	 * the [0], g++ would take it for a flexible array.
	 */
	__extension__ void *as_in_c[1][0] __attribute__((packed));
	uint32_t bits;

	static PGC_SMALL uint32_t encode(T *pointer) noexcept
	{
		return pgc_encode(reinterpret_cast<uintptr_t>(pointer));
	}

	static PGC_SMALL T *decode(uint32_t value) noexcept
	{
		return reinterpret_cast<T *>(pgc_decode(value));
	}
#else
	T *bits;

	static PGC_SMALL T *encode(T *pointer) noexcept
	{
		return pointer;
	}

	static PGC_SMALL T *decode(T *value) noexcept
	{
		return value;
	}
#endif

      public:
	ref() = default;

	PGC_SMALL ref(T *pointer) noexcept
	{
		*this = pointer;
	}

	template <class U, class = if_converts<U>>
	PGC_SMALL ref(const ref<U> &other) noexcept : ref(other.get())
	{
	}

#ifdef PGC_MARK
	PGC_SMALL ref(const ref &other) noexcept : ref(other.get())
	{
	}

	PGC_SMALL ref &operator=(const ref &other) noexcept
	{
		return *this = other.get();
	}
#endif

	PGC_SMALL ref &operator=(T *pointer) noexcept
	{
		(void)PGC_ASSIGN(bits, encode(pointer));
		return *this;
	}

	template <class U, class = if_converts<U>>
	PGC_SMALL ref &operator=(const ref<U> &other) noexcept
	{
		return *this = other.get();
	}

	PGC_SMALL T *get() const noexcept
	{
		return decode(bits);
	}

	/* This brings *, [], !, comparisons and arithmetic with it. */
	PGC_SMALL operator T *() const noexcept
	{
		return get();
	}

	PGC_SMALL T *operator->() const noexcept
	{
		return get();
	}
};

namespace detail
{
template <class Slot> struct value_of {
	typedef Slot type;
};

template <class Slot> struct value_of<volatile Slot> : value_of<Slot> {
};

template <class T> struct value_of<ref<T>> {
	typedef T *type;
};

template <class Slot>
PGC_SMALL typename value_of<Slot>::type store(Slot &slot,
					      typename value_of<Slot>::type value) noexcept
{
	(void)PGC_ASSIGN(slot, value);
	return value;
}

template <class T> PGC_SMALL T *store(ref<T> &slot, typename value_of<ref<T>>::type value) noexcept
{
	slot = value;
	return value;
}

enum { MAY_BE_EITHER, PLAIN, REFS };

template <class Pointee> struct holds {
	static const int kind = MAY_BE_EITHER;
};

template <class T> struct holds<T *> {
	static const int kind = PLAIN;
};

template <class T> struct holds<ref<T>> {
	static const int kind = REFS;
};

template <class To, class From> PGC_SMALL void copy(To *to, const From *from, size_t count) noexcept
{
	const int kinds = holds<To>::kind | holds<From>::kind;

	static_assert(kinds != (PLAIN | REFS),
		      "PGC_COPY cannot copy between plain pointers and narrow slots");
	if (kinds == PLAIN)
		PGC_MOVE_WIDE(static_cast<void *>(to), from, count);
	else
		PGC_MOVE_NARROW(static_cast<void *>(to), from, count);
}
} // namespace detail
} // namespace PGC_VARIANT
} // namespace pgc
}

#undef PGC_SMALL
#undef PGC_VARIANT

#ifdef PGC_NARROW
#define PGC_REF(...) ::pgc::ref<__VA_ARGS__>
#define PGC_COPY(to, from, count) ::pgc::detail::copy(to, from, count)
#else
#define PGC_REF(...) __typeof__(__VA_ARGS__ *)
#define PGC_COPY(to, from, count) PGC_MOVE_WIDE(static_cast<void *>(to), from, count)
#endif

#define PGC_LOAD(slot) (+(slot))
#if defined(PGC_NARROW) || defined(PGC_MARK)
#define PGC_STORE(slot, value) ::pgc::detail::store(slot, value)
#else
#define PGC_STORE(slot, value) PGC_ASSIGN(slot, value)
#endif

#endif
