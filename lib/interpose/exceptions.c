// SPDX-License-Identifier: MIT
/*
 * A C++ exception is a root from its allocation until its destructor has run, whoever has it
 * meanwhile: the unwinder, a handler or an exception_ptr. The runtime may free it by an inner name,
 * so the end is seen by replacing its destructor.
 */
#include "os/cxx.h"
#include "roots/holds.h"
#include "thread/mutator.h"

typedef void destructor(void *exception);

/* Until it is thrown, a constructor that fails may free it unseen. */
WEAK_EXPORT void *__cxa_allocate_exception(size_t size)
{
	void *exception = CXX(__cxa_allocate_exception, CXX_ALLOCATE_EXCEPTION)(size);
	uintptr_t start = (uintptr_t)exception;

	if (size >= (heap.is_narrow ? sizeof(uint32_t) : sizeof(void *)) &&
	    !may_point_into_heap(start))
		hold_add(&(struct hold){ .key = start, .unowned = { start, start + size } }, NULL,
			 0);
	else
		hold_remove(start);
	return exception;
}

static void destroy(void *exception)
{
	ranges_lock();

	destructor *own = hold_find((uintptr_t)exception)->destructor;

	ranges_unlock();
	if (own)
		own(exception);
	hold_remove((uintptr_t)exception);
}

/* Returns the destructor to give to the runtime. One of its two calls may make the other. */
static destructor *adopt(void *exception, destructor *own, bool is_constructed)
{
	/* The child of a vfork has added no hold, and must not wait for the lock. */
	if (own == destroy || mutator_is_borrowed())
		return own;
	ranges_lock();

	struct hold *hold = hold_find((uintptr_t)exception);

	if (hold)
		hold->destructor = own;
	if (hold && is_constructed) {
		hold->memory = hold->unowned;
		hold->unowned = (struct range){ 0 };
	}
	ranges_unlock();
	return hold ? destroy : own;
}

WEAK_EXPORT void __cxa_throw(void *exception, void *type, destructor *own)
{
	CXX(__cxa_throw, CXX_THROW)(exception, type, adopt(exception, own, true));
}

/* What std::make_exception_ptr calls, before the constructor. */
WEAK_EXPORT void *__cxa_init_primary_exception(void *exception, void *type, destructor *own)
{
	return CXX(__cxa_init_primary_exception,
		   CXX_INIT_PRIMARY_EXCEPTION)(exception, type, adopt(exception, own, false));
}
