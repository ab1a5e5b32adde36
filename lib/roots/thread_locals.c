// SPDX-License-Identifier: MIT
/*
 * Thread-locals as roots. Those of a dlopened library are malloc memory, known only to each
 * thread's vector, which that thread updates lazily and under no lock of ours. An entry may be
 * stale or just freed, so vectors and blocks are only ever peeked at: a stale one pins too much.
 */
#include "os/loader.h"
#include "os/os.h"
#include "os/peek.h"
#include "os/tls.h"
#include "roots/holds.h"
#include "roots/idle.h"
#include "roots/scan.h"
#include "thread/waits.h"

#include <limits.h>

/* More than the frames of realloc and of the loader above it take, even if it waits. */
#define RESIZE_FRAMES (2 * KIB + PARKING_FRAMES)
#define RESIZE_PATIENCE_NS (10 * NS_PER_SECOND)

struct module {
	size_t number, size;
};

/* Modules whose blocks may lie outside the static range, a batch at a time. */
struct survey {
	struct root_visitor *visitor;
	struct range loader_code;
	size_t highest_module;
	size_t static_size; /* of the blocks of all other modules */
	uint64_t loads; /* and unloads */
	size_t skipped, total; /* before this batch, and in all */
	size_t count;
	struct module modules[32];
};

static struct survey first_batch;

/* Returns the vector's length, which is 0 if it is none. */
static size_t scan_vector(const struct mutator *mutator, uintptr_t vector,
			  const struct survey *survey)
{
	size_t length = tls_vector_length(mutator->thread_pointer, vector);
	struct range fixed = tls_static_range(mutator->thread_pointer);

	for (size_t i = 0; i < survey->count; i++) {
		const struct module *module = &survey->modules[i];
		const uintptr_t entry = dtv_entry_address(vector, module->number);
		const uintptr_t block = module->number <= length ? os_peek_word(entry) : 0;
		const struct range memory = { block, block + module->size };

		if (!block || block == DTV_UNALLOCATED || range_contains(fixed, block))
			continue;
		idle_watch_warily(memory);
		scan_words_warily(memory, survey->visitor);
	}
	return length;
}

/*
 * Between realloc freeing the old vector and the loader installing the new one, only the thread's
 * registers and top frames know the new one, by its address or by that of its malloc header.
 */
static void scan_vector_in_flight(const struct mutator *mutator, const struct survey *survey)
{
	const struct context *context = mutator->context;
	uintptr_t words[CONTEXT_REGISTERS + RESIZE_FRAMES / sizeof(uintptr_t)];
	size_t count = CONTEXT_REGISTERS;
	bool in_loader = range_contains(survey->loader_code, context->pc);

	__builtin_memcpy(words, context->registers, sizeof(context->registers));
	count += os_peek(words + count, context->sp, RESIZE_FRAMES) / sizeof(uintptr_t);
	for (size_t i = 0; i < count; i++)
		in_loader |= range_contains(survey->loader_code, words[i]);
	for (size_t i = 0; in_loader && i < count; i++)
		if (words[i] >= OS_PAGE_SIZE && words[i] % sizeof(struct dtv_entry) == 0 &&
		    !range_contains(mutator->stack, words[i]) &&
		    !scan_vector(mutator, words[i], survey))
			scan_vector(mutator, words[i] + 2 * sizeof(size_t), survey);
}

/* A thread in a blocking region runs on, so its resize ends by itself. */
static void scan_running_vector(const struct mutator *mutator, const struct survey *survey)
{
	uintptr_t thread = mutator->thread_pointer;
	uint64_t start = os_now_ns();

	for (;;) {
		uintptr_t vector = tls_vector(thread);

		if (scan_vector(mutator, vector, survey) && tls_vector_length(thread, vector) &&
		    tls_vector(thread) == vector)
			return;
		if (os_now_ns() - start > RESIZE_PATIENCE_NS)
			fatal("cannot find the thread-locals of thread %d", mutator->tid);
		os_yield(0);
	}
}

static void scan_batch(const struct mutator *mutator, const struct survey *survey)
{
	if (READ_ONCE(mutator->blocking) && !mutator->context->interrupted)
		scan_running_vector(mutator, survey);
	else if (scan_vector(mutator, tls_vector(mutator->thread_pointer), survey) <
		 survey->highest_module)
		scan_vector_in_flight(mutator, survey);
}

static int survey_module(struct dl_phdr_info *object, size_t size, void *data)
{
	const struct range fixed = tls_static_range(this_mutator.thread_pointer);
	const uintptr_t block = (uintptr_t)object->dlpi_tls_data;
	struct survey *survey = data;

	(void)size;
	survey->loads = object->dlpi_adds + object->dlpi_subs;
	survey->highest_module = max_size(survey->highest_module, object->dlpi_tls_modid);
	if (object->dlpi_addr == _r_debug.r_ldbase)
		survey->loader_code = loader_segment(object, PT_LOAD, PF_X);
	if (!object->dlpi_tls_modid)
		return 0;
	/* A block that is static in one thread is static in all. */
	if (range_contains(fixed, block))
		survey->static_size = max_size(survey->static_size, fixed.end - block);
	else if (survey->total++ >= survey->skipped && survey->count < ARRAY_SIZE(survey->modules))
		survey->modules[survey->count++] =
			(struct module){ object->dlpi_tls_modid,
					 range_size(loader_segment(object, PT_TLS, 0)) };
	return 0;
}

uint64_t survey_thread_locals(void)
{
	first_batch = (struct survey){ .skipped = 0 };
	dl_iterate_phdr(survey_module, &first_batch);
	return first_batch.loads;
}

bool has_dynamic_thread_locals(void)
{
	return first_batch.total;
}

struct range static_thread_locals(const struct mutator *mutator)
{
	struct range fixed = tls_static_range(mutator->thread_pointer);

	/* One of those modules may have a static block, which this thread has yet to learn of. */
	if (!has_dynamic_thread_locals())
		fixed.start = fixed.end - first_batch.static_size;
	return fixed;
}

static no_inline void scan_later_batches(const struct mutator *mutator,
					 struct root_visitor *visitor)
{
	for (size_t done = first_batch.count; done < first_batch.total; done += first_batch.count) {
		struct survey survey = { .visitor = visitor, .skipped = done };

		dl_iterate_phdr(survey_module, &survey);
		scan_batch(mutator, &survey);
	}
}

void scan_thread_locals(const struct mutator *mutator, struct root_visitor *visitor)
{
	struct range fixed = tls_static_range(mutator->thread_pointer);

	scan_enter(PGC_ROOT_THREAD_LOCAL, mutator->tid, 0);
	/* The buffer points just past the newest object, and is no reason to keep it. */
	scan_words((struct range){ fixed.start, (uintptr_t)mutator->buffer }, visitor);
	scan_words((struct range){ (uintptr_t)(mutator->buffer + 1), fixed.end }, visitor);
	for (size_t i = 0; i < TLS_KEY_BLOCKS; i++) {
		struct range values = tls_key_block(mutator->thread_pointer, i);

		if (values.start)
			scan_words(values, visitor);
	}
	if (has_dynamic_thread_locals()) {
		first_batch.visitor = visitor;
		scan_batch(mutator, &first_batch);
		scan_later_batches(mutator, visitor);
	}
}

/*
 * A thread that attached itself may have done so in any round of destructors, and cannot count on
 * another in which to detach. So what its keys have for the next round is held. If none comes, that
 * stays until another thread ends in the same memory.
 */
bool hold_key_values(unsigned int round)
{
	const uintptr_t key = (uintptr_t)&this_mutator;
	struct range blocks[TLS_KEY_BLOCKS];
	size_t count = 0;

	for (size_t i = 0; i < TLS_KEY_BLOCKS; i++)
		blocks[i] = tls_key_block((uintptr_t)__builtin_thread_pointer(), i);
	if (round < PTHREAD_DESTRUCTOR_ITERATIONS)
		count = copy_heap_words(blocks, TLS_KEY_BLOCKS, NULL, 0);
	if (!count)
		for (unsigned int i = 1; i < PTHREAD_DESTRUCTOR_ITERATIONS; i++)
			hold_remove(key + i);
	else if (READ_ONCE(this_mutator.state) != MUTATOR_DETACHED)
		hold_add(&(struct hold){ .key = key + round, .count = count }, blocks,
			 TLS_KEY_BLOCKS);
	return count;
}
