/* SPDX-License-Identifier: MIT */
/* A decoder of x86-64 that knows every instruction's length and operands. For this folder. */
#pragma once
#include "roots/hidden/bytes.h"

enum { MAX_INSTRUCTION_SIZE = 15 };
enum { REX_W = 8, REX_R = 4, REX_X = 2, REX_B = 1 };
/* As instructions number them, which is not as DWARF does. */
enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, NO_REGISTER = -1, RIP = -2 };
enum { MODE_PLAIN, MODE_DISP8, MODE_DISP32, MODE_REGISTER };
enum { MAP_ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A };
enum { PREFIX_NONE, PREFIX_66, PREFIX_F3, PREFIX_F2 };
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
	MOV_TO_OPERAND = 0x89,
	MOV_FROM_OPERAND = 0x8b,
	LEA = 0x8d,
	GROUP_SHIFT = 0xc1,
	RETURN = 0xc3,
	MOV_IMMEDIATE = 0xc7,
	GROUP_SHIFT_ONCE = 0xd1,
	GROUP_UNARY = 0xf7,
	GROUP_INCREMENT = 0xff,
	HINTS = 0x18, /* in MAP_0F: eight opcodes of prefetches and padding */
};
/* What `reg` selects in each of those groups. */
enum { GROUP_ADD, GROUP_OR, GROUP_ADC, GROUP_SBB, GROUP_AND, GROUP_SUB, GROUP_XOR, GROUP_CMP };
enum { GROUP_SHL = 4, GROUP_SHR, GROUP_SAR = 7 };
enum { GROUP_TEST, GROUP_NOT = 2, GROUP_NEG };
enum { GROUP_INC, GROUP_DEC, GROUP_CALL, GROUP_JMP = 4, GROUP_PUSH = 6 };

/* A copy between the vector register `reg` and the operand. */
struct vector_move {
	uint8_t size; /* 0 if the instruction is none */
	bool is_store; /* to the operand */
	enum __attribute__((packed)) {
		LANE_ONLY, /* the first, and a load clears the others */
		LANE_LOW,
		LANE_LOW_FROM_HIGH, /* of another vector */
		LANE_HIGH,
		LANE_NAMED, /* by the immediate */
	} lane;
	bool is_general; /* an operand that is a register is not a vector */
};

struct instruction {
	struct bytes rest; /* the code after what has been read */
	uint8_t rex, map, opcode, prefix;
	char form; /* a letter of the decoder's table */
	bool is_16_bit, has_short_address, is_thread_local;
	bool is_evex, has_high_vector;
	uint8_t vector_size;
	struct vector_move move;
	int mode, reg, base, index, scale;
	int source; /* VEX's additional register */
	intptr_t displacement, immediate;
};

/* Reads the first instruction of `code`. Returns false if that is not understood. */
bool instruction_decode(struct range code, struct instruction *in);

static inline int register_of(const struct instruction *in)
{
	return in->reg | (in->rex & REX_R ? 8 : 0);
}
