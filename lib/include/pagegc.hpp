/* SPDX-License-Identifier: MIT */
/*
 * pagegc for C++11 and later: collected objects, and allocators for the standard containers.
 *
 * Nothing that is made here ever moves, and any aligned word in it that points into an object, or
 * just past it, keeps that alive and in place. So all of it is safe on every collector, though fast
 * only on the default. It refuses a barrier that sees only PGC_STORE, such as barrier=software.
 *
 * The first allocation calls pgc_init(NULL), unless the heap has been started. A failure throws
 * std::bad_alloc for want of memory, and else pgc::error. Without exceptions it aborts.
 */
#ifndef PAGEGC_HPP
#define PAGEGC_HPP

#if !defined(__cplusplus) || __cplusplus < 201103L
#error "<pagegc.hpp> needs C++11; <pagegc.h> is for C"
#endif

#include <pagegc.h>
#include <pagegc/references.h>
#include <pagegc/runtime.h>
#include <pagegc/storage.hpp>

#include <functional>
#include <memory>
#include <utility>

namespace pgc
{
namespace storage
{
template <class T, class... Arguments>
T *construct(std::true_type /* has a constructor */, void *place, Arguments &&...arguments)
{
	return ::new (place) T(std::forward<Arguments>(arguments)...);
}

template <class T, class... Arguments>
T *construct(std::false_type /* is an aggregate */, void *place, Arguments &&...arguments)
{
	return ::new (place) T{ std::forward<Arguments>(arguments)... };
}

/* std::is_constructible would also ask for a public destructor. */
template <class T, class... Arguments>
auto has_constructor(int)
	-> decltype(void(::new (static_cast<void *>(nullptr)) T(std::declval<Arguments>()...)),
		    std::true_type());
template <class T, class... Arguments> std::false_type has_constructor(long);

template <class T, class... Arguments> T *construct_in(void *block, Arguments &&...arguments)
{
	static_assert(!std::is_array<T>::value,
		      "for an array, make a std::array, or use std::vector with pgc::allocator");

	return storage::construct<T>(decltype(has_constructor<T, Arguments...>(0))(),
				     first_in<T>(block), std::forward<Arguments>(arguments)...);
}

struct destroy_only {
	template <class T> void operator()(T *object) const noexcept
	{
		object->~T();
	}
};

template <class T> void finalize(void *block, void * /* data */) noexcept
{
	destroy_only()(static_cast<T *>(first_in<T>(block)));
}

/* What both allocators have. They have no state, so any two of a kind are equal. */
template <class T> struct allocator_base {
	typedef T value_type;
	typedef std::true_type is_always_equal;
	typedef std::true_type propagate_on_container_move_assignment;

	/* Or an element that a vector has dropped would keep its objects from the spare room. */
	template <class Element> void destroy(Element *element) const noexcept
	{
		element->~Element();
		storage::wipe(element);
	}
};
} // namespace storage

/*
 * A new T, from a constructor or else from braces. It is freed when nothing points into it, and its
 * destructor does not run.
 */
template <class T, class... Arguments> T *make(Arguments &&...arguments)
{
	return storage::construct_in<T>(storage::new_block<T>("pgc::make", 1),
					std::forward<Arguments>(arguments)...);
}

/*
 * The same, but T's destructor runs as a finalizer: once, on another thread, in no order with those
 * of other dead objects, and not at exit. It does not run if the constructor throws.
 */
template <class T, class... Arguments> T *make_finalized(Arguments &&...arguments)
{
	void *block = storage::new_block<T>("pgc::make_finalized", 1);
	std::unique_ptr<T, storage::destroy_only> object(
		storage::construct_in<T>(block, std::forward<Arguments>(arguments)...));

	if (!std::is_trivially_destructible<T>::value &&
	    !pgc_finalizer_new(block, storage::finalize<T>, nullptr))
		storage::fail("pgc::make_finalized");
	return object.release();
}

/*
 * For a container that lies where the collector looks: on a stack, in static data, in an object of
 * pgc::make, or in another container of these allocators. Its elements keep objects alive for as
 * long as it is itself reachable, and it need not be destroyed.
 */
template <class T> struct allocator : storage::allocator_base<T> {
	allocator() = default;

	template <class Other> constexpr allocator(const allocator<Other> & /* other */) noexcept
	{
	}

	T *allocate(size_t count) const
	{
		return static_cast<T *>(
			storage::first_in<T>(storage::new_block<T>("pgc::allocator", count)));
	}

	void deallocate(T *first, size_t count) const noexcept
	{
		storage::give_back(first, count);
	}
};

/*
 * For a container that lies anywhere else, as in malloc memory. Its elements are roots until it
 * gives their memory back, so it must be destroyed.
 */
template <class T> struct root_allocator : storage::allocator_base<T> {
	root_allocator() = default;

	template <class Other>
	constexpr root_allocator(const root_allocator<Other> & /* other */) noexcept
	{
	}

	/* A handle keeps the block, and is noted behind the elements. */
	T *allocate(size_t count) const
	{
		void *block = storage::new_block<T>("pgc::root_allocator", count, sizeof(void *));
		T *first = static_cast<T *>(storage::first_in<T>(block));
		void *handle = pgc_handle_new(block);

		if (!handle)
			storage::fail("pgc::root_allocator");
		std::memcpy(storage::bytes_of(first + count), &handle, sizeof(handle));
		return first;
	}

	void deallocate(T *first, size_t count) const noexcept
	{
		void *handle;

		std::memcpy(&handle, storage::bytes_of(first + count), sizeof(handle));
		/* In this order, since only the handle keeps the block for a detached thread. */
		storage::give_back(first, count);
		pgc_handle_free(static_cast<pgc_handle *>(handle));
	}
};

template <class A, class B>
constexpr bool operator==(const allocator<A> &, const allocator<B> &) noexcept
{
	return true;
}

template <class A, class B>
constexpr bool operator!=(const allocator<A> &, const allocator<B> &) noexcept
{
	return false;
}

template <class A, class B>
constexpr bool operator==(const root_allocator<A> &, const root_allocator<B> &) noexcept
{
	return true;
}

template <class A, class B>
constexpr bool operator!=(const root_allocator<A> &, const root_allocator<B> &) noexcept
{
	return false;
}
} // namespace pgc

namespace std
{
/* By address, like a pointer. An object does not move while such a container holds it. */
template <class T> struct hash<pgc::ref<T>> {
	size_t operator()(const pgc::ref<T> &slot) const noexcept
	{
		return hash<T *>()(slot.get());
	}
};
} // namespace std

#endif
