/* SPDX-License-Identifier: MIT */
/*
 * The memory of C++ objects. Included by <pagegc.hpp>; programs use no name in pgc::storage.
 *
 * A block is an object of the heap that never moves: an untyped one, or else fixed bytes.
 */
#ifndef PAGEGC_STORAGE_HPP
#define PAGEGC_STORAGE_HPP
#include <pagegc.h>
#include <pagegc/barrier.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <stdexcept>
#include <type_traits>

namespace pgc
{
/* Any failure but a want of memory. */
struct error : std::runtime_error {
	using std::runtime_error::runtime_error;
};

/*
 * Memory for such a type is not searched for pointers. Specialize it for your own. An integer of 64
 * bits may hold an address, and unsigned char may be storage for anything, so those are searched.
 */
template <class T>
struct is_pointer_free
    : std::integral_constant<bool,
			     std::is_floating_point<T>::value ||
				     (std::is_integral<T>::value && sizeof(T) < sizeof(void *) &&
				      !std::is_same<T, unsigned char>::value)> {
};

namespace storage
{
enum { MESSAGE_SIZE = 320 };

/* It needs no memory for its message. */
struct out_of_memory : std::bad_alloc {
	char message[MESSAGE_SIZE];

	const char *what() const noexcept override
	{
		return message;
	}
};

[[noreturn]] __attribute__((cold, noinline)) inline void fail(const char *call, int code,
							      const char *reason)
{
	out_of_memory failure;

	std::snprintf(failure.message, sizeof(failure.message), "%s: %s", call, reason);
#ifdef __cpp_exceptions
	if (code == ENOMEM)
		throw out_of_memory(failure);
	throw error(failure.message);
#else
	(void)code;
	std::fprintf(stderr, "pagegc: %s\n", failure.message);
	std::abort();
#endif
}

/* After a call of the library has failed. */
[[noreturn]] __attribute__((cold, noinline)) inline void fail(const char *call)
{
	const int code = errno;

	fail(call, code, pgc_error());
}

__attribute__((cold, noinline)) inline void start_and_check(const char *call)
{
	const int saved_errno = errno;

	if (!pgc_heap_barrier() && pgc_init(nullptr) != 0 && errno != EALREADY)
		fail(call);
	errno = saved_errno;
	if (pgc_barrier_capabilities(pgc_heap_barrier()) & PGC_BARRIER_PLAIN_STORES)
		return;

	char reason[MESSAGE_SIZE];

	std::snprintf(reason, sizeof(reason),
		      "the barrier %.80s sees only PGC_STORE, and would miss the stores of "
		      "constructors and containers: choose another, such as barrier=auto",
		      pgc_barrier_name(pgc_heap_barrier()));
	fail(call, ENOTSUP, reason);
}

inline void require_heap(const char *call)
{
	/* Acquire and release: a thread that skips the check must see the started heap. */
	static std::atomic<bool> is_checked(false);

	if (__builtin_expect(is_checked.load(std::memory_order_acquire), 1))
		return;
	start_and_check(call);
	is_checked.store(true, std::memory_order_release);
}

template <class T> constexpr size_t size_of()
{
	return sizeof(T); /* NOLINT(bugprone-sizeof-expression): T may well be a pointer */
}

template <class T> constexpr bool holds_pointers()
{
	return !is_pointer_free<typename std::remove_cv<T>::type>::value;
}

/* What a block needs beyond its elements, so that they can be aligned. */
template <class T> constexpr size_t padding_for()
{
	return alignof(T) > PGC_GRANULE ? alignof(T) - PGC_GRANULE : 0;
}

/* Room for `count` of T from first_in<T> on, and then for `extra` bytes. */
template <class T> inline void *new_block(const char *call, size_t count, size_t extra = 0)
{
	extra += padding_for<T>();
	if (__builtin_expect(count > (PTRDIFF_MAX - extra) / size_of<T>(), 0))
		fail(call, ENOMEM, "the elements would not fit in the address space");
	require_heap(call);

	const size_t size = count * size_of<T>() + extra;
	void *block = holds_pointers<T>() ? pgc_new_untyped(size) : pgc_new_fixed_bytes(size);

	if (__builtin_expect(!block, 0))
		fail(call);
	return block;
}

template <class T> inline void *first_in(void *block) noexcept
{
	const uintptr_t gap = -reinterpret_cast<uintptr_t>(block) & (alignof(T) - 1);

	return static_cast<char *>(block) + (padding_for<T>() ? gap : 0);
}

inline void *bytes_of(const volatile void *object) noexcept
{
	return const_cast<void *>(object);
}

template <class T> inline void wipe(T *dead) noexcept
{
	if (holds_pointers<T>())
		std::memset(bytes_of(dead), 0, size_of<T>());
}

/*
 * The block may be left to the collector. The links of a node would then keep its neighbours, and
 * in a queue all that ever followed it. `first` may lie just past a block that has no elements.
 */
template <class T> inline void give_back(T *first, size_t count) noexcept
{
	if (count == 1)
		storage::wipe(first);
	if (count)
		pgc_recycle(bytes_of(first));
}
} // namespace storage
} // namespace pgc

#endif
