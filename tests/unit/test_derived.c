// SPDX-License-Identifier: MIT
/* Hidden pointers in unusual stacks, and under the real collectors. tests/hidden has the loops. */
#include <pagegc.h>

#include "support/child.h"
#include "roots/hidden/derived.h"
#include "roots/hidden/unwind.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* A heap that is not there: scanning never looks into it. */
#define BOUNDS ((struct range){ 0x200080000000, 0x2000c0000000 })
#define TARGET (BOUNDS.start + 512 * MIB)
#define INDEX 1000003

#define opaque(value) __asm__ volatile("" : "+r"(value))

static struct {
	struct root_visitor visitor;
	bool found, complete;
	size_t bytes;
	uintptr_t cut_pointer;
	struct range own_stack, other_stack;
} scan;

static void record(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	CHECK(range.start < range.end);
	scan.found |= range_contains(range, TARGET);
	scan.bytes += range_size(range);
}

static void record_piece(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	scan.found |= range_contains(range, scan.cut_pointer);
	scan.bytes += range_size(range);
}

static void scan_context(const struct context *context, const struct range *stacks, size_t count)
{
	scan.visitor = (struct root_visitor){ BOUNDS, .visit = record };
	scan.found = false;
	scan.bytes = 0;
	unwind_refresh();
	derived_scan(context, stacks, count, &scan.visitor);
	scan.complete = !scan.visitor.is_incomplete;
}

static no_inline void scan_here(void)
{
	struct context context;

	context_capture(&context);

	bool on_own = range_contains(scan.own_stack, context.sp);
	struct range stacks[] = {
		{ context.sp, on_own ? scan.own_stack.end : scan.other_stack.end }, scan.own_stack
	};

	scan_context(&context, stacks, on_own ? 1 : 2);
}

/* During the call, no word holds base + 8 * INDEX. */
static no_inline uintptr_t hide_across(uintptr_t base, void (*callee)(void))
{
	uintptr_t index = INDEX;

	opaque(base);
	opaque(index);
	callee();
	opaque(base);
	opaque(index);
	return base + 8 * index;
}

static void find_own_stack(void)
{
	pthread_attr_t attributes;
	void *start;
	size_t size;

	CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
	CHECK(pthread_attr_getstack(&attributes, &start, &size) == 0);
	pthread_attr_destroy(&attributes);
	scan.own_stack = (struct range){ (uintptr_t)start, (uintptr_t)start + size };
}

static void *hide_target(void *callee)
{
	find_own_stack();
	CHECK(hide_across(TARGET - (uintptr_t)8 * INDEX, callee) == TARGET);
	return NULL;
}

static void run_on_large_stack(void *(*start)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 32 * MIB);
	assert_int_equal(pthread_create(&thread, &attributes, start, argument), 0);
	pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
}

static void expect_found(void (*callee)(void), bool complete)
{
	scan.found = false;
	run_on_large_stack(hide_target, callee);
	assert_true(scan.found);
	assert_int_equal(scan.complete, complete);
}

/* Every frame holds values of its own, far more than one group could. */
static no_inline void descend(uintptr_t depth)
{
	uintptr_t pointer = BOUNDS.start + 64 * depth;

	opaque(pointer);
	if (depth)
		descend(depth - 1);
	else
		scan_here();
	opaque(pointer);
	opaque(depth);
}

static void scan_deep(void)
{
	descend(100000);
}

static void below_100000_frames(void **state)
{
	(void)state;
	expect_found(scan_deep, true);
}

static void on_signal(int number)
{
	(void)number;
	descend(2000);
}

static void scan_in_handler(void)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };

	CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
}

static void scan_on_signal_stack(void)
{
	static char stack[MIB];

	scan.other_stack = (struct range){ (uintptr_t)stack, (uintptr_t)stack + sizeof(stack) };
	CHECK(sigaltstack(&(stack_t){ stack, 0, sizeof(stack) }, NULL) == 0);
	scan_in_handler();
}

/* An unwinder that got lost in between would find too many values there. */
static no_inline void call_beyond_clutter(void (*callee)(void))
{
	uintptr_t clutter[2000];

	for (size_t i = 0; i < ARRAY_SIZE(clutter); i++)
		clutter[i] = i % 2 ? i : BOUNDS.start + 4096 * i;
	__asm__ volatile("" : : "r"(clutter) : "memory");
	callee();
	__asm__ volatile("" : : "r"(clutter) : "memory");
}

static void clutter_then_signal(void)
{
	call_beyond_clutter(scan_in_handler);
}

static void clutter_then_signal_stack(void)
{
	call_beyond_clutter(scan_on_signal_stack);
}

static void below_a_signal_handler(void **state)
{
	(void)state;
	expect_found(clutter_then_signal, true);
	expect_found(clutter_then_signal_stack, true);
}

static void clutter_then_scan(void)
{
	call_beyond_clutter(scan_here);
}

static void a_local_array_is_not_paired(void **state)
{
	(void)state;
	expect_found(clutter_then_scan, true);
	assert_in_range(scan.bytes, 1, 64 * KIB);
}

void scan_without_table(void);
__attribute__((used)) static void (*const scan_here_pointer)(void) = scan_here;
__asm__(".pushsection .text\n"
	"scan_without_table: push %rax\n"
	"call *scan_here_pointer(%rip)\n"
	"pop %rax\n"
	"ret\n"
	".popsection");

static void clutter_then_no_table(void)
{
	call_beyond_clutter(scan_without_table);
}

static void below_code_without_a_table(void **state)
{
	(void)state;
	expect_found(scan_without_table, false);
	expect_found(clutter_then_no_table, false);
}

/* Every function is understood, and no unwind rule reads outside the stack that it is given. */
static void any_instruction_of_libc_with_any_registers(void **state)
{
	uintptr_t start = (uintptr_t)dlsym(RTLD_DEFAULT, "abort"), stack[64];
	struct range bounds = { (uintptr_t)stack, (uintptr_t)(stack + ARRAY_SIZE(stack)) };
	size_t functions = 0, with_slots = 0;
	static struct profile profile;

	(void)state;
	for (uintptr_t pc = start; pc < start + MIB; pc++) {
		struct unwind_function function;

		if (!unwind_find_function(pc, &function))
			continue;
		profile_function(&function, &profile);
		functions++;
		with_slots += profile.knows_slots;

		struct context context = { pc + random() % range_size(function.code),
					   bounds.start + 128, .interrupted = true };

		for (size_t i = 0; i < ARRAY_SIZE(stack); i++) {
			uintptr_t origins[] = { 0, start, bounds.start, BOUNDS.start };

			stack[i] = origins[random() % 4] + random() % (i % 2 ? 512 : MIB);
		}
		memcpy(context.registers, stack, sizeof(context.registers));
		context.registers[context_abi.sp] = context.sp;
		scan_context(&context, &bounds, 1);
		pc = function.code.end - 1;
	}
	assert_true(functions > 1000);
	/* The others are cold parts, or realign their frames. */
	assert_true(with_slots > functions * 9 / 10);
}

/* As a copy leaves them that starts `cut` bits before a word: each piece beside other data. */
static no_inline void cut_across(unsigned int cut, void (*callee)(void))
{
	uintptr_t head = 7, tail = 9;

	opaque(head);
	opaque(tail);
	head |= scan.cut_pointer << (64 - cut);
	tail = tail << (64 - cut) | scan.cut_pointer >> cut;
	opaque(head);
	opaque(tail);
	callee();
	opaque(head);
	opaque(tail);
}

/* A variable for each piece, and not side by side. */
static no_inline void cut_into_slots(unsigned int cut, void (*callee)(void))
{
	volatile uintptr_t slots[] = { scan.cut_pointer >> cut, 1,
				       scan.cut_pointer << (64 - cut) >> (64 - cut) };

	callee();
	(void)slots[0];
	(void)slots[2];
}

static no_inline void misalign(unsigned int cut, void (*callee)(void))
{
	uintptr_t words[3] = { 0 };

	memcpy((char *)&words[1] - cut / 8, &(uintptr_t){ scan.cut_pointer }, sizeof(uintptr_t));
	__asm__ volatile("" : : "r"(words) : "memory");
	callee();
	__asm__ volatile("" : : "r"(words) : "memory");
}

static void scan_for_pieces(void)
{
	struct context context;

	context_capture(&context);
	scan.visitor =
		(struct root_visitor){ BOUNDS, .visit = record_piece, .spares_callers = true };
	scan.found = false;
	scan.bytes = 0;
	unwind_refresh();
	derived_scan(&context, &(struct range){ context.sp, scan.own_stack.end }, 1, &scan.visitor);
}

static void a_pointer_cut_at_any_byte(void **state)
{
	void (*const forms[])(unsigned int, void (*)(void)) = { cut_across, cut_into_slots,
								misalign };

	(void)state;
	find_own_stack();
	scan.cut_pointer = TARGET + 0x12345600;
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		/* From the sixth byte on, a head in a variable of its own is a plain word. */
		for (unsigned int cut = 8; cut < (forms[i] == cut_into_slots ? 48 : 64); cut += 8) {
			/* Another first byte, so that no piece of an earlier round can help. */
			scan.cut_pointer += 4;
			forms[i](cut, scan_for_pieces);
			assert_true(scan.found);
		}
	}
}

/* Every value of 16 bits, of either sign and width, and so that of the heap's top bytes too. */
static no_inline void descend_with_integers(int depth)
{
	volatile long wide = depth, negative = -depth;
	volatile int narrow = depth, narrow_negative = -depth;
	uintptr_t few = depth % 300;

	opaque(few);
	if (depth)
		descend_with_integers(depth - 1);
	else
		scan_for_pieces();
	opaque(few);
	(void)(wide + negative + narrow + narrow_negative);
}

static void *scan_integers(void *unused)
{
	/* Above lie canaries, which are random. */
	scan.own_stack.end = (uintptr_t)__builtin_frame_address(0);
	descend_with_integers(UINT16_MAX);
	return unused;
}

static void small_integers_join_into_nothing(void **state)
{
	(void)state;
	run_on_large_stack(scan_integers, NULL);
	assert_int_equal(scan.bytes, 0);
}

enum { SIZE = 8000, FILLING = 0x5a };

static no_inline uintptr_t new_hidden_object(void)
{
	uintptr_t base =
		(uintptr_t)memset(pgc_new_bytes(SIZE), FILLING, SIZE) - (uintptr_t)8 * INDEX;

	opaque(base);
	return base;
}

static void collect_and_reuse(void)
{
	scrub_stack();
	for (int round = 0; round < 4; round++) {
		round % 2 ? pgc_collect() : pgc_collect_young();
		for (int i = 0; i < 100; i++)
			memset(pgc_new_bytes(SIZE), 0, SIZE);
	}
}

static void hide_from_own_collection(void)
{
	const char *object = (const char *)hide_across(new_hidden_object(), collect_and_reuse);

	for (size_t i = 0; i < SIZE; i++)
		CHECK(object[i] == FILLING);
}

static void the_collecting_threads_own_frames(void **state)
{
	(void)state;
	expect_success_on_each_collector("heap-max=32m", hide_from_own_collection);
}

static bool finished;

static no_inline void renew(void **pair, int filling)
{
	for (int i = 0; i < 2; i++)
		pair[i] = memset(pgc_new_bytes(SIZE), filling, SIZE);
}

/* Only the heap refers to the operands, and glibc holds one as a distance from the other. */
static void *compare_until_finished(void *unused)
{
	void *volatile *pair = pgc_new_pointers(2);

	for (int round = 0; !READ_ONCE(finished); round++) {
		renew((void **)pair, round | 1);
		scrub_stack();
		for (int i = 0; i < 200; i++)
			CHECK(memcmp(pair[0], pair[1], SIZE) == 0);
	}
	return unused;
}

static void collect_under_memcmp(void)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, compare_until_finished, NULL) == 0);
	for (int round = 0; round < (in_guest() ? 20 : 200); round++) {
		pgc_collect_young();
		for (int i = 0; i < 20; i++)
			memset(pgc_new_bytes(SIZE), 0, SIZE);
	}
	WRITE_ONCE(finished, true);
	CHECK(pthread_join(thread, NULL) == 0);
}

static void a_thread_stopped_in_memcmp(void **state)
{
	(void)state;
	expect_success_on_each_collector("heap-max=32m", collect_under_memcmp);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_integers_join_into_nothing),
		cmocka_unit_test(a_pointer_cut_at_any_byte),
		cmocka_unit_test(the_collecting_threads_own_frames),
		cmocka_unit_test(a_thread_stopped_in_memcmp),
		cmocka_unit_test(below_100000_frames),
		cmocka_unit_test(below_a_signal_handler),
		cmocka_unit_test(a_local_array_is_not_paired),
		cmocka_unit_test(below_code_without_a_table),
		cmocka_unit_test(any_instruction_of_libc_with_any_registers),
	};

	return derived_init() != 0 || run_suite(tests);
}
