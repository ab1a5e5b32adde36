// SPDX-License-Identifier: MIT
/* pgc::make and pgc::make_finalized. */
// build: g++ -O2 -std=c++11 -Wpedantic -Wshadow
// build: clang++ -O2 -std=c++20 -Wpedantic -Wshadow -DPGC_NARROW
// on: default verify=1 moving
#include "witness.hpp"

#include <array>
#include <atomic>
#include <memory>

enum { COUNT = 256 };

static void *roots[COUNT];

static void forget_roots()
{
	for (void *&root : roots)
		*const_cast<void *volatile *>(&root) = nullptr;
}

/* What `create` returns is the only root of the object that it shows to the witness. */
template <class Create, class Inspect> static void keeps(Create create, Inspect inspect)
{
	witness objects;

	apart([&] {
		for (long i = 0; i < COUNT; i++)
			roots[i] = create(objects, i);
	});
	CHECK(objects.all_live());
	apart([&] {
		for (long i = 0; i < COUNT; i++)
			CHECK(inspect(roots[i], i));
	});
	forget_roots();
	CHECK(objects.all_die());
}

struct pair {
	long first, second;
};

struct picky {
	std::unique_ptr<int> moved;
	int &shared;

	picky(std::unique_ptr<int> owned, int &lent) : moved(std::move(owned)), shared(lent)
	{
	}

	/* pgc::make uses neither. */
	static void *operator new(size_t) = delete;
	~picky() = delete;
};

static void arguments_reach_the_constructor()
{
	int lent = 0;
	picky *object = pgc::make<picky>(std::unique_ptr<int>(new int(7)), lent);

	CHECK(*object->moved == 7 && &object->shared == &lent);
	object->moved.reset();
	CHECK(pgc::make<const pair>(1L, 2L)->second == 2 && pgc::make<pair>()->second == 0);
	CHECK(*pgc::make<double>(0.5) == 0.5 && !*pgc::make<pair *>());
	CHECK(pgc::make<traced_vector<int>>(3, 9)->size() == 3);
}

struct left_base {
	long left = 1;

	virtual ~left_base() = default;
};

struct shared_base {
	long shared = 2;
};

struct right_base : virtual shared_base {
	virtual long number() const = 0;
};

struct both : left_base, right_base {
	pair *numbers;

	explicit both(pair *given) : numbers(given)
	{
	}

	long number() const override
	{
		return numbers->first + left + shared;
	}
};

static void later_bases_keep_the_whole()
{
	keeps(
		[](witness &objects, long i) {
			both *whole = pgc::make<both>(objects.watch(pgc::make<pair>(i, i)));

			return pgc::make<pgc::ref<right_base>>(objects.watch(whole));
		},
		[](void *root, long i) {
			return (*static_cast<pgc::ref<right_base> *>(root))->number() == i + 3;
		});
}

/* Some of these sizes fill a cell, or a page. */
template <class T, size_t LENGTH> static void the_end_keeps_an_array()
{
	keeps(
		[](witness &objects, long i) {
			T *first = objects.watch(pgc::make<std::array<T, LENGTH>>())->data();

			first[0] = static_cast<T>(i);
			return pgc::make<T *>(first + LENGTH);
		},
		[](void *root, long i) {
			return *(*static_cast<T **>(root) - LENGTH) == static_cast<T>(i);
		});
}

namespace pgc
{
template <size_t LENGTH> struct is_pointer_free<std::array<char, LENGTH>> : std::true_type {
};
} // namespace pgc

static void integers_keep_objects_unless_told_otherwise()
{
	using word = std::array<char, sizeof(void *)>;
	witness hidden;

	keeps(
		[](witness &objects, long i) {
			return pgc::make<uintptr_t>(
				reinterpret_cast<uintptr_t>(objects.watch(pgc::make<long>(i))));
		},
		[](void *root, long i) {
			return *reinterpret_cast<long *>(*static_cast<uintptr_t *>(root)) == i;
		});
	apart([&] {
		for (void *&root : roots) {
			void *object = hidden.watch(pgc::make<pair>());

			root = memcpy(pgc::make<word>(), &object, sizeof(object));
		}
	});
	CHECK(hidden.all_die());
	forget_roots();
}

static std::atomic<long> destroyed, wrong;

/* It notices if it has moved, or if its part has died before it. */
template <size_t ALIGNMENT> struct alignas(ALIGNMENT) counted : left_base {
	const counted *self = this;
	pair *part = pgc::make<pair>(5L, 6L);

	explicit counted(bool fails = false)
	{
		if (fails)
			throw std::logic_error("no such object");
	}

	~counted() override
	{
		wrong += !is_whole();
		self = nullptr;
		destroyed++;
	}

	bool is_whole() const
	{
		uintptr_t address = reinterpret_cast<uintptr_t>(this);

		/* Or the compiler would take the alignment for granted. */
		__asm__("" : "+r"(address));
		return self == this && address % ALIGNMENT == 0 && part->second == 6;
	}
};

template <size_t ALIGNMENT> static void destructors_run_once_for_dead_objects()
{
	using object = counted<ALIGNMENT>;

	destroyed = 0;
	apart([] {
		for (void *&root : roots) {
			root = pgc::make_finalized<object>();
			CHECK(pgc::make<object>()->is_whole());
			CHECK(throws<std::logic_error>("no such",
						       [] { pgc::make_finalized<object>(true); }));
		}
	});
	collect_all();
	apart([] {
		for (void *root : roots)
			CHECK(static_cast<object *>(root)->is_whole());
	});
	CHECK(destroyed == 0);
	forget_roots();
	collect_all();
	collect_all();
	CHECK(destroyed >= COUNT - COUNT / 32 && destroyed <= COUNT && !wrong);
}

struct collects_and_throws {
	pair *part;

	explicit collects_and_throws(witness &parts) : part(parts.watch(pgc::make<pair>(1L, 2L)))
	{
		pgc_collect_young();
		CHECK(part->second == 2);
		throw 1;
	}
};

static void a_constructor_that_throws_leaves_only_garbage()
{
	witness parts;
	int caught = 0;

	apart([&] {
		for (int i = 0; i < 64; i++)
			try {
				pgc::make<collects_and_throws>(parts);
			} catch (int one) {
				caught += one;
			}
	});
	CHECK(caught == 64 && parts.all_die());
}

int main()
{
	start();
	/* Before the first untyped object, such an array fills its cell. */
	char *volatile end = pgc::make<std::array<char, 32>>()->data() + 32;

	arguments_reach_the_constructor();
	later_bases_keep_the_whole();
	the_end_keeps_an_array<char, 32>();
	the_end_keeps_an_array<char, 40>();
	the_end_keeps_an_array<long, 2>();
	the_end_keeps_an_array<long, 4096>();
	integers_keep_objects_unless_told_otherwise();
	a_constructor_that_throws_leaves_only_garbage();
	destructors_run_once_for_dead_objects<16>();
	destructors_run_once_for_dead_objects<64>();
	destructors_run_once_for_dead_objects<4096>();
	CHECK(pgc_weak_new(end - 32, nullptr, nullptr));
	return report(wrong);
}
