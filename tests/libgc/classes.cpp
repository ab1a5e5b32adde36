// SPDX-License-Identifier: MIT
/*
 * classes LIBRARY: gc_cpp.h and gc_allocator.h. It is built with libgccpp, which replaces the
 * global new, and with libgctba, which only throws bad_alloc.
 */
#include "libgc/check.h"

#define GC_THREADS
#include <gc/gc_allocator.h>
#include <gc/gc_cpp.h>

#include <new>
#include <vector>

namespace
{
constexpr int count = 1000, most = count * 3 / 4;
int destroyed, cleaned;

struct number : virtual gc {
	explicit number(int initial) : value(initial)
	{
	}
	int value;
};

struct resource : number, gc_cleanup {
	resource() : number(7)
	{
	}
	~resource() override
	{
		destroyed += value == 7;
	}
};

/* It allocates before main, and so before GC_INIT. */
number *const early = new number(-1);

void collect_and_overwrite()
{
	scrub_stack();
	GC_gcollect();
	for (int i = 0; i < 4 * count; i++)
		CHECK(new number(0));
}

template <class Numbers> void fill_and_check(Numbers &numbers)
{
	for (int i = 0; i < count; i++)
		numbers.push_back(new number(i));
	collect_and_overwrite();
	for (int i = 0; i < count; i++)
		CHECK(numbers[i]->value == i);
}

void check_containers()
{
	std::vector<number *, gc_allocator<number *>> collected;
	std::vector<number *, gc_allocator_ignore_off_page<number *>> large;
	std::vector<number *, traceable_allocator<number *>> traced;
	std::vector<number *> plain;

	fill_and_check(collected);
	fill_and_check(large);
	fill_and_check(traced);
#ifdef REPLACES_NEW
	fill_and_check(plain);
	CHECK(GC_base(plain.data()));
#else
	plain.resize(count);
	CHECK(!GC_base(plain.data()));
#endif
}

void count_cleanup(void *object, void *data)
{
	cleaned += *static_cast<int *>(object) == 5 && data == &cleaned;
}

void check_destructors()
{
	for (int i = 0; i < count; i++) {
		delete new resource;
		CHECK(new resource);
		CHECK(new (UseGC, count_cleanup, &cleaned) int(5));
	}
	collect_and_overwrite();
	CHECK(destroyed >= count + most && destroyed <= 2 * count && cleaned >= most);
}

void *throw_bad_alloc(size_t)
{
	throw std::bad_alloc();
}

template <class Action> void expect_bad_alloc(Action action)
{
	bool is_caught = false;

	try {
		action();
	} catch (const std::bad_alloc &) {
		is_caught = true;
	}
	CHECK(is_caught);
	collect_and_overwrite();
}

void check_exceptions()
{
	constexpr size_t too_much = size_t(1) << 50;

	GC_set_warn_proc(GC_ignore_warn_proc);
	expect_bad_alloc([] { GC_reachable_here(new (PointerFreeGC) char[too_much]); });
	expect_bad_alloc([] { GC_reachable_here(operator new(too_much)); });
	/* Nix throws through the collector's frames. */
	GC_set_oom_fn(throw_bad_alloc);
	expect_bad_alloc([] { GC_reachable_here(GC_malloc(too_much)); });
}
} // namespace

int main(int argc, char **argv)
{
	CHECK(argc == 2 && !strcmp(loaded_library(), argv[1]));
	GC_INIT();
	check_containers();
	check_destructors();
	check_exceptions();
	CHECK(early->value == -1);
}
