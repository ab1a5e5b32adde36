// SPDX-License-Identifier: MIT
/*
 * graph [VERTICES] [OPERATIONS]: a store of vertices with properties and growing arrays of edges.
 * Half of the operations are queries two edges deep; the others add an edge, set a property or
 * replace a vertex. A removed vertex lives until the last edge to it is pruned. Cycles, arrays of
 * many sizes, and lifetimes that only a collector knows.
 */
#include "workload.h"
#include <string.h>

enum { FIRST_EDGES = 3, MAX_EDGES = 48, FAN_OUT = 3, KEYS = 3 };

typedef PGC_REF(struct vertex) vertex_ref;

struct vertex {
	PGC_REF(vertex_ref) edges; /* NULL once it is removed */
	PGC_REF(struct property) properties;
	int32_t degree, capacity, id;
};

/* Lists of these never change, so queries may share them. */
struct property {
	PGC_REF(struct property) next;
	PGC_REF(uint8_t) text;
	int32_t key, length;
};

static const pgc_type *vertex_type, *property_type;
static vertex_ref *vertices;
static uint64_t seed = 7;
static long count;

static struct vertex *any_vertex(void)
{
	return PGC_LOAD(vertices[next_random(&seed) % count]);
}

static struct property *new_property(int key, uint8_t *text, int length, struct property *next)
{
	struct property *property = must(pgc_new(property_type));

	property->key = key;
	property->length = length;
	PGC_STORE(property->text, text);
	PGC_STORE(property->next, next);
	return property;
}

static struct property *without(struct property *list, int key)
{
	if (!list || list->key == key)
		return list ? PGC_LOAD(list->next) : NULL;
	return new_property(list->key, PGC_LOAD(list->text), list->length,
			    without(PGC_LOAD(list->next), key));
}

static void set_property(struct vertex *vertex)
{
	int key = next_random(&seed) % KEYS, length = 8 + next_random(&seed) % 56;
	uint8_t *text = memset(must(pgc_new_bytes(length)), vertex->id + key, length);

	PGC_STORE(vertex->properties,
		  new_property(key, text, length, without(PGC_LOAD(vertex->properties), key)));
}

static void add_edge(struct vertex *from, struct vertex *to)
{
	if (from->degree == MAX_EDGES)
		from->degree /= 2;
	if (from->degree == from->capacity) {
		vertex_ref *edges = must(pgc_new_pointers(from->capacity *= 2));

		for (int i = 0; i < from->degree; i++)
			PGC_STORE(edges[i], PGC_LOAD(PGC_LOAD(from->edges)[i]));
		PGC_STORE(from->edges, edges);
	}
	PGC_STORE(PGC_LOAD(from->edges)[from->degree], to);
	from->degree++;
}

/* Its edges lead to the first `known` vertices. */
static void insert(long id, long known)
{
	struct vertex *vertex = must(pgc_new(vertex_type));

	vertex->id = id;
	vertex->capacity = FIRST_EDGES;
	PGC_STORE(vertex->edges, must(pgc_new_pointers(FIRST_EDGES)));
	PGC_STORE(vertices[id], vertex);
	set_property(vertex);
	for (int i = 0; i < FIRST_EDGES; i++)
		add_edge(vertex, PGC_LOAD(vertices[next_random(&seed) % known]));
}

static void replace(struct vertex *vertex)
{
	PGC_STORE(vertex->edges, NULL);
	PGC_STORE(vertex->properties, NULL);
	insert(vertex->id, count);
}

/* Appends its newest neighbours, and prunes the removed ones on the way. Returns the new length. */
static int gather(struct vertex *vertex, vertex_ref *into, int length)
{
	vertex_ref *edges = PGC_LOAD(vertex->edges);

	for (int i = vertex->degree, end = length + FAN_OUT; i-- && length < end;) {
		struct vertex *neighbour = PGC_LOAD(edges[i]);

		if (PGC_LOAD(neighbour->edges)) {
			PGC_STORE(into[length], neighbour);
			length++;
		} else {
			vertex->degree--;
			PGC_STORE(edges[i], PGC_LOAD(edges[vertex->degree]));
			PGC_STORE(edges[vertex->degree], NULL);
		}
	}
	return length;
}

static uint64_t query(struct vertex *vertex)
{
	vertex_ref *near = must(pgc_new_pointers(FAN_OUT));
	int near_count = gather(vertex, near, 0), far_count = 0;
	vertex_ref *far = must(pgc_new_pointers(near_count * FAN_OUT + 1));
	struct property *rows = NULL;
	uint64_t digest = 0;

	for (int i = 0; i < near_count; i++)
		far_count = gather(PGC_LOAD(near[i]), far, far_count);
	for (int i = 0; i < far_count; i++) {
		struct property *newest = PGC_LOAD(PGC_LOAD(far[i])->properties);
		uint8_t *copy = must(pgc_new_bytes(newest->length));

		memcpy(copy, PGC_LOAD(newest->text), newest->length);
		rows = new_property(PGC_LOAD(far[i])->id, copy, newest->length, rows);
	}
	for (; rows; rows = PGC_LOAD(rows->next))
		digest = digest * 31 + rows->key + PGC_LOAD(rows->text)[rows->length - 1];
	return digest;
}

int main(int argc, char **argv)
{
	static const size_t in_vertex[] = { offsetof(struct vertex, edges),
					    offsetof(struct vertex, properties) };
	static const size_t in_property[] = { offsetof(struct property, next),
					      offsetof(struct property, text) };
	long operations = argument(argc, argv, 2, 2000000, INT_MAX);
	uint64_t checksum = 0;

	count = argument(argc, argv, 1, 300000, INT_MAX);
	start_heap();
	vertex_type = pgc_type_define("vertex", sizeof(struct vertex), in_vertex, 2);
	property_type = pgc_type_define("property", sizeof(struct property), in_property, 2);

	uint64_t started = now_ns();

	vertices = must(pgc_new_pointers(count));
	for (long id = 0; id < count; id++)
		insert(id, id + 1);
	for (long i = 0; i < operations; i++) {
		struct vertex *vertex = any_vertex();
		uint64_t choice = next_random(&seed) % 16;

		if (choice < 8)
			checksum += query(vertex);
		else if (choice < 12)
			add_edge(vertex, any_vertex());
		else if (choice < 15)
			set_property(vertex);
		else
			replace(vertex);
	}
	report(checksum, started);
}
