// SPDX-License-Identifier: MIT
/* The slot macros, as C and as C++. With software cards the audit checks that each store marks. */
// build: gcc -O2 -Wpedantic -Wshadow
// build: gcc -O2 -Wpedantic -Wshadow -DPGC_NARROW
// build: gcc -O0 -DPGC_NARROW -DPGC_SOFTWARE_CARDS -fno-pie -no-pie
// build: clang -O2 -Wpedantic -Wshadow -DPGC_NARROW -DPGC_SOFTWARE_CARDS
// build: g++ -O2 -Wpedantic -Wshadow -DPGC_NARROW -DPGC_SOFTWARE_CARDS
// on: default collector=serial
#include "slots.h"

struct node {
	PGC_REF(struct node) left, right;
	long value;
};

typedef PGC_REF(struct node) node_ref;

static const pgc_type *node_type;
static struct node *plain_root;
static node_ref narrow_root;

static void rotate(struct node *node)
{
	struct node *left = PGC_LOAD(node->left);

	PGC_STORE(node->left, PGC_LOAD(left->right));
	PGC_STORE(left->right, node);
}

static void push(node_ref *list, struct node *node)
{
	PGC_STORE(node->right, PGC_LOAD(*list));
	PGC_STORE(*list, node);
}

static struct node *new_node(long value)
{
	struct node *node = (struct node *)pgc_new(node_type);

	node->value = value;
	return node;
}

static long second_value(const struct node *node)
{
	return PGC_LOAD(PGC_LOAD(node->right)->right)->value;
}

static NOINLINE void build(void)
{
	for (long value = 1; value <= 3; value++)
		push(&narrow_root, new_node(value));
	PGC_STORE(plain_root, new_node(4));
	PGC_STORE(PGC_LOAD(plain_root)->left, new_node(5));
}

static void use_roots(void)
{
	build();
	age();
	EXPECT(second_value(PGC_LOAD(narrow_root)) == 1);

	struct node *left = PGC_LOAD(plain_root->left);

	EXPECT(PGC_STORE(left->right, new_node(6))->value == 6);
	rotate(plain_root);
	age();
	EXPECT(PGC_LOAD(left->right) == plain_root && PGC_LOAD(plain_root->left)->value == 6);
	PGC_STORE(left->right, NULL);
	EXPECT(!PGC_LOAD(left->right));
}

enum { COUNT = 3001 };

static void use_arrays(void)
{
	node_ref *old = (node_ref *)pgc_new_fixed_pointers(COUNT);
	node_ref *fresh = (node_ref *)pgc_new_pointers(COUNT);
	struct node *plain[3] = { plain_root, NULL, plain_root }, *copied[3] = { NULL, NULL, NULL };
	long next = 0, loads = 0;

	age();
	for (long i = 0; i < COUNT; i++)
		PGC_STORE(fresh[next++], new_node(i));
	EXPECT(next == COUNT && PGC_LOAD(fresh[loads++])->value == 0 && loads == 1);
	PGC_COPY(old, fresh, COUNT);
	PGC_COPY(old + 1, old, COUNT - 2);
	PGC_COPY((void *)old, (const void *)(old + 2), 1);
	PGC_COPY(copied, plain, 3);
	age();
	EXPECT(copied[2] == plain_root && PGC_LOAD(old[0])->value == 1);
	for (long i = 1; i < COUNT; i++)
		EXPECT(PGC_LOAD(old[i])->value == (i == COUNT - 1 ? i : i - 1));
}

/* Two uses of PGC_REF are different types in C, which the compiler must not keep apart. */
static NOINLINE bool sees_store(void *first, void *second, node_ref *from)
{
	PGC_REF(struct node) *alias = (__typeof__(alias))second;

	PGC_STORE(*alias, NULL);
	*(node_ref *)first = *from;
	return PGC_LOAD(*alias);
}

#ifdef PGC_NARROW
static void store_static_address(void)
{
	static struct node outside;

	PGC_STORE(narrow_root, &outside);
}
#endif

int main(void)
{
	const size_t offsets[] = { offsetof(struct node, left), offsetof(struct node, right) };
	node_ref local;

	start_checked();
	node_type = pgc_type_define("node", sizeof(struct node), offsets, 2);
	EXPECT(sizeof(PGC_REF(void)) == SLOT_BYTES && sizeof(struct node) == 2 * SLOT_BYTES + 8);
	use_roots();
	use_arrays();
	EXPECT(sees_store(&local, &local, &narrow_root));
#ifdef PGC_NARROW
	EXPECT(aborts(store_static_address));
#endif
	return report(wrong);
}
