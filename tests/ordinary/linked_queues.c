// SPDX-License-Identifier: MIT
// build: gcc -O2
// build: gcc -O2 -DPARTS=100
// build: clang -O2 -DQUEUES=64 -DPGC_NARROW
// on: default moving verify=1 collector=serial,verify=1
/*
 * An entry that leaves a queue keeps its link to the next. The loop's counter and the pointers
 * beside it add up to addresses all over the heap, and one of those must not keep all entries
 * since. Nor must one that never changes, and so keeps its entry young on a moving collector.
 * Meanwhile a long list, which only a hidden pointer holds, must stay whole.
 */
#include "ordinary.h"

#include <string.h>
#include <sys/resource.h>

#ifndef QUEUES
#define QUEUES 1
#endif
#ifndef PARTS
#define PARTS 1
#endif

enum { TEXT_SIZE = 40, LENGTH = 500, NOTES = 20000, BIAS = 1 << 30 };
enum { TOTAL_MIB = 600, MOST_MIB = 300, VERIFIED_MIB = 60 };

struct part {
	PGC_REF(struct part) left, right;
	PGC_REF(char) text;
};

struct entry {
	PGC_REF(struct entry) next;
	PGC_REF(struct part) parts;
	long number;
};

struct queue {
	PGC_REF(struct entry) head, tail;
	long length, expected, sums[16];
};

struct note {
	PGC_REF(struct note) next;
	long number;
};

/* Returns an address from which the list's head is BIAS bytes on. */
static NOINLINE char *new_hidden_list(void)
{
	struct note *list = NULL;

	for (long i = 0; i < NOTES; i++) {
		struct note *note = pgc_new(PGC_TYPE(struct note, next));

		PGC_STORE(note->next, list);
		note->number = i;
		list = note;
	}
	return (char *)((uintptr_t)list - BIAS);
}

static long count_wrong_notes(const struct note *note)
{
	long expected = NOTES;

	while (note && note->number == expected - 1) {
		note = PGC_LOAD(note->next);
		expected--;
	}
	return expected;
}

static struct part *new_parts(int count, char letter)
{
	if (!count)
		return NULL;

	struct part *part = pgc_new(PGC_TYPE(struct part, left, right, text));
	char *text = pgc_new_bytes(TEXT_SIZE);

	text[0] = letter;
	PGC_STORE(part->text, text);
	PGC_STORE(part->left, new_parts(count / 2, letter));
	PGC_STORE(part->right, new_parts((count - 1) / 2, letter));
	return part;
}

/* The library's frames will lie there, and have holes. */
static NOINLINE void litter_stack(void *entry)
{
	void *volatile words[200];

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		words[i] = entry;
}

int main(void)
{
	const char *options = getenv("PAGEGC_OPTIONS") ?: "";
	bool verifies = strstr(options, "verify");
	volatile long limit =
		((long)(verifies ? VERIFIED_MIB : TOTAL_MIB) << 20) / (PARTS * 80 + 32);
	struct rusage usage;
	long wrong = 0;

	start();

	char *hidden = new_hidden_list();
	uintptr_t lasting_sum = 0;
	size_t bias = BIAS;

	__asm__ volatile("" : "+r"(hidden), "+r"(bias));

	struct queue *queues = pgc_new_array(PGC_TYPE(struct queue, head, tail), QUEUES);

	for (long i = 0, count = limit; i < count; i++) {
		struct queue *queue = &queues[i % QUEUES];
		struct entry *entry = pgc_new(PGC_TYPE(struct entry, next, parts));

		entry->number = i / QUEUES;
		PGC_STORE(entry->parts, new_parts(PARTS, (char)entry->number));
		if (queue->length++)
			PGC_STORE(PGC_LOAD(queue->tail)->next, entry);
		else
			PGC_STORE(queue->head, entry);
		PGC_STORE(queue->tail, entry);
		if (queue->length <= LENGTH)
			continue;
		entry = PGC_LOAD(queue->head);
		PGC_STORE(queue->head, PGC_LOAD(entry->next));
		queue->length--;
		queue->sums[i % 16] += entry->number;
		if (i == 2 * LENGTH * QUEUES) {
			litter_stack(entry);
			lasting_sum = (uintptr_t)PGC_LOAD(queue->tail) - BIAS;
		}
		__asm__ volatile("" : "+r"(lasting_sum));
		wrong += entry->number != queue->expected++ ||
			 PGC_LOAD(PGC_LOAD(entry->parts)->text)[0] != (char)entry->number;
	}
	__asm__ volatile("" : "+r"(hidden), "+r"(bias));
	wrong += count_wrong_notes((struct note *)(hidden + bias));
	getrusage(RUSAGE_SELF, &usage);
	printf("peak %ld MiB of %d, ", usage.ru_maxrss >> 10, MOST_MIB);
	return report(wrong + (usage.ru_maxrss >> 10 > MOST_MIB));
}
