// SPDX-License-Identifier: MIT
/* The standard containers on both allocators: what they keep, and what they let go. */
// build: g++ -O2 -std=c++20 -Wpedantic -DPGC_NARROW
// build: clang++ -O1 -std=c++11 -Wpedantic
// on: default verify=1 moving
#include "witness.hpp"

#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <string>
#include <unordered_set>

enum { COUNT = 500 };

struct item {
	long number;
};

struct alignas(256) aligned_item {
	item *pointer;

	aligned_item(item *given) : pointer(given)
	{
	}

	operator item *() const
	{
		uintptr_t address = reinterpret_cast<uintptr_t>(this);

		/* Or the compiler would take the alignment for granted. */
		__asm__("" : "+r"(address));
		CHECK(address % alignof(aligned_item) == 0);
		return pointer;
	}
};

static const pgc_type *item_type;

/* Static data is a root, so these start the heap and must last through main. */
static std::deque<item *, pgc::allocator<item *>> early(1, pgc::make<item>(42L));

/* A moving collector would like to move it. */
static item *new_item(witness &items, long number)
{
	item *object = static_cast<item *>(pgc_new(item_type));

	object->number = number;
	return items.watch(object);
}

template <class Container> static void add(Container &container, item *object)
{
	container.insert(container.end(), object);
}

template <class A> static void add(std::forward_list<item *, A> &container, item *object)
{
	container.push_front(object);
}

template <class A> using map = std::map<long, item *, std::less<long>, A>;
using entry = std::pair<const long, item *>;

template <class A> static void add(map<A> &container, item *object)
{
	container[object->number] = object;
}

static item *item_in(item *element)
{
	return element;
}

static item *item_in(const entry &element)
{
	return element.second;
}

template <class Container> static void fill_and_check(Container *const &container, witness &items)
{
	apart([&] {
		for (long i = 1; i <= COUNT; i++) {
			add(*container, new_item(items, i));
			if (i % 200 == 0)
				pgc_collect_young();
		}
	});
	CHECK(items.all_live());
	apart([&] {
		long sum = 0;

		for (const auto &element : *container)
			sum += item_in(element)->number;
		CHECK(sum == COUNT * (COUNT + 1) / 2);
	});
}

template <class Container> static bool dies_when_dropped()
{
	static Container *container;
	witness cleared, dropped;

	apart([] { container = pgc::make<Container>(); });
	fill_and_check(container, cleared);
	apart([] { container->clear(); });
	CHECK(cleared.all_die());
	fill_and_check(container, dropped);
	*const_cast<Container *volatile *>(&container) = nullptr;
	return dropped.all_die();
}

/*
 * In a narrow process, half of any address or canary may hit one node, and so keep a container for
 * the whole run. It then misses the next, which lies elsewhere. A stale pointer would keep both.
 */
template <class Container> static void check_traced()
{
	CHECK(dies_when_dropped<Container>() || dies_when_dropped<Container>());
}

template <class Container> static void check_rooted()
{
	Container *container;
	witness items;

	apart([&] { container = new Container; });
	fill_and_check(container, items);
	apart([&] { delete container; });
	CHECK(items.all_die());
}

using slot = pgc::ref<item>;
template <class A>
using slot_set = std::unordered_set<slot, std::hash<slot>, std::equal_to<slot>, A>;

static void each_container_keeps_its_elements()
{
	check_traced<traced_vector<item *>>();
	check_traced<traced_vector<slot>>();
	check_traced<traced_vector<aligned_item>>();
	check_traced<std::deque<item *, pgc::allocator<item *>>>();
	check_traced<std::forward_list<item *, pgc::allocator<item *>>>();
	check_traced<map<pgc::allocator<entry>>>();
	check_traced<slot_set<pgc::allocator<slot>>>();
	check_rooted<std::vector<slot, pgc::root_allocator<slot>>>();
	check_rooted<std::list<aligned_item, pgc::root_allocator<aligned_item>>>();
	check_rooted<map<pgc::root_allocator<entry>>>();
	check_rooted<slot_set<pgc::root_allocator<slot>>>();
}

/* The elements hold no pointers, but the nodes that the allocator is rebound to do. */
static void nodes_of_numbers_are_traced()
{
	using text = std::basic_string<char, std::char_traits<char>, pgc::allocator<char>>;
	auto *numbers = pgc::make<std::list<int, pgc::allocator<int>>>();
	std::unique_ptr<std::vector<text, pgc::root_allocator<text>>> texts(
		new std::vector<text, pgc::root_allocator<text>>);
	int next = 0;

	apart([&] {
		for (int i = 0; i < COUNT; i++) {
			numbers->push_back(i);
			texts->emplace_back(i, 'x');
		}
	});
	collect_all();
	make_garbage(4);
	for (int number : *numbers) {
		CHECK(number == next && (*texts)[next] == text(next, 'x'));
		next++;
	}
	CHECK(next == COUNT);
}

/* A stale pointer to a node that has left a queue must not keep all that came after it. */
static void a_dead_node_leads_nowhere()
{
	static std::forward_list<item *, pgc::allocator<item *>> queue;
	static const void *volatile stale;
	witness items;

	apart([&] {
		for (long i = 0; i < COUNT; i++)
			queue.push_front(new_item(items, i));
		stale = &queue.front();
		queue.pop_front();
		/* The other nodes are dropped as they are. */
		new (&queue) decltype(queue);
	});
	CHECK(items.all_die() && stale);
}

static void memory_that_is_given_back_spares_collections()
{
	std::list<long, pgc::allocator<long>> queue(100);
	std::list<long, pgc::root_allocator<long>> rooted(100);
	pgc_stats stats;

	pgc_collect();
	pgc_get_stats(&stats);
	if (strcmp(stats.collector, "sticky") != 0)
		return;
	for (long i = 0; i < 1000000; i++) {
		queue.pop_front();
		queue.push_back(i);
		rooted.pop_front();
		rooted.push_back(i);
	}
	CHECK(count_pauses() == stats.pauses && queue.front() == rooted.front());
}

static void empty_blocks_are_given_back_alone()
{
	for (int i = 0; i < COUNT; i++) {
		aligned_item *none = pgc::allocator<aligned_item>().allocate(0);
		char *nothing = pgc::root_allocator<char>().allocate(0);
		long *neighbour = pgc::make<long>(7L);

		pgc::allocator<aligned_item>().deallocate(none, 0);
		pgc::root_allocator<char>().deallocate(nothing, 0);
		CHECK(*neighbour == 7);
	}
}

static_assert(std::is_empty<pgc::root_allocator<int>>::value, "");
static_assert(pgc::allocator<int>() == pgc::allocator<void>(), "");
static_assert(!(pgc::root_allocator<int>() != pgc::root_allocator<void>()), "");

struct tree {
	traced_vector<tree> children; /* of a type that is incomplete here */
};

int main() /* NOLINT(bugprone-exception-escape): that would fail the test */
{
	item_type = pgc_type_define("item", sizeof(item), nullptr, 0);
	each_container_keeps_its_elements();
	nodes_of_numbers_are_traced();
	a_dead_node_leads_nowhere();
	memory_that_is_given_back_spares_collections();
	empty_blocks_are_given_back_alone();
	CHECK(std::allocate_shared<tree>(pgc::root_allocator<void>())->children.empty());
	return report(early.front()->number != 42);
}
