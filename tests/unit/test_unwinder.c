// SPDX-License-Identifier: MIT
/*
 * The unwinder against libdw, at both ends of every row that either sees. Each takes one step from
 * the same random registers and stack, so that two different rules give different values.
 */
#include "roots/hidden/unwind.h"
#include "support/child.h"
#include "support/system_code.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { STACK_WORDS = 1 << 18, DWARF_REGISTERS = 17 };

static uintptr_t stack[STACK_WORDS];
static const struct range stack_range = { (uintptr_t)stack, (uintptr_t)(stack + STACK_WORDS) };
static struct system_code library;
static Dwarf_CFI *tables;
static struct {
	size_t functions, compared, with_expression, declined;
} counts;

#define EXPECT(pc, condition)    \
	((condition) ? (void)0 : \
		       fail_msg("%s+%#lx: %s", library.path, (pc)-library.base, #condition))

/* An address in the given eighth of the stack. */
static uintptr_t random_address(size_t eighth)
{
	return (uintptr_t)&stack[eighth * STACK_WORDS / 8 + random() % (STACK_WORDS / 8)];
}

static uintptr_t stack_word(uintptr_t address)
{
	assert_true(range_contains(stack_range, address) && address % sizeof(*stack) == 0);
	return stack[(address - stack_range.start) / sizeof(*stack)];
}

/* What the operations leave on top. */
static uintptr_t evaluate(const Dwarf_Op *operations, size_t count, const struct context *context,
			  uintptr_t cfa)
{
	uintptr_t values[16] = { 0 }, *top = values;

	for (const Dwarf_Op *operation = operations; operation < operations + count; operation++) {
		assert_true(top < values + ARRAY_SIZE(values) - 1);
		switch (operation->atom) {
		case DW_OP_call_frame_cfa:
			*++top = cfa;
			break;
		case DW_OP_lit0 ... DW_OP_lit31:
			*++top = operation->atom - DW_OP_lit0;
			break;
		case DW_OP_breg0 ... DW_OP_breg31:
			*++top = context->registers[operation->atom - DW_OP_breg0] +
				 operation->number;
			break;
		case DW_OP_bregx:
			*++top = context->registers[operation->number] + operation->number2;
			break;
		case DW_OP_regx:
			*++top = context->registers[operation->number];
			break;
		case DW_OP_deref:
			*top = stack_word(*top);
			break;
		case DW_OP_plus_uconst:
			*top += operation->number;
			break;
		case DW_OP_plus:
			top--, *top += top[1];
			break;
		case DW_OP_and:
			top--, *top &= top[1];
			break;
		case DW_OP_shl:
			top--, *top <<= top[1];
			break;
		case DW_OP_ge:
			top--, *top = (intptr_t)top[0] >= (intptr_t)top[1];
			break;
		case DW_OP_stack_value:
			break;
		default:
			fail_msg("the test does not know the operation %#x", operation->atom);
		}
	}
	return *top;
}

static void compare_registers(Dwarf_Frame *row, const struct context *context, uintptr_t cfa,
			      const struct frame *frame, const struct context *caller)
{
	for (int number = 0; number < DWARF_REGISTERS; number++) {
		const uintptr_t ours =
			number == context_abi.pc ? caller->pc : caller->registers[number];
		Dwarf_Op room[3], *operations;
		size_t count;

		assert_int_equal(dwarf_frame_register(row, number, room, &operations, &count), 0);
		if (!count) {
			/* To libdw, a scratch register that the table omits is undefined. */
			EXPECT(context->pc,
			       ours == context->registers[number] || (operations && !ours));
			continue;
		}

		const uint8_t last = operations[count - 1].atom;
		const uintptr_t place = evaluate(operations, count, context, cfa);
		const bool is_value = last == DW_OP_stack_value || last == DW_OP_regx;

		EXPECT(context->pc, ours == (is_value ? place : stack_word(place)));
		if (frame->profile && context_abi.preserved >> number & 1)
			EXPECT(context->pc, frame->saved >> number & 1);
	}
}

/* Returns the end of libdw's row. */
static uintptr_t compare_step(uintptr_t pc)
{
	struct context context = { pc, random_address(1), .interrupted = true }, caller;
	Dwarf_Op room[3], *operations;
	struct frame frame;
	Dwarf_Frame *row;
	Dwarf_Addr end;
	bool is_signal;
	size_t count;

	for (int i = 0; i < DWARF_REGISTERS; i++)
		context.registers[i] = random_address(2);
	context.registers[context_abi.sp] = context.sp;
	context.registers[context_abi.pc] = pc;
	EXPECT(pc, dwarf_cfi_addrframe(tables, pc - library.base, &row) == 0);

	const int return_column = dwarf_frame_info(row, NULL, &end, &is_signal);
	const enum unwind_result result =
		unwind_step(&context, (struct stacks){ &stack_range, 1 }, &frame, &caller);

	assert_int_equal(dwarf_frame_cfa(row, &operations, &count), 0);

	const uintptr_t cfa = evaluate(operations, count, &context, 0);

	counts.with_expression += count > 1 && result != UNWIND_LOST;
	counts.compared += result != UNWIND_LOST;
	counts.declined += result == UNWIND_LOST;
	assert_int_equal(dwarf_frame_register(row, return_column, room, &operations, &count), 0);
	if (result != UNWIND_LOST) {
		EXPECT(pc, is_signal ? !frame.profile : frame.end == cfa);
		EXPECT(pc, (result == UNWIND_OUTERMOST) == !count);
	}
	if (result == UNWIND_STEPPED)
		compare_registers(row, &context, cfa, &frame, &caller);
	free(row);
	return library.base + end;
}

static void compare_function(const struct unwind_function *function)
{
	uintptr_t pc = function->code.start;
	struct unwind_rows rows;

	counts.functions++;
	for (unwind_rows_begin(&rows, function); unwind_rows_next(&rows);)
		while (pc < rows.row.code.end) {
			uintptr_t end = min_size(compare_step(pc), rows.row.code.end);

			/* In a PLT the CFA depends on the pc. */
			pc = rows.row.cfa.kind == RULE_EXPRESSION ? pc + 1 : end;
			compare_step(pc - 1);
		}
	EXPECT(pc, pc == function->code.end);
}

static void compare_library(const char *name)
{
	skip_in_guest();
	library = system_code(name);
	memset(&counts, 0, sizeof(counts));

	const int file = open(library.path, O_RDONLY);
	Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);

	tables = dwarf_getcfi_elf(elf);
	assert_non_null(tables);
	unwind_refresh();
	for (uintptr_t pc = library.code.start; pc < library.code.end; pc++) {
		struct unwind_function function;
		Dwarf_Frame *row;

		if (unwind_find_function(pc, &function)) {
			EXPECT(pc, pc == function.code.start);
			compare_function(&function);
			pc = function.code.end - 1;
		} else {
			EXPECT(pc, dwarf_cfi_addrframe(tables, pc - library.base, &row) != 0);
		}
	}
	dwarf_cfi_end(tables);
	elf_end(elf);
	close(file);
	print_message(
		"%zu functions, %zu steps compared, %zu of them by an expression, %zu declined\n",
		counts.functions, counts.compared, counts.with_expression, counts.declined);
	assert_true(counts.functions > 2000 && counts.compared > 30000 && counts.with_expression);
	/* Those are in longjmp, where a random register may give a caller below its frame. */
	assert_true(counts.declined <= counts.compared / 2000);
}

static void every_row_of_libc(void **state)
{
	(void)state;
	compare_library("libc.so.6");
}

static void every_row_of_libstdcxx(void **state)
{
	(void)state;
	compare_library("libstdc++.so.6");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_row_of_libc),
		cmocka_unit_test(every_row_of_libstdcxx),
	};

	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = random_address(3);
	elf_version(EV_CURRENT);
	return unwind_init() != 0 || run_suite(tests);
}
