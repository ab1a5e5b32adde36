// SPDX-License-Identifier: MIT
#include "roots/hidden/lookahead.h"

#include "heap/model.h"
#include "os/os.h"
#include "os/peek.h"
#include "roots/hidden/narrow_pieces.h"
#include "roots/hidden/torn_slots.h"
#include "roots/words.h"

#include <string.h>

enum { LINE_WORDS = 32, LINE_SIZE = LINE_WORDS * WORD, LINES = 64 };
/* From one piece to the next: unoptimised C++ makes a dozen calls to swap a byte. */
enum { STEPS_BETWEEN_CUTS = 128 };
/* Enough to swap a word byte by byte, which cuts it 32 times. */
enum { MAX_CUTS = 48 };
/* In a narrow process one byte is all the evidence, so other accesses seem to cut too. */
enum { MAX_NARROW_CUTS = 2 * MAX_CUTS };

struct line {
	uintptr_t address;
	uint32_t written; /* a bit for each word */
	uintptr_t words[LINE_WORDS];
};

/* Mapped, because it holds addresses of objects. */
static struct shadow {
	const struct pieces *pieces;
	struct stacks stacks;
	unsigned int steps, cuts; /* instructions left; those that have cut a pointer */
	size_t count;
	uint8_t hints[LINES]; /* by address: the line that was found last */
	struct line lines[LINES];
} * shadow;

int lookahead_init(void)
{
	shadow = shadow ?: os_map(sizeof(*shadow));
	return shadow ? torn_slots_init() : fail(errno, "cannot map room to emulate code in: %m");
}

/* Spares the system calls for stacks, code, and objects that a trace may read too. */
static bool is_surely_readable(uintptr_t address)
{
	struct unwind_function function;

	if (range_size(stacks_from(shadow->stacks, address)))
		return true;
	if (range_contains(heap_range(), address)) {
		uintptr_t object = object_model->around(address);

		return object && address - object < object_model->size(object) &&
		       header_has_pointers(object_model->header(object));
	}
	return unwind_find_function(address, &function) && function.is_readable;
}

reads_any_memory static void fill(struct line *line, uintptr_t wanted)
{
	*line = (struct line){ .address = align_down(wanted, LINE_SIZE) };
	if (is_surely_readable(wanted))
		for (size_t i = 0; i < LINE_WORDS; i++)
			line->words[i] = word_at(line->address + i * WORD);
	/* A page that is missing may wait for a thread that is stopped, as under userfaultfd. */
	else if (!os_is_absent(wanted))
		os_peek(line->words, line->address, LINE_SIZE);
	torn_slots_reveal(line->words, (struct range){ line->address, line->address + LINE_SIZE });
}

/* With no room left, the emulation ends. */
static struct line *line_at(uintptr_t address)
{
	uint8_t *hint = &shadow->hints[address / LINE_SIZE % LINES];

	if (*hint < shadow->count && address - shadow->lines[*hint].address < LINE_SIZE)
		return &shadow->lines[*hint];
	for (*hint = 0; *hint < shadow->count; ++*hint)
		if (address - shadow->lines[*hint].address < LINE_SIZE)
			return &shadow->lines[*hint];
	if (shadow->count == LINES) {
		shadow->steps = 0;
		return NULL;
	}
	fill(&shadow->lines[shadow->count], address);
	return &shadow->lines[shadow->count++];
}

static force_inline void transfer(uintptr_t address, char *bytes, size_t size, bool is_store)
{
	for (size_t part; size; address += part, bytes += part, size -= part) {
		struct line *line = line_at(address);
		size_t offset = address % LINE_SIZE;

		part = min_size(size, LINE_SIZE - offset);
		if (!is_store && line) {
			memcpy(bytes, (char *)line->words + offset, part);
		} else if (!is_store) {
			memset(bytes, 0, part);
		} else if (line) {
			memcpy((char *)line->words + offset, bytes, part);
			line->written |= (UINT64_C(2) << (offset + part - 1) / WORD) -
					 (UINT64_C(1) << offset / WORD);
		}
	}
}

bool lookahead_take_step(void)
{
	return shadow->steps && shadow->steps--;
}

void lookahead_fetch(uintptr_t address, void *to, size_t size)
{
	transfer(address, to, size, false);
}

/* On a stack a pointer may have any alignment, so every edge of an access may cut one. */
static bool report_cut(uintptr_t edge)
{
	uintptr_t sides[2];

	transfer(edge - WORD, (char *)sides, sizeof(sides), false);

	/* An aligned edge cuts no slot. To count it would keep most code emulated to the limit. */
	const bool cuts_narrow = heap.is_narrow &&
				 narrow_pieces_join(shadow->pieces, sides[0], sides[1]) &&
				 edge % sizeof(uint32_t);

	return pieces_join(shadow->pieces, sides[0], sides[1]) || cuts_narrow;
}

static void note_access(uintptr_t address, size_t size)
{
	const unsigned int most = heap.is_narrow ? MAX_NARROW_CUTS : MAX_CUTS;

	if (report_cut(address) + report_cut(address + size) && ++shadow->cuts <= most)
		shadow->steps = shadow->cuts < most ? STEPS_BETWEEN_CUTS : 0;
}

void lookahead_load(uintptr_t address, void *to, size_t size)
{
	lookahead_fetch(address, to, size);
	note_access(address, size);
}

void lookahead_store(uintptr_t address, const void *from, size_t size)
{
	/* What an earlier piece has left may look like a pointer, and must not be updated. */
	report_cut(address);
	report_cut(address + size);
	transfer(address, (char *)from, size, true);
	note_access(address, size);
}

static uint64_t scans;

uint64_t lookahead_count(void)
{
	return scans;
}

void lookahead_scan(const struct context *context, struct stacks stacks,
		    const struct pieces *pieces)
{
	scans++;
	shadow->steps = STEPS_BETWEEN_CUTS;
	shadow->pieces = pieces;
	shadow->stacks = stacks;
	shadow->cuts = shadow->count = 0;
	lookahead_emulate(context);

	/* Even a whole store may be the second of two, since pieces overlap. */
	for (const struct line *line = shadow->lines; line < shadow->lines + shadow->count; line++)
		for (uint32_t left = line->written; left; left &= left - 1)
			torn_slots_hide(line->address + (size_t)WORD * __builtin_ctz(left),
					pieces->visitor);
}
