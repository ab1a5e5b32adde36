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
enum { POP = 0x8f }; /* to the operand */
enum { PREFIX_NONE, PREFIX_66, PREFIX_F3, PREFIX_F2 };

/* Where a value comes from or goes. The general registers come first. */
enum place {
	GENERAL_REGISTERS = 16,
	MEMORY = GENERAL_REGISTERS, /* the operand's */
	STACK, /* popped, or pushed */
	PC,
	/* These are only read. */
	IMMEDIATE,
	ONE, /* an immediate that is implied */
	ADDRESS, /* of the operand */
	CONDITION,
	TARGET, /* of a direct jump or call */
};

/* What an instruction does to one place, with the value of another. */
/* clang-format off */
enum action {
	PASS, /* anything else */
	ADD, OR, ADC, SBB, AND, SUB, XOR, CMP,
	ROL, ROR, RCL, RCR, SHL, SHR, SAL, SAR,
	TEST, NOT, NEGATE, MULTIPLY, MULTIPLY_BY_IMMEDIATE, SIGN_EXTEND,
	MOVE, MOVE_IF, EXCHANGE, BRANCH, CALL, LEAVE, COPY_STRING, FILL_STRING, SET_DIRECTION, STOP,
};
/* clang-format on */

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
	uint8_t action, to, from, size, from_size; /* unless it is about vectors */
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
