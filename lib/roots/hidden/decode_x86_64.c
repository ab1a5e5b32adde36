// SPDX-License-Identifier: MIT
#include "roots/hidden/decode.h"

/*
 * What follows each opcode, sixteen to a string.
 *   .  nothing     m  ModRM         B, Z  ModRM, then as b, z     g  ModRM; TEST has an immediate
 *   b  1 byte      w  2 bytes       e  3 bytes     c  4 bytes     z  2 or 4     v  2, 4 or 8
 *   o  an address  j, J  a jump     p  a prefix    r  REX         *  another map
 *   q  ModRM; AMD's extrq and insertq have 2 bytes
 *   x  not understood; that includes int3, which a debugger puts over an instruction's start
 */
/* clang-format off */
static const char one_byte_forms[] =
	"mmmmbzxxmmmmbzx*" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
	"rrrrrrrrrrrrrrrr" "................" "xx*mppppzZbB...." "jjjjjjjjjjjjjjjj"
	"BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.**BZe.w.xbx." "mmmmxxx.mmmmmmmm" "jjjjbbbbcJxj...." "p.pp..gg......mm";
static const char two_byte_forms[] =
	"mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "......x.*x*xxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.qmmmmmmm"
	"JJJJJJJJJJJJJJJJ" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

/* Places that the encoding names: the operand, the register beside it, and one in the opcode. */
enum { OPERAND = TARGET + 1, REG, NAMED };
/* USUAL is a byte or FULL, by the opcode's lowest bit. The prefixes say what FULL is. */
enum { USUAL, FULL, HALF, BITS_8, BITS_16, BITS_32, BITS_64 };
/* Two groups have a row for each value of `reg`, after the rows of the first two maps. */
enum { GROUP_UNARY = 0xf7, GROUP_INCREMENT = 0xff };
enum { TWO_BYTE = MAP_0F << 8, UNARY = 2 << 8, INCREMENT = UNARY + 8 };

/* In the first two maps, ADD and ROL each stand for eight actions. */
static const struct effect {
	uint8_t action, to, from, width;
	uint8_t from_width; /* if that is another */
} effects[INCREMENT + 8] = {
	[0x00 ... 0x01] = { ADD, OPERAND, .from = REG },
	[0x02 ... 0x03] = { ADD, REG, .from = OPERAND },
	[0x04 ... 0x05] = { ADD, RAX, .from = IMMEDIATE },
	[0x50 ... 0x57] = { MOVE, STACK, NAMED, .width = BITS_64 },
	[0x58 ... 0x5f] = { MOVE, NAMED, STACK, .width = BITS_64 },
	[0x63] = { SIGN_EXTEND, REG, OPERAND, FULL, BITS_32 },
	[0x68] = { MOVE, STACK, IMMEDIATE, .width = BITS_64 },
	[0x6a] = { MOVE, STACK, IMMEDIATE, .width = BITS_64 },
	[0x69] = { MULTIPLY_BY_IMMEDIATE, REG, .from = OPERAND },
	[0x6b] = { MULTIPLY_BY_IMMEDIATE, REG, .from = OPERAND },
	[0x70 ... 0x7f] = { BRANCH, PC, .from = TARGET },
	[0x80 ... 0x83] = { ADD, OPERAND, .from = IMMEDIATE },
	[0x84 ... 0x85] = { TEST, OPERAND, .from = REG },
	[0x86 ... 0x87] = { EXCHANGE, REG, .from = OPERAND },
	[0x88 ... 0x89] = { MOVE, OPERAND, .from = REG },
	[0x8a ... 0x8b] = { MOVE, REG, .from = OPERAND },
	[0x8d] = { MOVE, REG, .from = ADDRESS },
	[0x91 ... 0x97] = { EXCHANGE, RAX, NAMED, .width = FULL },
	[0x98] = { SIGN_EXTEND, RAX, RAX, FULL, HALF },
	[0xa4 ... 0xa5] = { .action = COPY_STRING },
	[0xa8 ... 0xa9] = { TEST, RAX, .from = IMMEDIATE },
	[0xaa ... 0xab] = { .action = FILL_STRING },
	[0xb0 ... 0xb7] = { MOVE, NAMED, IMMEDIATE, .width = BITS_8 },
	[0xb8 ... 0xbf] = { MOVE, NAMED, IMMEDIATE, .width = FULL },
	[0xc0 ... 0xc1] = { ROL, OPERAND, .from = IMMEDIATE },
	[0xc3] = { MOVE, PC, .from = STACK },
	[0xc6 ... 0xc7] = { MOVE, OPERAND, .from = IMMEDIATE },
	[0xc9] = { LEAVE, RBP, STACK, .width = BITS_64 },
	[0xd0 ... 0xd1] = { ROL, OPERAND, .from = ONE },
	[0xd2 ... 0xd3] = { ROL, OPERAND, .from = RCX },
	[0xe8] = { CALL, PC, .from = TARGET },
	[0xe9] = { MOVE, PC, .from = TARGET },
	[0xeb] = { MOVE, PC, .from = TARGET },
	[0xfc ... 0xfd] = { .action = SET_DIRECTION },
	[TWO_BYTE + 0x05] = { .action = STOP }, /* syscall */
	[TWO_BYTE + 0x0b] = { .action = STOP }, /* ud2 */
	[TWO_BYTE + 0x40 ... TWO_BYTE + 0x4f] = { MOVE_IF, REG, OPERAND, .width = FULL },
	[TWO_BYTE + 0x80 ... TWO_BYTE + 0x8f] = { BRANCH, PC, .from = TARGET },
	[TWO_BYTE + 0x90 ... TWO_BYTE + 0x9f] = { MOVE, OPERAND, CONDITION, .width = BITS_8 },
	[TWO_BYTE + 0xaf] = { MULTIPLY, REG, .from = OPERAND },
	[TWO_BYTE + 0xb6] = { MOVE, REG, OPERAND, FULL, BITS_8 },
	[TWO_BYTE + 0xb7] = { MOVE, REG, OPERAND, FULL, BITS_16 },
	[TWO_BYTE + 0xbe] = { SIGN_EXTEND, REG, OPERAND, FULL, BITS_8 },
	[TWO_BYTE + 0xbf] = { SIGN_EXTEND, REG, OPERAND, FULL, BITS_16 },
	[UNARY + 0] = { TEST, OPERAND, .from = IMMEDIATE },
	[UNARY + 2] = { NOT, OPERAND, .from = OPERAND },
	[UNARY + 3] = { NEGATE, OPERAND, .from = OPERAND },
	[INCREMENT + 0] = { ADD, OPERAND, .from = ONE },
	[INCREMENT + 1] = { SUB, OPERAND, .from = ONE },
	[INCREMENT + 2] = { CALL, PC, OPERAND, .width = BITS_64 },
	[INCREMENT + 4] = { MOVE, PC, OPERAND, .width = BITS_64 },
	[INCREMENT + 6] = { MOVE, STACK, OPERAND, .width = BITS_64 },
};

enum { ESCAPE = 0x0f, EVEX = 0x62, VEX2 = 0xc5 };
enum { SEGMENT_FS = 0x64, OPERAND_SIZE = 0x66, ADDRESS_SIZE = 0x67, REPNE = 0xf2, REP = 0xf3 };

static intptr_t take(struct instruction *in, size_t size)
{
	return bytes_signed(&in->rest, size);
}

/* VEX and EVEX hold REX's bits, all but W inverted. */
static void read_vector_prefix(struct instruction *in)
{
	uint8_t first = take(in, 1), second = in->opcode == VEX2 ? first & 0x7f : take(in, 1);

	in->rex = (uint8_t)~first >> 5 & (in->opcode == VEX2 ? REX_R : REX_R | REX_X | REX_B);
	in->rex |= second & 0x80 ? REX_W : 0;
	in->map = in->opcode == VEX2 ? MAP_0F : first & 7;
	in->prefix = second & 3;
	in->source = (uint8_t)~second >> 3 & 15;
	in->vector_size = second & 4 ? 32 : 16;
	in->is_evex = in->opcode == EVEX;
	if (!in->is_evex)
		return;

	uint8_t third = take(in, 1);

	in->vector_size = 16 << min_size(third >> 5 & 3, 2);
	in->source |= third & 8 ? 0 : 16;
	in->has_high_vector = !(first & 0x10);
}

static void note_prefix(struct instruction *in)
{
	in->rex = 0; /* which counts only right before the opcode */
	in->is_16_bit |= in->opcode == OPERAND_SIZE;
	in->has_short_address |= in->opcode == ADDRESS_SIZE;
	in->is_thread_local |= in->opcode == SEGMENT_FS;
	if (in->opcode == REP || in->opcode == REPNE)
		in->prefix = in->opcode == REP ? PREFIX_F3 : PREFIX_F2;
	else if (in->opcode == OPERAND_SIZE && in->prefix == PREFIX_NONE)
		in->prefix = PREFIX_66;
}

static void read_opcode(struct instruction *in)
{
	do {
		in->opcode = take(in, 1);
		in->form = one_byte_forms[in->opcode];
		if (in->form == 'p')
			note_prefix(in);
		else if (in->form == 'r')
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

/* The opcodes are named as without VEX, and for integers. Their twins move the same bytes. */
static struct vector_move move_of(const struct instruction *in)
{
	const uint8_t whole = in->vector_size, scalar = in->rex & REX_W ? 8 : 4;
	const uint8_t by_prefix[] = { whole, whole, [PREFIX_F3] = 4, [PREFIX_F2] = 8 };
	const bool is_odd = in->opcode & 1, has_prefix = in->prefix != PREFIX_NONE;

	switch (in->map << 8 | in->opcode) {
	case MAP_0F << 8 | 0x10 ... MAP_0F << 8 | 0x11: /* movups, movss, movsd */
		return (struct vector_move){ by_prefix[in->prefix], is_odd, LANE_ONLY, false };
	case MAP_0F << 8 | 0x12 ... MAP_0F << 8 | 0x13: /* movlps */
	case MAP_0F << 8 | 0x16 ... MAP_0F << 8 | 0x17: /* movhps; F2 and F3 make both duplicate */
		return (struct vector_move){ in->prefix <= PREFIX_66 ? 8 : 0, is_odd,
					     in->opcode & 4 ? LANE_HIGH : LANE_LOW, false };
	case MAP_0F << 8 | 0x28 ... MAP_0F << 8 | 0x29: /* movaps */
	case MAP_0F << 8 | 0x2b: /* movntps */
		return (struct vector_move){ whole, is_odd, LANE_ONLY, false };
	case MAP_0F << 8 | 0x6c: /* punpcklqdq */
		return (struct vector_move){ whole == 16 ? 8 : 0, false, LANE_HIGH, false };
	case MAP_0F << 8 | 0x6e: /* movd */
		return (struct vector_move){ has_prefix ? scalar : 0, false, LANE_ONLY, true };
	case MAP_0F << 8 | 0x7e: /* movq, or movd the other way */
		if (in->prefix == PREFIX_F3)
			return (struct vector_move){ 8, false, LANE_ONLY, false };
		return (struct vector_move){ has_prefix ? scalar : 0, true, LANE_ONLY, true };
	case MAP_0F << 8 | 0xd6: /* movq */
		return (struct vector_move){ 8, true, LANE_ONLY, false };
	case MAP_0F << 8 | 0x6f: /* movdqu */
	case MAP_0F << 8 | 0x7f:
	case MAP_0F << 8 | 0xe7: /* movntdq */
		return (struct vector_move){ has_prefix ? whole : 0, in->opcode != 0x6f, LANE_ONLY,
					     false };
	case MAP_0F << 8 | 0xc4: /* pinsrw */
		return (struct vector_move){ 2, false, LANE_NAMED, true };
	case MAP_0F3A << 8 | 0x14 ... MAP_0F3A << 8 | 0x15: /* pextrb, pextrw */
		return (struct vector_move){ 1 + is_odd, true, LANE_NAMED, true };
	case MAP_0F3A << 8 | 0x16: /* pextrd */
	case MAP_0F3A << 8 | 0x22: /* pinsrd */
		return (struct vector_move){ scalar, in->opcode == 0x16, LANE_NAMED, true };
	case MAP_0F3A << 8 | 0x20: /* pinsrb */
		return (struct vector_move){ 1, false, LANE_NAMED, true };
	case MAP_0F3A << 8 | 0x18 ... MAP_0F3A << 8 | 0x19: /* vinsertf128, vextractf128 */
	case MAP_0F3A << 8 | 0x38 ... MAP_0F3A << 8 | 0x39:
		return (struct vector_move){ 16, is_odd, LANE_NAMED, false };
	default:
		return (struct vector_move){ 0 };
	}
}

/* EVEX counts in operands. That of an instruction which is no move is taken for a whole vector. */
static int disp8_unit(const struct instruction *in)
{
	return !in->is_evex ? 1 : in->move.size ?: in->vector_size;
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
		in->displacement = take(in, 1) * disp8_unit(in);
	else if (in->mode == MODE_DISP32)
		in->displacement = take(in, 4);
}

static size_t immediate_size(const struct instruction *in)
{
	static const uint8_t fixed['z' + 1] = {
		['b'] = 1, ['B'] = 1, ['j'] = 1, ['w'] = 2, ['e'] = 3, ['c'] = 4, ['J'] = 4,
	};
	const size_t usual = in->is_16_bit && !(in->rex & REX_W) ? 2 : 4;

	switch (in->form) {
	case 'z':
	case 'Z':
		return usual;
	case 'v':
		return in->rex & REX_W ? 8 : usual;
	case 'o':
		return in->has_short_address ? 4 : 8;
	case 'g':
		return in->reg > 1 ? 0 : in->opcode == GROUP_UNARY ? usual : 1;
	case 'q':
		return in->prefix != PREFIX_NONE && !in->is_evex ? 2 : 0;
	default:
		return fixed[(uint8_t)in->form];
	}
}

static struct effect effect_of(const struct instruction *in)
{
	const unsigned int code = in->map << 8 | in->opcode;

	if (in->map > MAP_0F || in->source != NO_REGISTER)
		return (struct effect){ .action = PASS };
	if ((code | 1) == GROUP_UNARY || (code | 1) == GROUP_INCREMENT)
		return effects[((code | 1) == GROUP_UNARY ? UNARY : INCREMENT) + in->reg];

	/* The first 64 opcodes have the choice among eight in their upper bits. */
	struct effect effect = effects[code < 64 ? code % 8 : code];

	if (effect.action == ADD || effect.action == ROL)
		effect.action += code < 64 ? (int)code / 8 : in->reg;
	return effect;
}

static int resolve(const struct instruction *in, int place)
{
	if (place == OPERAND)
		return in->mode == MODE_REGISTER ? in->base : MEMORY;
	if (place == NAMED)
		return (in->opcode & 7) | (in->rex & REX_B ? 8 : 0);
	return place == REG ? register_of(in) : place;
}

static void note_effect(struct instruction *in, struct effect effect)
{
	const uint8_t full = in->rex & REX_W ? 8 : in->is_16_bit ? 2 : 4;
	const uint8_t sizes[] = { in->opcode & 1 ? full : 1, full, full / 2, 1, 2, 4, 8 };

	in->action = effect.action;
	in->to = resolve(in, effect.to);
	in->from = resolve(in, effect.from);
	in->size = sizes[effect.width];
	in->from_size = sizes[effect.from_width ?: effect.width];
	in->immediate += effect.from == ONE;
}

bool instruction_decode(struct range code, struct instruction *in)
{
	*in = (struct instruction){ .rest = { .at = code.start, .end = code.end },
				    .vector_size = 16,
				    .source = NO_REGISTER,
				    .mode = MODE_REGISTER,
				    .base = NO_REGISTER,
				    .index = NO_REGISTER };
	read_opcode(in);
	if (in->map != MAP_ONE_BYTE)
		in->move = move_of(in);
	if (in->form == 'm' || in->form == 'B' || in->form == 'Z' || in->form == 'g' ||
	    in->form == 'q')
		read_operand(in);
	/* Between two registers, that opcode is movhlps. */
	if (in->move.lane == LANE_LOW && in->mode == MODE_REGISTER)
		in->move.lane = LANE_LOW_FROM_HIGH;
	in->immediate = take(in, immediate_size(in));
	note_effect(in, effect_of(in));
	/* With another `reg`, pop is the prefix of AMD's XOP. */
	return in->form != 'x' && !in->rest.failed &&
	       !(in->map == MAP_ONE_BYTE && in->opcode == POP && in->reg);
}
