// SPDX-License-Identifier: MIT
#include "roots/hidden/code.h"

#ifdef __x86_64__
#include "os/context.h"
#include "roots/hidden/decode.h"

static bool is(const struct instruction *in, uint8_t opcode)
{
	return in->map == MAP_ONE_BYTE && in->opcode == opcode;
}

/* At most. */
static size_t operand_size(const struct instruction *in)
{
	enum { X87 = 0xd8, POP = 0x8f, X87_STATE_SIZE = 108 };
	static const uint8_t x87_sizes[] = { 4, 4, 4, 10, 8, 8, 4, 10 };
	const bool is_stack_word =
		is(in, POP) || (is(in, GROUP_INCREMENT) && in->reg >= GROUP_CALL);

	if (in->map != MAP_ONE_BYTE)
		return in->move.size ?: in->vector_size;
	if ((is(in, X87 + 1) || is(in, X87 + 5)) && (in->reg == 4 || in->reg == 6))
		return X87_STATE_SIZE;
	if ((in->opcode & ~7) == X87)
		return x87_sizes[in->opcode - X87];
	return in->rex & REX_W || is_stack_word ? sizeof(uintptr_t) : sizeof(uint32_t);
}

static void note_access(const struct instruction *in, struct code_facts *facts)
{
	facts->offset = in->displacement;
	if (is(in, LEA) || in->index != NO_REGISTER)
		facts->access = ACCESS_ADDRESS;
	else if (in->rex & REX_W && (is(in, MOV_TO_OPERAND) || is(in, MOV_IMMEDIATE)))
		facts->access = ACCESS_STORE;
	else
		facts->access = ACCESS_OTHER;
	facts->size = operand_size(in);
}

static void note_address(const struct instruction *in, int frame, struct code_facts *facts)
{
	const bool is_lea = is(in, LEA), is_wide = in->rex & REX_W;
	const bool has_index = in->index != NO_REGISTER;

	if (in->base == RIP || (is_lea && !is_wide) ||
	    (in->map == MAP_0F && (in->opcode & ~7) == HINTS))
		return;
	if (is_lea && has_index && in->index == in->base)
		facts->factor = in->scale + 1;
	else if (has_index)
		facts->index_scale = in->scale;

	if (in->base != frame && in->base != RSP) {
		*(is_lea ? &facts->step : &facts->displacement) = in->displacement;
		if (has_index && in->base != NO_REGISTER)
			facts->indexed_displacement = in->displacement;
	} else if (in->base == frame && !has_index && !is_lea) {
		facts->loads_half_word = is(in, MOVSXD) || (is(in, MOV_FROM_OPERAND) && !is_wide);
		facts->uses_word = is_wide && !facts->loads_half_word;
		facts->vector_size = in->move.size < sizeof(uintptr_t) ? 0 : in->move.size;
	}
}

static void note_arithmetic(const struct instruction *in, struct code_facts *facts)
{
	const int target = in->mode == MODE_REGISTER ? in->base : NO_REGISTER;
	const bool is_group = is(in, GROUP_IMM8) || is(in, GROUP_IMM32);
	const bool adds = is(in, ADD_TO_OPERAND) || is(in, ADD_FROM_OPERAND);

	facts->steps_in_place = !is(in, LEA);
	if (is_group && target == RSP)
		facts->realigns = in->reg == GROUP_AND;
	else if (is(in, ADD_TO_RAX) || (is_group && in->reg == GROUP_ADD))
		facts->step = in->immediate;
	else if (is(in, SUB_TO_RAX) || (is_group && in->reg == GROUP_SUB))
		facts->step = -in->immediate;
	else if (is(in, GROUP_INCREMENT) && in->reg <= GROUP_DEC)
		facts->step = in->reg == GROUP_DEC ? -1 : 1;
	else if ((adds && target == register_of(in)) ||
		 (is(in, GROUP_SHIFT_ONCE) && in->reg == GROUP_SHL))
		facts->factor = 2;
	else if (adds)
		facts->scale = 1;
	else if (is(in, SUB_TO_OPERAND) || is(in, SUB_FROM_OPERAND) ||
		 (is(in, GROUP_UNARY) && in->reg == GROUP_NEG))
		facts->scale = -1;
	else if (is(in, IMUL_IMM8) || is(in, IMUL_IMM32))
		facts->scale = in->immediate;
	else if (is(in, GROUP_SHIFT) && in->reg == GROUP_SHL)
		facts->scale = (uintptr_t)1 << (in->immediate & 63);
}

bool code_next(struct range *code, unsigned int base, struct code_facts *facts)
{
	const int frame = base == context_abi.frame_pointer ? RBP : RSP;
	struct instruction in;

	if (!instruction_decode(*code, &in))
		return false;
	code->start = in.rest.at;
	*facts = (struct code_facts){ .returns = is(&in, RETURN), .size = sizeof(uintptr_t) };
	if (in.form == 'j' || in.form == 'J')
		facts->target = code->start + in.immediate;
	facts->may_leave =
		facts->target || facts->returns || in.form == 'c' ||
		(is(&in, GROUP_INCREMENT) && in.reg >= GROUP_CALL && in.reg < GROUP_PUSH);
	if (in.mode != MODE_REGISTER) {
		note_address(&in, frame, facts);
		if (in.base == frame)
			note_access(&in, facts);
	} else if (is(&in, MOV_TO_OPERAND) && register_of(&in) == frame) {
		facts->access = ACCESS_ADDRESS;
	}
	if (in.rex & REX_W)
		note_arithmetic(&in, facts);
	return true;
}
#endif
