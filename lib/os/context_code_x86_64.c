// SPDX-License-Identifier: MIT
/* A decoder that knows every instruction's length and operand, and a few instructions' meaning. */
#include "os/context_code.h"

#ifdef __x86_64__
#include "os/context.h"

#include <string.h>

/*
 * What follows each opcode, sixteen to a string.
 *   .  nothing     m  ModRM         B, Z  ModRM, then as b, z     g  ModRM; TEST has an immediate
 *   b  1 byte      w  2 bytes       e  3 bytes     c  4 bytes     z  2 or 4     v  2, 4 or 8
 *   o  an address  j, J  a jump     p  a prefix    r  REX         *  another map
 *   x  not understood; that includes int3, which a debugger puts over an instruction's start
 */
/* clang-format off */
static const char one_byte_forms[] =
	"mmmmbzxxmmmmbzx*" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
	"rrrrrrrrrrrrrrrr" "................" "xx*mppppzZbB...." "jjjjjjjjjjjjjjjj"
	"BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.**BZe.w.xbx." "mmmmxxx.mmmmmmmm" "jjjjbbbbcJxj...." "p.pp..gg......mm";
static const char two_byte_forms[] =
	"mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.*x*xxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmxxmmmm"
	"JJJJJJJJJJJJJJJJ" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

enum { REX_W = 8, REX_R = 4, REX_X = 2, REX_B = 1 };
enum { RSP = 4, RBP = 5, NO_REGISTER = -1, RIP = -2 }; /* as instructions number them */
enum { MODE_PLAIN, MODE_DISP8, MODE_DISP32, MODE_REGISTER };
enum { MAP_ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A };
enum { ESCAPE = 0x0f, EVEX = 0x62, OPERAND_SIZE = 0x66, ADDRESS_SIZE = 0x67, VEX2 = 0xc5 };
enum {
	ADD_TO_OPERAND = 0x01,
	ADD_FROM_OPERAND = 0x03,
	ADD_TO_RAX = 0x05,
	SUB_TO_OPERAND = 0x29,
	SUB_FROM_OPERAND = 0x2b,
	SUB_TO_RAX = 0x2d,
	MOVSXD = 0x63,
	IMUL_IMM32 = 0x69,
	IMUL_IMM8 = 0x6b,
	GROUP_IMM32 = 0x81,
	GROUP_IMM8 = 0x83,
	MOV_FROM_OPERAND = 0x8b,
	LEA = 0x8d,
	GROUP_SHIFT = 0xc1,
	GROUP_SHIFT_ONCE = 0xd1,
	GROUP_UNARY = 0xf7,
	GROUP_INCREMENT = 0xff,
	HINTS = 0x18, /* in MAP_0F: eight opcodes of prefetches and padding */
};
enum { GROUP_ADD = 0, GROUP_AND = 4, GROUP_SUB = 5, GROUP_SHL = 4, GROUP_NEG = 3, GROUP_DEC = 1 };

struct instruction {
	struct range rest; /* the code after what has been read; backwards once that ran out */
	uint8_t rex, map, opcode;
	char form;
	bool is_16_bit, has_short_address;
	int disp8_unit;
	int mode, reg, base, index, scale;
	intptr_t displacement, immediate;
};

static intptr_t take(struct instruction *in, size_t size)
{
	uint64_t value = 0;

	in->rest.start += size;
	if (!size || in->rest.start > in->rest.end)
		return 0;
	memcpy(&value, (const void *)(in->rest.start - size), size);
	return (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

/* VEX and EVEX hold REX's bits, all but W inverted. */
static void read_vector_prefix(struct instruction *in)
{
	uint8_t first = take(in, 1);

	in->rex = (uint8_t)~first >> 5 & (in->opcode == VEX2 ? REX_R : REX_R | REX_X | REX_B);
	in->map = in->opcode == VEX2 ? MAP_0F : first & 7;
	if (in->opcode != VEX2 && take(in, 1) & 0x80)
		in->rex |= REX_W;
	/* Right for whole vectors, and too large for broadcasts and scalars. */
	if (in->opcode == EVEX)
		in->disp8_unit = 16 << (take(in, 1) >> 5 & 3);
}

static void read_opcode(struct instruction *in)
{
	do {
		in->opcode = take(in, 1);
		in->form = one_byte_forms[in->opcode];
		in->is_16_bit |= in->opcode == OPERAND_SIZE;
		in->has_short_address |= in->opcode == ADDRESS_SIZE;
		if (in->form == 'r')
			in->rex = in->opcode;
	} while (in->form == 'p' || in->form == 'r');
	if (in->form != '*')
		return;
	in->map = MAP_0F;
	if (in->opcode != ESCAPE)
		read_vector_prefix(in);
	in->opcode = take(in, 1);
	if (in->map == MAP_0F && two_byte_forms[in->opcode] == '*') {
		in->map = in->opcode == 0x38 ? MAP_0F38 : MAP_0F3A;
		in->opcode = take(in, 1);
	}
	in->form = in->map == MAP_0F ? two_byte_forms[in->opcode] : in->map == MAP_0F3A ? 'B' : 'm';
}

static void read_operand(struct instruction *in)
{
	uint8_t modrm = take(in, 1);

	in->mode = modrm >> 6;
	in->reg = modrm >> 3 & 7;
	in->base = modrm & 7;

	bool has_sib = in->mode != MODE_REGISTER && in->base == RSP;

	if (has_sib) {
		uint8_t sib = take(in, 1);
		int index = (sib >> 3 & 7) | (in->rex & REX_X ? 8 : 0);

		in->base = sib & 7;
		in->index = index == RSP ? NO_REGISTER : index;
		in->scale = 1 << (sib >> 6);
	}
	if (in->mode == MODE_PLAIN && in->base == RBP) {
		in->base = has_sib ? NO_REGISTER : RIP;
		in->displacement = take(in, 4);
		return;
	}
	in->base |= in->rex & REX_B ? 8 : 0;
	if (in->mode == MODE_DISP8)
		in->displacement = take(in, 1) * in->disp8_unit;
	else if (in->mode == MODE_DISP32)
		in->displacement = take(in, 4);
}

static size_t immediate_size(const struct instruction *in)
{
	size_t usual = in->is_16_bit && !(in->rex & REX_W) ? 2 : 4;

	switch (in->form) {
	case 'b':
	case 'B':
	case 'j':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'c':
	case 'J':
		return 4;
	case 'z':
	case 'Z':
		return usual;
	case 'v':
		return in->rex & REX_W ? 8 : usual;
	case 'o':
		return in->has_short_address ? 4 : 8;
	case 'g':
		return in->reg > 1 ? 0 : in->opcode == GROUP_UNARY ? usual : 1;
	default:
		return 0;
	}
}

static bool decode(struct range code, struct instruction *in)
{
	*in = (struct instruction){ .rest = code,
				    .disp8_unit = 1,
				    .mode = MODE_REGISTER,
				    .base = NO_REGISTER,
				    .index = NO_REGISTER };
	read_opcode(in);
	if (in->form == 'm' || in->form == 'B' || in->form == 'Z' || in->form == 'g')
		read_operand(in);
	in->immediate = take(in, immediate_size(in));
	return in->form != 'x' && in->rest.start <= in->rest.end;
}

static bool is(const struct instruction *in, uint8_t opcode)
{
	return in->map == MAP_ONE_BYTE && in->opcode == opcode;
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
	else if (in->base != frame || in->index != NO_REGISTER || is_lea)
		return;
	else if (is(in, MOVSXD) || (is(in, MOV_FROM_OPERAND) && !is_wide))
		visitor->visit(visitor, CODE_HALF_SLOT, in->displacement);
	else if (is_wide)
		visitor->visit(visitor, CODE_SLOT, in->displacement);
}

static void survey_arithmetic(const struct instruction *in, struct code_visitor *visitor)
{
	int target = in->mode == MODE_REGISTER ? in->base : NO_REGISTER;

	switch (in->opcode) {
	case ADD_TO_OPERAND:
	case ADD_FROM_OPERAND:
		if (target == (in->reg | (in->rex & REX_R ? 8 : 0)))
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
		if (!decode(code, &in))
			return false;
		if (in.form == 'j' || in.form == 'J')
			visitor->visit(visitor, CODE_JUMP, in.rest.start + in.immediate);
		if (in.mode != MODE_REGISTER)
			survey_address(&in, base == context_abi.frame_pointer ? RBP : RSP, visitor);
		if (in.map == MAP_ONE_BYTE && in.rex & REX_W)
			survey_arithmetic(&in, visitor);
	}
	return true;
}
#endif
