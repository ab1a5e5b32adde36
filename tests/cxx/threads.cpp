// SPDX-License-Identifier: MIT
/*
 * Threads start the heap together, and then trade containers, so that one frees what another has
 * allocated. Each compares its containers with copies in malloc memory, while collections of every
 * kind run and finalizers destroy more containers.
 */
// build: g++ -O2 -std=c++17 -Wl,--wrap=pgc_handle_free
// on: default moving sample=4k
// on: concurrent-young=always,young-size=1m,marking-trigger=1
// on: concurrent-young=always,young-size=2m,verify=1
#include "witness.hpp"

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <string>

enum { THREADS = 3, PLACES = 64, KEYS = 64, STEPS = 30000 };

using text = std::basic_string<char, std::char_traits<char>, pgc::allocator<char>>;

static std::atomic<long> wrong, destroyed;

static long *new_movable(long number)
{
	return new (pgc_new_bytes(sizeof(long))) long(number);
}

struct value {
	text name;
	traced_vector<long *> numbers;

	explicit value(long seed) : name(seed % 70, 'a' + seed % 26)
	{
		for (long i = 0; i < seed % 9; i++)
			numbers.push_back(i % 2 ? pgc::make<long>(seed + i) :
						  new_movable(seed + i));
	}

	bool matches(long seed) const
	{
		for (long i = 0; i < seed % 9; i++)
			if (*numbers.at(i) != seed + i)
				return false;
		return name == text(seed % 70, 'a' + seed % 26);
	}
};

struct finalized_value : value {
	long seed;

	explicit finalized_value(long given) : value(given), seed(given)
	{
	}

	~finalized_value()
	{
		wrong += !matches(seed);
		destroyed++;
	}
};

struct table {
	std::mutex lock;
	std::map<int, value *, std::less<>, pgc::root_allocator<std::pair<const int, value *>>>
		values;
	std::map<int, long> seeds;
};

static void change(table &place, int key, long seed)
{
	const std::lock_guard<std::mutex> guard(place.lock);
	const auto found = place.values.find(key);

	wrong += (found != place.values.end()) != place.seeds.count(key);
	if (found == place.values.end()) {
		place.values[key] = seed % 4 ? pgc::make<value>(seed) :
					       pgc::make_finalized<finalized_value>(seed);
		place.seeds[key] = seed;
		return;
	}
	wrong += !found->second->matches(place.seeds[key]);
	/* The copy's memory is new, and the original's is given back. */
	*found->second = value(*found->second);
	if (seed % 2) {
		place.values.erase(found);
		place.seeds.erase(key);
	}
}

static void work(table *tables, unsigned int seed)
{
	std::minstd_rand random(seed);

	for (int step = 1; step <= STEPS; step++) {
		table &place = tables[random() % PLACES];
		const int key = random() % KEYS;

		change(place, key, random());
		CHECK(pgc_new_pointers(100));
		if (step % 10000 == 0)
			pgc_collect_concurrently();
		else if (step % 2000 == 0)
			pgc_collect_young();
		else if (step % 777 == 0)
			CHECK(pgc_thread_detach() == 0 && pgc_thread_attach() == 0);
	}
}

/*
 * Arrays that hold the only pointers to numbers are given back and used again, whether a marking
 * has reached them or not.
 */
static void reuse_beside_markings()
{
	traced_vector<traced_vector<long *>> lists(5000);
	std::minstd_rand random(1);

	for (int step = 0; step < STEPS; step++) {
		const long place = random() % lists.size(), other = random() % lists.size();
		traced_vector<long *> moved(lists[other]);

		for (const long *number : moved)
			wrong += *number != other;
		moved.push_back(pgc::make<long>(other));
		lists[other].swap(moved);
		if (step % 4 == 0)
			traced_vector<long *>().swap(lists[place]);
		CHECK(pgc_new_pointers(100));
	}
}

/* A thread has free handles of its own, which must serve others when it has gone. */
static void threads_leave_no_handles_behind()
{
	std::set<pgc_handle *> seen;

	for (int i = 0; i < 200; i++)
		apart([&] { pgc_handle_free(*seen.insert(pgc_handle_new(nullptr)).first); });
	CHECK(seen.size() < 100);
}

static thread_local void (*after_a_handle_is_freed)();

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
extern "C" void __real_pgc_handle_free(pgc_handle *handle);

extern "C" void __wrap_pgc_handle_free(pgc_handle *handle)
{
	__real_pgc_handle_free(handle);
	if (after_a_handle_is_freed)
		after_a_handle_is_freed();
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Its stack is no root, so the block may serve another object as soon as its handle has gone. */
static void a_detached_thread_gives_back_roots()
{
	using pair = std::array<long, 2>;
	static std::array<pair *, 30000> successors;

	apart([] {
		pgc::root_allocator<long> allocator;
		std::vector<long *> blocks(2);

		for (long *&block : blocks)
			block = allocator.allocate(1);
		CHECK(pgc_thread_detach() == 0);
		after_a_handle_is_freed = [] {
			collect_all();
			apart([] {
				for (pair *&successor : successors)
					successor = pgc::make<pair>(pair{ 1, 1 });
			});
		};
		for (long *block : blocks) {
			allocator.deallocate(block, 1);
			for (const pair *successor : successors)
				wrong += *successor != pair{ 1, 1 };
		}
	});
}

int main()
{
	const std::unique_ptr<table[]> tables(new table[PLACES]);
	std::vector<std::thread> threads;

	for (unsigned int seed = 1; seed <= THREADS; seed++)
		threads.emplace_back(work, tables.get(), seed);
	for (std::thread &thread : threads)
		thread.join();
	collect_all();
	CHECK(destroyed > 0);
	reuse_beside_markings();
	threads_leave_no_handles_behind();
	a_detached_thread_gives_back_roots();
	return report(wrong);
}
