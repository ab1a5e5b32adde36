// SPDX-License-Identifier: MIT
#include "roots/hidden/code.h"

#ifdef __x86_64__
#include "os/context.h"
#include "roots/hidden/decode.h"

static bool is(const struct instruction *in, uint8_t opcode)
{
	return in->map == MAP_ONE_BYTE && in->opcode == opcode;
}

static void survey_slot(const struct instruction *in, struct code_visitor *visitor)
{
	bool is_wide = in->rex & REX_W;

	if (is(in, MOVSXD) || (is(in, MOV_FROM_OPERAND) && !is_wide))
		visitor->visit(visitor, CODE_HALF_SLOT, in->displacement);
	else if (is_wide)
		visitor->visit(visitor, CODE_SLOT, in->displacement);
	if (in->move.size < sizeof(uintptr_t))
		return;
	visitor->visit(visitor, CODE_VECTOR_SLOT, in->displacement);
	visitor->visit(visitor, CODE_VECTOR_SLOT,
		       in->displacement + in->move.size - (intptr_t)sizeof(uintptr_t));
}

static void survey_address(const struct instruction *in, int frame, struct code_visitor *visitor)
{
	bool is_lea = is(in, LEA), is_wide = in->rex & REX_W;

	if (in->base == RIP || (is_lea && !is_wide) ||
	    (in->map == MAP_0F && (in->opcode & ~7) == HINTS))
		return;
	if (is_lea && in->index != NO_REGISTER && in->index == in->base)
		visitor->visit(visitor, CODE_FACTOR, in->scale + 1);
	else if (in->index != NO_REGISTER)
		visitor->visit(visitor, CODE_SCALE, in->scale);

	if (in->index != NO_REGISTER && in->base != NO_REGISTER && in->base != frame &&
	    in->base != RSP)
		visitor->visit(visitor, CODE_INDEXED_DISPLACEMENT, in->displacement);

	if (in->base != frame && in->base != RSP)
		visitor->visit(visitor, is_lea ? CODE_STEP : CODE_DISPLACEMENT, in->displacement);
	else if (in->base == frame && in->index == NO_REGISTER && !is_lea)
		survey_slot(in, visitor);
}

static void survey_arithmetic(const struct instruction *in, struct code_visitor *visitor)
{
	int target = in->mode == MODE_REGISTER ? in->base : NO_REGISTER;

	switch (in->opcode) {
	case ADD_TO_OPERAND:
	case ADD_FROM_OPERAND:
		if (target == register_of(in))
			visitor->visit(visitor, CODE_FACTOR, 2);
		else
			visitor->visit(visitor, CODE_SCALE, 1);
		break;
	case SUB_TO_OPERAND:
	case SUB_FROM_OPERAND:
		visitor->visit(visitor, CODE_SCALE, -1);
		break;
	case GROUP_UNARY:
		if (in->reg == GROUP_NEG)
			visitor->visit(visitor, CODE_SCALE, -1);
		break;
	case ADD_TO_RAX:
		visitor->visit(visitor, CODE_STRIDE, in->immediate);
		break;
	case SUB_TO_RAX:
		visitor->visit(visitor, CODE_STRIDE, -in->immediate);
		break;
	case GROUP_IMM8:
	case GROUP_IMM32:
		if (target == RSP && in->reg == GROUP_AND)
			visitor->visit(visitor, CODE_REALIGNS, 0);
		else if (target != RSP && (in->reg == GROUP_ADD || in->reg == GROUP_SUB))
			visitor->visit(visitor, CODE_STRIDE,
				       in->reg == GROUP_ADD ? in->immediate : -in->immediate);
		break;
	case GROUP_INCREMENT:
		if (in->reg <= GROUP_DEC)
			visitor->visit(visitor, CODE_STRIDE, in->reg == GROUP_DEC ? -1 : 1);
		break;
	case IMUL_IMM8:
	case IMUL_IMM32:
		visitor->visit(visitor, CODE_SCALE, in->immediate);
		break;
	case GROUP_SHIFT:
		if (in->reg == GROUP_SHL)
			visitor->visit(visitor, CODE_SCALE, (uintptr_t)1 << (in->immediate & 63));
		break;
	case GROUP_SHIFT_ONCE:
		if (in->reg == GROUP_SHL)
			visitor->visit(visitor, CODE_FACTOR, 2);
		break;
	default:
		break;
	}
}

bool code_survey(struct range code, unsigned int base, struct code_visitor *visitor)
{
	for (struct instruction in; range_size(code); code = in.rest) {
		if (!instruction_decode(code, &in))
			return false;
		if (in.form == 'j' || in.form == 'J')
			visitor->visit(visitor, CODE_JUMP, in.rest.start + in.immediate);
		if (is(&in, RETURN))
			visitor->visit(visitor, CODE_RETURN, 0);
		if (in.mode != MODE_REGISTER)
			survey_address(&in, base == context_abi.frame_pointer ? RBP : RSP, visitor);
		if (in.map == MAP_ONE_BYTE && in.rex & REX_W)
			survey_arithmetic(&in, visitor);
	}
	return true;
}

static bool may_leave(const struct instruction *in)
{
	return in->form == 'j' || in->form == 'J' || in->form == 'c' || is(in, RETURN) ||
	       (is(in, GROUP_INCREMENT) && in->reg >= GROUP_CALL && in->reg < GROUP_PUSH);
}

bool code_next_access(struct range *code, unsigned int base, struct frame_access *access)
{
	enum { MOV_TO_OPERAND = 0x89, MOV_IMMEDIATE = 0xc7 };
	const int frame = base == context_abi.frame_pointer ? RBP : RSP;
	struct instruction in;

	*access = (struct frame_access){ ACCESS_NONE, .size = sizeof(uintptr_t) };
	if (!instruction_decode(*code, &in))
		return false;
	*code = in.rest;
	access->may_leave = may_leave(&in);
	if (in.form == 'j' || in.form == 'J')
		access->target = in.rest.start + in.immediate;
	if (in.mode == MODE_REGISTER && is(&in, MOV_TO_OPERAND) && register_of(&in) == frame)
		access->kind = ACCESS_ADDRESS;
	if (in.mode == MODE_REGISTER || in.base != frame)
		return true;

	access->offset = in.displacement;
	if (is(&in, LEA) || in.index != NO_REGISTER)
		access->kind = ACCESS_ADDRESS;
	else if (in.rex & REX_W && (is(&in, MOV_TO_OPERAND) || is(&in, MOV_IMMEDIATE)))
		access->kind = ACCESS_STORE;
	else
		access->kind = ACCESS_OTHER;
	if (in.map != MAP_ONE_BYTE)
		access->size = in.move.size ?: in.vector_size;
	else if (!(in.rex & REX_W))
		access->size = sizeof(uint32_t);
	return true;
}
#endif
