// SPDX-License-Identifier: MIT
#include "roots/hidden/code.h"
#include "os/context.h"
#include "roots/hidden/decode.h"
#include "roots/words.h"

enum { HINTS = 0x18 }; /* in MAP_0F: eight opcodes of prefetches and padding */

/* At most. */
static size_t operand_size(const struct instruction *in)
{
	enum { X87 = 0xd8, X87_STATE_SIZE = 108 };
	static const uint8_t x87_sizes[] = { 4, 4, 4, 10, 8, 8, 4, 10 };

	if (in->map != MAP_ONE_BYTE)
		return in->move.size ?: in->vector_size;
	if ((in->opcode == X87 + 1 || in->opcode == X87 + 5) && (in->reg == 4 || in->reg == 6))
		return X87_STATE_SIZE;
	if ((in->opcode & ~7) == X87)
		return x87_sizes[in->opcode - X87];
	return in->rex & REX_W || in->size == WORD || in->opcode == POP ? WORD : sizeof(uint32_t);
}

static void note_access(const struct instruction *in, struct code_facts *facts)
{
	facts->offset = in->displacement;
	if (in->from == ADDRESS || in->index != NO_REGISTER)
		facts->access = ACCESS_ADDRESS;
	else if (in->action == MOVE && in->to == MEMORY && in->size == WORD)
		facts->access = ACCESS_STORE;
	else
		facts->access = ACCESS_OTHER;
	facts->size = operand_size(in);
}

static void note_address(const struct instruction *in, int frame, struct code_facts *facts)
{
	const bool is_lea = in->from == ADDRESS, is_wide = in->rex & REX_W;
	const bool has_index = in->index != NO_REGISTER;

	if (in->base == RIP || (is_lea && !is_wide) ||
	    (in->map == MAP_0F && (in->opcode & ~7) == HINTS))
		return;
	if (is_lea && has_index && in->index == in->base)
		facts->factor = in->scale + 1;
	else if (has_index)
		facts->index_scale = in->scale;

	if (in->base != frame && in->base != RSP) {
		facts->step = is_lea ? in->displacement : 0;
		facts->displacement = is_lea ? 0 : in->displacement;
		if (has_index && in->base != NO_REGISTER)
			facts->indexed_displacement = in->displacement;
	} else if (in->base == frame && !has_index && !is_lea) {
		facts->loads_half_word = (in->action == MOVE || in->action == SIGN_EXTEND) &&
					 in->from == MEMORY && in->from_size == sizeof(uint32_t);
		facts->uses_word = is_wide && !facts->loads_half_word;
		facts->vector_size = in->move.size < WORD ? 0 : in->move.size;
	}
}

static void note_arithmetic(const struct instruction *in, struct code_facts *facts)
{
	const bool adds = in->action == ADD, subtracts = in->action == SUB;
	const bool is_by_constant = in->from == IMMEDIATE || in->from == ONE;

	facts->steps_in_place = adds || subtracts;
	if (is_by_constant && in->to == RSP)
		facts->realigns = in->action == AND;
	else if (is_by_constant && (adds || subtracts))
		facts->step = adds ? in->immediate : -in->immediate;
	else if ((adds && in->to == in->from) || (in->action == SHL && in->from == ONE))
		facts->factor = 2;
	else if (adds || subtracts || in->action == NEGATE)
		facts->scale = adds ? 1 : -1;
	else if (in->action == MULTIPLY_BY_IMMEDIATE)
		facts->scale = in->immediate;
	else if (in->action == SHL && is_by_constant)
		facts->scale = (uintptr_t)1 << (in->immediate & 63);
}

bool code_next(struct range *code, unsigned int base, struct code_facts *facts)
{
	const int frame = base == context_abi.frame_pointer ? RBP : RSP;
	struct instruction in;

	if (!instruction_decode(*code, &in))
		return false;
	code->start = in.rest.at;
	*facts = (struct code_facts){ .returns = in.to == PC && in.from == STACK, .size = WORD };
	if (in.form == 'j' || in.form == 'J')
		facts->target = code->start + in.immediate;
	facts->may_leave = facts->target || in.to == PC;
	if (in.mode != MODE_REGISTER) {
		note_address(&in, frame, facts);
		if (in.base == frame)
			note_access(&in, facts);
	} else if (in.action == MOVE && in.from == frame && in.to != STACK && in.from_size > 1) {
		facts->access = ACCESS_ADDRESS;
	}
	if (in.size == WORD)
		note_arithmetic(&in, facts);
	return true;
}
