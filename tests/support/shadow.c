// SPDX-License-Identifier: MIT
/* Threads take turns on the graphs, so that each graph has objects of all of them. */
#define PGC_SOFTWARE_CARDS
#include "support/shadow.h"
#include "support/child.h"
#include "support/shadow_objects.h"

#include <pagegc.h>
#include <pagegc/barrier.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_THREADS = 64,
	TOP_SLOTS = 400,
	STEPS_PER_TURN = 100,
	CHECK_EVERY = 6000, /* new twins of a graph */
	LIVE_WORDS = 400000, /* of all graphs together, before they are pruned */
};

struct place {
	uintptr_t *object;
	struct twin *twin;
};

static struct graph {
	pthread_mutex_t lock;
	uint64_t random; /* its own, so that its steps are the same whichever threads take them */
	struct place top;
	struct twin *twins;
	size_t twin_count, new_twins, words;
} graphs[MAX_THREADS + 1];

static struct shadow_run settings;
static bool marks_cards; /* on every other barrier, stores are plain */

static void put(uintptr_t **slot, uintptr_t *value)
{
	if (marks_cards)
		PGC_STORE(*slot, value);
	else
		*slot = value;
}

static void add_twin(struct graph *graph, struct twin *twin)
{
	twin->next = graph->twins;
	graph->twins = twin;
	graph->twin_count++;
	graph->new_twins++;
	graph->words += twin->words;
}

static struct place new_object(struct graph *graph, uint64_t *random, size_t pointers)
{
	struct place made;

	made.object = twin_new(random, pointers, &made.twin);
	add_twin(graph, made.twin);
	return made;
}

/* 0 if the object has none. */
static size_t random_slot(const struct twin *twin, uint64_t *random)
{
	size_t start = random_below(random, twin->words);

	for (size_t i = 0; i < twin->words && i < 20; i++)
		if (twin_is_slot(twin, (start + i) % twin->words))
			return (start + i) % twin->words;
	return 0;
}

static struct place follow(struct place from, size_t slot)
{
	struct place to = { (uintptr_t *)from.object[slot], from.twin->word[slot].target };

	if (to.twin)
		twin_check(to.twin, to.object, false);
	else
		CHECK(from.object[slot] == from.twin->word[slot].value);
	return to;
}

static struct place random_place(const struct graph *graph, uint64_t *random)
{
	struct place place = graph->top;

	while (random_below(random, 40)) {
		size_t slot = random_slot(place.twin, random);
		struct place next = slot ? follow(place, slot) : (struct place){ 0 };

		if (!next.twin)
			break;
		place = next;
	}
	return place;
}

static void store(struct place holder, size_t slot, struct place value)
{
	CHECK(holder.twin);
	put((uintptr_t **)holder.object + slot, value.object);
	holder.twin->word[slot] =
		(struct word){ value.twin, value.twin ? 0 : (uintptr_t)value.object };
}

/* What else a slot may hold: NULL, a tagged integer, or an address outside the heap. */
static struct place plain_value(struct place near, uint64_t *random)
{
	const uintptr_t values[] = { 0, (uintptr_t)near.object + 1, (uintptr_t)graphs,
				     (uintptr_t)near.twin };

	return (struct place){ (uintptr_t *)values[random_below(random, 4)], NULL };
}

static void shift_slots(struct place array, uint64_t *random)
{
	size_t from = random_slot(array.twin, random), to = random_slot(array.twin, random);
	size_t count = random_below(random, array.twin->words - (from > to ? from : to) + 1);

	if (marks_cards)
		PGC_COPY(array.object + to, array.object + from, count);
	else
		memmove(array.object + to, array.object + from, count * sizeof(void *));
	memmove(array.twin->word + to, array.twin->word + from, count * sizeof(struct word));
}

/* Puts a new object in the slot, and keeps what was there below it if it has room. */
static void insert(struct graph *graph, struct place holder, size_t slot, uint64_t *random)
{
	struct place made = new_object(graph, random, 0);
	size_t below = random_slot(made.twin, random);

	if (below)
		store(made, below, follow(holder, slot));
	if (below || !holder.twin->word[slot].target)
		store(holder, slot, made);
}

/* If that makes a copy, other holders keep the original. */
static void resize(struct graph *graph, struct place holder, size_t slot, uint64_t *random)
{
	struct place old = follow(holder, slot), resized = old;

	if (!old.twin || !twin_is_resizable(old.twin))
		return;

	size_t words = old.twin->words;

	resized.object = twin_resize(random, old.object, &resized.twin);
	CHECK(resized.object);
	if (resized.twin == old.twin) {
		graph->words += old.twin->words - words;
		return;
	}
	add_twin(graph, resized.twin);
	store(holder, slot, resized);
}

static void make_garbage(uint64_t *random)
{
	for (size_t size = random_below(random, 3000); size; size /= 2) {
		unsigned char *bytes = pgc_new_bytes(size);

		CHECK(bytes && !bytes[0] && !bytes[size - 1]);
		memset(bytes, 0xee, size);
	}
}

static void step(struct graph *graph, uint64_t *random)
{
	struct place holder = random_place(graph, random), other = random_place(graph, random);
	size_t slot = random_slot(holder.twin, random), source = random_slot(other.twin, random);
	uint64_t choice = random_below(random, 100);

	if (!slot || choice < 20) {
		make_garbage(random);
	} else if (choice < 25) {
		resize(graph, holder, slot, random);
	} else if (choice < 75) {
		insert(graph, holder, slot, random);
	} else if (choice < 85 && other.twin != graph->top.twin) {
		store(holder, slot, other);
	} else if (choice < 96 && source) {
		/* For a while the stack may have the only reference. */
		struct place moved = follow(other, source);

		store(other, source, follow(holder, slot));
		make_garbage(random);
		store(holder, slot, moved);
	} else if (choice == 96 && twin_is_pointer_array(holder.twin) &&
		   holder.twin != graph->top.twin) {
		shift_slots(holder, random);
	} else {
		store(holder, slot, plain_value(holder, random));
	}
}

static void free_unreached(struct graph *graph)
{
	graph->new_twins = 0;
	for (struct twin **link = &graph->twins, *twin; (twin = *link);) {
		if (twin->reached) {
			twin->reached = false;
			link = &twin->next;
			continue;
		}
		*link = twin->next;
		graph->twin_count--;
		graph->words -= twin->words;
		twin_free(twin);
	}
}

/* Other threads collect meanwhile, so the objects still to visit wait in the heap. */
static void check_graph(struct graph *graph)
{
	uintptr_t **objects = pgc_new_pointers(graph->twin_count);
	struct twin **twins = malloc(graph->twin_count * sizeof(void *));
	size_t depth = 1;

	CHECK(objects && twins);
	put(&objects[0], graph->top.object);
	twins[0] = graph->top.twin;
	twins[0]->reached = true;
	while (depth--) {
		struct place place = { objects[depth], twins[depth] };

		twin_check(place.twin, place.object, true);
		for (size_t slot = 0; slot < place.twin->words; slot++) {
			struct place next = follow(place, slot);

			if (!next.twin || next.twin->reached)
				continue;
			next.twin->reached = true;
			put(&objects[depth], next.object);
			twins[depth++] = next.twin;
		}
	}
	free(twins);
	free_unreached(graph);
}

static void check_and_prune(struct graph *graph, uint64_t *random)
{
	check_graph(graph);
	while (graph->words > LIVE_WORDS / (settings.threads + 1) + TOP_SLOTS) {
		for (size_t slot = 1; slot < TOP_SLOTS; slot++)
			if (random_below(random, 2))
				store(graph->top, slot, (struct place){ 0 });
		check_graph(graph);
	}
}

static void *work(void *index)
{
	uint64_t random = settings.seed * MAX_THREADS + (uintptr_t)index;

	for (unsigned int done = 0; done < settings.steps; done += STEPS_PER_TURN) {
		struct graph *graph;

		do
			graph = &graphs[random_below(&random, settings.threads + 1)];
		while (pthread_mutex_trylock(&graph->lock));
		for (int i = 0; i < STEPS_PER_TURN; i++)
			step(graph, &graph->random);
		if (graph->new_twins > CHECK_EVERY ||
		    graph->words > 2 * LIVE_WORDS / (settings.threads + 1))
			check_and_prune(graph, &graph->random);
		pthread_mutex_unlock(&graph->lock);

		uint64_t choice = random_below(&random, 300);

		if (choice < 5)
			(choice > 1 ? pgc_collect_young :
			 choice	    ? pgc_collect_concurrently :
				      pgc_collect)();
		else if (settings.turns_per_cycle && choice % settings.turns_per_cycle == 0)
			pgc_collect_concurrently();
		if (settings.after_turn && !settings.after_turn(&random))
			break;
	}
	return NULL;
}

static void work_and_check(unsigned int thread_count)
{
	pthread_t threads[MAX_THREADS];

	/* A thread that is alone gets no stop signal. */
	if (thread_count == 1)
		work((void *)(uintptr_t)--thread_count);
	for (uintptr_t i = 0; i < thread_count; i++)
		for (int error; (error = pthread_create(&threads[i], NULL, work, (void *)i));)
			CHECK(error == EAGAIN && settings.after_turn);
	for (unsigned int i = 0; i < thread_count; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
	for (unsigned int i = 0; i <= settings.threads; i++) {
		/* In a forked child, the graphs that other threads were at stay locked. */
		if (pthread_mutex_trylock(&graphs[i].lock))
			continue;
		check_graph(&graphs[i]);
		pthread_mutex_unlock(&graphs[i].lock);
	}
}

void shadow_run(const struct shadow_run *run)
{
	CHECK(run->threads <= MAX_THREADS);
	settings = *run;
	marks_cards = !(pgc_barrier_capabilities(pgc_heap_barrier()) & PGC_BARRIER_PLAIN_STORES);
	twin_define_types();
	for (unsigned int i = 0; i <= settings.threads; i++) {
		graphs[i].random = ~(run->seed * MAX_THREADS * 2 + i);
		graphs[i].top = new_object(&graphs[i], &graphs[i].random, TOP_SLOTS);
	}
	work_and_check(settings.threads);
}

void shadow_resume(unsigned int threads, unsigned int steps)
{
	settings.steps = steps;
	work_and_check(threads);
}
