// SPDX-License-Identifier: MIT
/* pgc::ref in each variant. With software cards the audit checks that each copy marks. */
// build: g++ -O2 -std=c++11 -Wpedantic
// build: g++ -O2 -std=c++20 -Wpedantic -DPGC_NARROW
// build: clang++ -O2 -std=c++11 -Wpedantic -DPGC_NARROW -DPGC_SOFTWARE_CARDS
// build: clang++ -O0 -std=c++20 -Wpedantic -DPGC_SOFTWARE_CARDS
// on: default collector=serial
extern "C" {
#include <pagegc.h>
}

#include "slots.h"

#include <algorithm>
#include <new>
#include <type_traits>

struct node {
	pgc::ref<node> left, right;
	long value;
};

struct leaf : node {
};
struct incomplete;

static_assert(sizeof(pgc::ref<incomplete>) == SLOT_BYTES && alignof(pgc::ref<void>) == SLOT_BYTES,
	      "");
static_assert(std::is_standard_layout<node>::value, "");
static_assert(std::is_convertible<pgc::ref<leaf>, pgc::ref<const node>>::value, "");
static_assert(!std::is_convertible<pgc::ref<node>, pgc::ref<leaf>>::value, "");
static_assert(!std::is_assignable<pgc::ref<leaf> &, pgc::ref<node>>::value, "");
static_assert(!std::is_assignable<pgc::ref<node> &, const node *>::value, "");
static_assert(!std::is_assignable<pgc::ref<node> &, long>::value, "");
#ifndef PGC_SOFTWARE_CARDS
static_assert(std::is_trivial<node>::value, "");
#endif

static const pgc_type *node_type;

static node *new_node(long value)
{
	return new (pgc_new(node_type)) node{ nullptr, nullptr, value };
}

static void read_like_pointers()
{
	node *first = new_node(1), *second = new_node(2);
	pgc::ref<node> a = first, b{ second }, none{}, zero = NULL;
	pgc::ref<leaf> derived = static_cast<leaf *>(second);
	pgc::ref<const node> base = derived;
	pgc::ref<void> anything = a;
	pgc::ref<char> text = static_cast<char *>(pgc_new_bytes(8));

	EXPECT(a->value == 1 && (*b).value == 2 && a.get() == first && PGC_LOAD(b) == second);
	EXPECT(a && !none && none == nullptr && nullptr == zero && a != nullptr);
	EXPECT(a == first && second == b && a != b && (a < b) == (first < second));
	EXPECT(base == derived && derived == b && anything == first);
	text[3] = 'x';
	EXPECT(*(text + 3) == 'x');
	base = a;
	a = b = derived;
	EXPECT(base == first && a == second);
	a = nullptr;
	b = {};
	EXPECT(!a && !b && PGC_STORE(a, derived) == second && a == second);
}

enum { COUNT = 2000 };

/* Each round stores young objects into old ones in another way. */
static void store_in_every_way()
{
	auto *old = static_cast<pgc::ref<node> *>(pgc_new_fixed_pointers(COUNT));
	node *holder = new_node(0);

	for (long way = 0; way < 6; way++) {
		age();
		for (long i = 0; i < COUNT; i++) {
			pgc::ref<node> fresh = new_node(way + i);

			if (way == 0)
				old[i] = fresh.get();
			else if (way == 1)
				old[i] = fresh;
			else if (way == 2)
				new (&old[i]) pgc::ref<node>(fresh);
			else if (way == 3)
				PGC_STORE(old[i], fresh);
			else if (way == 4)
				PGC_COPY(&old[i], &fresh, 1);
			else
				std::copy(&fresh, &fresh + 1, &old[i]);
		}
		*holder = node{ new_node(way), old[1], way };
		std::reverse(old, old + COUNT);
		age();
		EXPECT(holder->left->value == way && holder->right->value == way + 1);
		for (long i = 0; i < COUNT; i++)
			EXPECT(old[COUNT - 1 - i]->value == way + i);
	}
}

int main()
{
	const size_t offsets[] = { offsetof(node, left), offsetof(node, right) };

	start_checked();
	node_type = pgc_type_define("node", sizeof(node), offsets, 2);
	read_like_pointers();
	store_in_every_way();
	return report(wrong);
}
