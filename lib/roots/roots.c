// SPDX-License-Identifier: MIT
#include "roots/roots.h"

#include "heap/heap.h"
#include "os/loader.h"
#include "os/peek.h"
#include "os/rebind.h"
#include "os/sanitizer.h"
#include "roots/cache.h"
#include "roots/hidden/derived.h"
#include "roots/holds.h"
#include "roots/narrow_values.h"
#include "roots/ranges.h"
#include "roots/registry.h"
#include "roots/stack_cache.h"
#include "roots/sift.h"
#include "roots/stale_slots.h"
#include "roots/words.h"
#include "thread/cursors.h"
#include "thread/stop.h"

enum { RUN_WORDS = 8 * BATCH_WORDS };

static struct {
	enum pgc_root_kind kind;
	pid_t thread;
	uintptr_t owner;
	uintptr_t word; /* that is being reported; 0 while a combination is */
	uintptr_t shift; /* from a copy of words to their place */
	bool is_placeless;
} source;

void scan_enter(enum pgc_root_kind kind, pid_t thread, uintptr_t owner)
{
	source.kind = kind;
	source.thread = thread;
	source.owner = owner;
}

struct pgc_root roots_current(void)
{
	uintptr_t address = source.word && !source.is_placeless ? source.word + source.shift : 0;

	return (struct pgc_root){ source.kind, source.thread, (void *)source.owner, (void *)address,
				  !source.word };
}

static force_inline void report(uintptr_t place, uintptr_t address, struct root_visitor *visitor)
{
	source.word = place;
	visitor->is_inferring = is_stale_slot(place);
	visit_plain_word(visitor, address);
	visitor->is_inferring = false;
	source.word = 0;
}

reads_any_memory static force_inline void scan_each(const uintptr_t *word, const uintptr_t *end,
						    struct root_visitor *visitor)
{
	const uintptr_t low = visitor->bounds.start, size = range_size(visitor->bounds);

	for (; word < end; word++) {
		uintptr_t value = address_of(READ_ONCE(*word));

		if (value - low <= size)
			report((uintptr_t)word, value, visitor);
	}
}

static no_inline void scan_halves(struct range memory, struct root_visitor *visitor)
{
	struct narrow_walk walk = narrow_walk_aligned(memory, visitor->bounds);

	if (visitor->visit_words && !stale_slots.count)
		narrow_values_report(memory, visitor);
	else
		for (uintptr_t address; (address = narrow_walk_next(&walk));)
			report(walk.place, address, visitor);
}

reads_any_memory static void scan_plain_words(struct range memory, struct root_visitor *visitor)
{
	const uintptr_t *word = (const uintptr_t *)align_up(memory.start, sizeof(*word));
	const uintptr_t *end = (const uintptr_t *)align_down(memory.end, sizeof(*word));
	const struct nearness nearness = nearness_to(visitor->bounds);

	for (; end - word >= BATCH_WORDS; word += BATCH_WORDS) {
		if (likely(!is_batch_near(word, nearness)))
			continue;
		/* Pointers mostly come in crowds. */
		if (visitor->visit_words && end - word >= RUN_WORDS && !stale_slots.count) {
			visitor->visit_words(visitor, word, RUN_WORDS);
			word += RUN_WORDS - BATCH_WORDS;
		} else {
			scan_each(word, word + BATCH_WORDS, visitor);
		}
	}
	scan_each(word, end, visitor);
	if (heap.is_narrow)
		scan_halves(memory, visitor);
}

/* A function holds the address of its fake frame until it returns. A fiber uses its thread's. */
reads_any_memory static void scan_fake_frames(struct range stack, struct root_visitor *visitor)
{
	stack = whole_words(stack);
	for_each_mutator(mutator) {
		if (source.kind == PGC_ROOT_STACK && mutator->tid != source.thread)
			continue;
		for (uintptr_t at = stack.start; at < stack.end; at += WORD)
			scan_plain_words(sanitizer_fake_frame(mutator->fake_stack, word_at(at)),
					 visitor);
	}
}

void scan_words(struct range memory, struct root_visitor *visitor)
{
	scan_plain_words(memory, visitor);
	if (unlikely(sanitizer_checks_addresses()) &&
	    (source.kind == PGC_ROOT_STACK || source.kind == PGC_ROOT_FIBER))
		scan_fake_frames(memory, visitor);
}

void scan_values(const uintptr_t *values, size_t count, struct root_visitor *visitor)
{
	source.is_placeless = true;
	scan_words((struct range){ (uintptr_t)values, (uintptr_t)(values + count) }, visitor);
	source.is_placeless = false;
}

void scan_address(uintptr_t address, struct root_visitor *visitor)
{
	source.is_placeless = true;
	scan_each(&address, &address + 1, visitor);
	source.is_placeless = false;
}

struct range scan_words_warily(struct range memory, struct root_visitor *visitor)
{
	/* Too large for a small stack. Being static it is a root, so it is wiped after use. */
	static uintptr_t copy[2048];
	uintptr_t at = align_up(memory.start, HALF_WORD);

	while (at < memory.end) {
		char *start = (char *)copy + at % WORD;
		size_t wanted = min_size(memory.end - at, sizeof(copy) - at % WORD);
		size_t copied = os_peek(start, at, wanted);

		source.shift = at - (uintptr_t)start;
		scan_words((struct range){ (uintptr_t)start, (uintptr_t)start + copied }, visitor);
		source.shift = 0;
		__builtin_memset(start, 0, copied);
		at += copied;
		if (copied < wanted)
			break;
	}
	return (struct range){ memory.start, at };
}

static int scan_static_data(struct dl_phdr_info *object, size_t size, void *argument)
{
	struct root_visitor *visitor = argument;
	const struct range constant = loader_segment(object, PT_GNU_RELRO, 0);

	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + header->p_vaddr;
		struct range data = { range_contains(constant, start) ? constant.end : start,
				      start + header->p_memsz };

		if (header->p_type != PT_LOAD || !(header->p_flags & PF_W))
			continue;
		if (visitor->visit_static)
			visitor->visit_static(visitor, object->dlpi_name, data);
		else
			scan_static_words(data, visitor);
	}
	return 0;
}

void roots_scan_static(struct root_visitor *visitor)
{
	/* The job holds the loader's lock, which is recursive. */
	dl_iterate_phdr(scan_static_data, visitor);
}

static void run_scanner(void *item, void *scan)
{
	const struct scanner *scanner = item;

	scan_enter(PGC_ROOT_SCANNER, 0, (uintptr_t)scanner->data);
	this_mutator.in_scanner = true;
	scanner->function(scan, scanner->data);
	this_mutator.in_scanner = false;
}

bool roots_scan(struct root_visitor *visitor)
{
	KEEP_ERRNO;

	ASSERT(stop_in_progress());
	unwind_refresh();
	rebind_refresh();
	visitor->is_incomplete = false;
	/* A cache holds only what lies in the heap. */
	visitor->is_uncached |= !range_size(heap_range());
	if (!visitor->is_uncached)
		root_caches_begin_scan();
	scan_enter(PGC_ROOT_STATIC, 0, 0);
	roots_scan_static(visitor);
	scan_ranges(visitor);
	scan_holds(visitor);
	scan_environment(visitor);
	scan_threads_and_fibers(visitor);
	/* A scanner that allocates then takes the slow path, which refuses it. */
	cursors_hide();
	tree_each(&root_scanners, run_scanner, &(struct pgc_scan){ visitor });
	if (!visitor->is_uncached) {
		stack_caches_end_scan();
		root_caches_report(visitor);
		sift_finish(visitor);
	}
	/* An owner may be an object, and `source` is a root. */
	source.owner = 0;
	return !visitor->is_incomplete;
}

static void on_detach(struct mutator *mutator)
{
	forget_thread(mutator);
	stack_cache_forget(own_stack_end(mutator));
}

int roots_init(void)
{
	if (derived_init() != 0 || world_init() != 0)
		return -1;
	WRITE_ONCE(mutator_hooks.hold_keys, hold_key_values);
	WRITE_ONCE(mutator_hooks.forget, on_detach);
	return 0;
}
