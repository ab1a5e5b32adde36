// SPDX-License-Identifier: MIT
#include <pagegc.h>

#include "hidden/stepper.h"

#include "heap/heap.h"
#include "os/os.h"
#include "roots/hidden/derived.h"
#include "roots/hidden/derived_pairs.h"
#include "roots/scan.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define ARENA_SIZE GIB
#define STACK_SIZE (512 * KIB)

uintptr_t call_stepping(void *function, const uintptr_t *arguments, uintptr_t stack_top);

struct watched {
	struct range range;
	bool seen, pinned, is_protected;
	unsigned int lost_to; /* a set of rules */
	uintptr_t lost_at; /* the instruction at which the default rule lost it */
};

static struct watched objects[LOOP_OBJECTS];
static struct range arena, stack;
static struct tally *current;
static unsigned int missed;
static step_visitor *at_step;
static bool is_first_step;

void *object(int number)
{
	return (void *)objects[number].range.start;
}

uint32_t object_bits(int number)
{
	return objects[number].range.start >> NARROW_SHIFT;
}

static bool rule_is_tried(enum rule rule)
{
	return rule != RULE_WIDE_ONLY || heap.is_narrow;
}

static void set_protected(struct watched *watched, bool is_protected)
{
	uintptr_t start = align_down(watched->range.start, OS_PAGE_SIZE);

	if (watched->is_protected != is_protected)
		ASSERT(mprotect((void *)start, watched->range.end - start,
				is_protected ? PROT_NONE : PROT_READ | PROT_WRITE) == 0);
	watched->is_protected = is_protected;
}

static void pin(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	for (struct watched *watched = objects; watched < objects + LOOP_OBJECTS; watched++)
		watched->pinned |=
			range.start < watched->range.end && watched->range.start < range.end;
}

static bool scan(enum rule rule, const struct context *context, struct root_visitor *visitor)
{
	static struct pairs pairs;
	struct mutator mutator = { .context = context,
				   .stack = stack,
				   .thread_pointer = this_mutator.thread_pointer,
				   .lowest_root = context->sp - context_abi.red_zone };

	if (rule >= RULE_WIDE_ONLY) {
		scan_stacks(&mutator, visitor);
		return !visitor->is_incomplete;
	}
	scan_words((struct range){ mutator.lowest_root, stack.end }, visitor);
	scan_values(context->registers, CONTEXT_REGISTERS, visitor);
	if (rule == RULE_REGISTER_PAIRS) {
		pairs_begin(&pairs, visitor);
		for (int i = 0; i < CONTEXT_REGISTERS; i++)
			pairs_add(&pairs, context->registers[i]);
		pairs_end_group(&pairs, NULL, true, (struct range){ 0 });
		pairs_end(&pairs);
	}
	return true;
}

bool stepper_scan(enum rule rule, const struct context *context, const struct range *others,
		  struct root_visitor *visitor)
{
	const bool is_narrow = heap.is_narrow;

	heap.is_narrow &= rule != RULE_WIDE_ONLY;
	for (; others && others->end; others++)
		scan_words(*others, visitor);

	const bool may_move = scan(rule, context, visitor);

	heap.is_narrow = is_narrow;
	return may_move;
}

/* What the caller has left in them would pin objects. */
static void clear_vectors(const ucontext_t *ucontext)
{
	enum { X87_AND_SSE = 3, PROTECTION_KEYS = 1 << 9 };
	struct _xstate *area = (struct _xstate *)ucontext->uc_mcontext.fpregs;

	memset(area->fpstate._xmm, 0, sizeof(area->fpstate._xmm));
	if (__builtin_cpu_supports("avx"))
		area->xstate_hdr.xstate_bv &= X87_AND_SSE | PROTECTION_KEYS;
}

static void on_step(int number, siginfo_t *info, void *ucontext)
{
	struct context context;

	(void)number;
	(void)info;
	if (is_first_step)
		clear_vectors(ucontext);
	is_first_step = false;
	context_from_signal(&context, ucontext);
	at_step(&context);
}

uintptr_t stepper_call(void *function, const uintptr_t arguments[STEPPER_ARGUMENTS],
		       step_visitor *visit)
{
	at_step = visit;
	is_first_step = true;
	unwind_refresh();
	memset((void *)stack.start, 0, range_size(stack));
	return call_stepping(function, arguments, stack.end - 16);
}

/* Whole pointers in vector registers are left out, which can only add misses. */
static void watch_objects(const struct context *context)
{
	current->steps++;
	for (enum rule rule = 0; rule < RULES; rule++) {
		if (!rule_is_tried(rule))
			continue;

		struct root_visitor visitor = { arena, .visit = pin };

		if (!stepper_scan(rule, context, NULL, &visitor) && rule == RULE_DEFAULT)
			current->refusals++;
		for (struct watched *watched = objects; watched < objects + LOOP_OBJECTS;
		     watched++) {
			watched->seen |= watched->pinned && rule == RULE_PLAIN;
			if (watched->seen && !watched->pinned && !(missed & 1u << rule)) {
				if (rule == RULE_DEFAULT && !watched->lost_at)
					watched->lost_at = context->pc;
				watched->lost_to |= 1u << rule;
				set_protected(watched, true);
			}
			watched->pinned = false;
		}
	}
}

/* Returns false if the address is in no object's pages. */
static bool note_use(uintptr_t address)
{
	for (struct watched *watched = objects; watched < objects + LOOP_OBJECTS; watched++)
		if (address >= align_down(watched->range.start, OS_PAGE_SIZE) &&
		    address < align_up(watched->range.end, OS_PAGE_SIZE)) {
			if (watched->lost_to & ~missed & 1u << RULE_DEFAULT)
				fprintf(stderr,
					"object %td was unpinned at %#lx, then used at %td\n",
					watched - objects, watched->lost_at,
					(ptrdiff_t)(address - watched->range.start));
			missed |= watched->lost_to;
			set_protected(watched, false);
			return true;
		}
	return false;
}

static void on_fault(int number, siginfo_t *info, void *ucontext)
{
	(void)number;
	(void)ucontext;
	if (!note_use((uintptr_t)info->si_addr))
		fatal("the stepped code faulted at %p", info->si_addr);
}

static struct range map(uintptr_t hint, size_t size, int protection)
{
	void *start = mmap((void *)hint, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ASSERT(start != MAP_FAILED && (!hint || start == (void *)hint));
	return (struct range){ (uintptr_t)start, (uintptr_t)start + size };
}

struct range stepper_map_arena(size_t size)
{
	/* Above the heap, in the same kind of place. */
	static uintptr_t next_narrow = 23 * GIB + 64 * MIB;

	return map(heap.is_narrow ? (next_narrow += size) - size : 0, size, PROT_NONE);
}

void stepper_init(void)
{
	/* The handlers' own frames must leave no addresses on the stack that is scanned. */
	static char signal_stack[256 * KIB];
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK };

	if (pgc_init("collector=g1,barrier=none") != 0)
		fatal("%s", pgc_error());
	arena = stepper_map_arena(ARENA_SIZE);
	stack = map(0, STACK_SIZE, PROT_READ | PROT_WRITE);
	ASSERT(sigaltstack(&(stack_t){ signal_stack, 0, sizeof(signal_stack) }, NULL) == 0);
	ASSERT(sigaction(SIGTRAP, &action, NULL) == 0);
	action.sa_sigaction = on_fault;
	ASSERT(sigaction(SIGSEGV, &action, NULL) == 0);
}

void *stepper_object(int number, size_t page_offset, size_t size)
{
	/* A Golomb ruler: no two distances are equal, so no sum finds an object by chance. */
	static const uint8_t marks[LOOP_OBJECTS] = { 29, 68, 2, 85, 40, 0, 75, 24, 55, 6, 76, 43 };
	uintptr_t start = arena.start + (marks[number] + 100) * (4 * MIB) + page_offset;

	objects[number] = (struct watched){ { start, start + size }, .is_protected = true };
	set_protected(&objects[number], false);
	return (void *)start;
}

bool stepper_run(void *function, const uintptr_t arguments[STEPPER_ARGUMENTS], struct tally *tally)
{
	current = tally;
	missed = 0;
	note_use(stepper_call(function, arguments, watch_objects));
	for (struct watched *watched = objects; watched < objects + LOOP_OBJECTS; watched++) {
		set_protected(watched, false);
		*watched = (struct watched){ 0 };
	}
	tally->runs++;
	for (enum rule rule = 0; rule < RULES; rule++)
		tally->missed_runs[rule] += missed >> rule & 1;
	return !(missed & 1u << RULE_DEFAULT);
}

void tally_require_misses(const struct tally *tally)
{
	if (!tally->missed_runs[RULE_PLAIN])
		fatal("plain words missed nothing, so this shows nothing");
	if (tally->has_narrow_code && !tally->missed_runs[RULE_WIDE_ONLY])
		fatal("the rules for plain pointers missed nothing, so this shows nothing");
}

void tally_print(const char *subject, const struct tally *tally)
{
	printf("%-42s %5zu runs %8zu steps; missed by plain words %4zu, register pairs %3zu,",
	       subject, tally->runs, tally->steps, tally->missed_runs[RULE_PLAIN],
	       tally->missed_runs[RULE_REGISTER_PAIRS]);
	if (rule_is_tried(RULE_WIDE_ONLY))
		printf(" wide rules %4zu,", tally->missed_runs[RULE_WIDE_ONLY]);
	printf(" the default %zu; refused %zu\n", tally->missed_runs[RULE_DEFAULT],
	       tally->refusals);
}
