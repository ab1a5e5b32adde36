// SPDX-License-Identifier: MIT
#include "roots/hidden/lookahead.h"

#ifdef __x86_64__
#include "roots/hidden/decode.h"
#include "roots/words.h"

#include <string.h>
#include <ucontext.h>

enum { GENERAL_REGISTERS = 16, VECTOR_SIZE = CONTEXT_VECTOR_WORDS * WORD, STEPS_AFTER_COPY = 64 };
enum { CARRY = 1 << 0, ZERO = 1 << 6, SIGN = 1 << 7, BACKWARDS = 1 << 10, OVERFLOW = 1 << 11 };

struct machine {
	uintptr_t pc, flags, thread_pointer, registers[GENERAL_REGISTERS];
	struct vectors vectors;
	uintptr_t origins[CONTEXT_VECTORS]; /* where each was loaded from; 0 if that was not seen */
	uintptr_t distance; /* from the latest copy's destination to its source */
	bool has_copied, leaves_loops, has_stopped;
	struct instruction in;
};

/* Where a value comes from or goes. The general registers come first, by number. */
enum place {
	OPERAND = GENERAL_REGISTERS, /* a register or MEMORY */
	MEMORY,
	REG, /* the register beside the operand */
	NAMED, /* the register in the opcode */
	STACK, /* popped, or pushed */
	PC,
	/* These are only read. */
	IMMEDIATE,
	ONE,
	ADDRESS, /* of the operand */
	CONDITION,
	TARGET, /* of a direct jump or call */
};

/* USUAL is a byte or FULL, by the opcode's lowest bit. The prefixes say what FULL is. */
enum width { USUAL, FULL, HALF, BITS_8, BITS_16, BITS_32, BITS_64 };

/* An instruction that is not about vectors does this to `to`, with the value of `from`. */
struct effect {
	enum __attribute__((packed)) {
		PASS,
		/* In the order of GROUP_ADD and its kin. */
		/* clang-format off */
		ADD, OR, ADC, SBB, AND, SUB, XOR, CMP,
		TEST, NOT, NEGATE, SHIFT, MULTIPLY, SCALE, SIGN_EXTEND,
		MOVE, MOVE_IF, EXCHANGE, BRANCH, CALL, LEAVE, COPY_STRING, FILL_STRING, DIRECT, STOP,
		/* clang-format on */
	} action;
	uint8_t to, from, width;
	uint8_t from_width; /* if that is another */
};

/* Two groups tell their members by `reg`. Their rows follow those of the two maps. */
enum { TWO_BYTE = MAP_0F << 8, UNARY = 2 << 8, INCREMENT = UNARY + 8 };

static const struct effect effects[INCREMENT + 8] = {
	[0x00 ... 0x01] = { ADD, OPERAND, REG },
	[0x02 ... 0x03] = { ADD, REG, OPERAND },
	[0x04 ... 0x05] = { ADD, RAX, IMMEDIATE },
	[0x50 ... 0x57] = { MOVE, STACK, NAMED, BITS_64 },
	[0x58 ... 0x5f] = { MOVE, NAMED, STACK, BITS_64 },
	[MOVSXD] = { SIGN_EXTEND, REG, OPERAND, FULL, BITS_32 },
	[0x68] = { MOVE, STACK, IMMEDIATE, BITS_64 },
	[0x6a] = { MOVE, STACK, IMMEDIATE, BITS_64 },
	[IMUL_IMM32] = { SCALE, REG, OPERAND },
	[IMUL_IMM8] = { SCALE, REG, OPERAND },
	[0x70 ... 0x7f] = { BRANCH, PC, TARGET },
	[0x80 ... GROUP_IMM8] = { ADD, OPERAND, IMMEDIATE },
	[0x84 ... 0x85] = { TEST, OPERAND, REG },
	[0x86 ... 0x87] = { EXCHANGE, REG, OPERAND },
	[0x88 ... MOV_TO_OPERAND] = { MOVE, OPERAND, REG },
	[0x8a ... MOV_FROM_OPERAND] = { MOVE, REG, OPERAND },
	[LEA] = { MOVE, REG, ADDRESS },
	[0x91 ... 0x97] = { EXCHANGE, RAX, NAMED, FULL },
	[0x98] = { SIGN_EXTEND, RAX, RAX, FULL, HALF },
	[0xa4 ... 0xa5] = { COPY_STRING },
	[0xa8 ... 0xa9] = { TEST, RAX, IMMEDIATE },
	[0xaa ... 0xab] = { FILL_STRING },
	[0xb0 ... 0xb7] = { MOVE, NAMED, IMMEDIATE, BITS_8 },
	[0xb8 ... 0xbf] = { MOVE, NAMED, IMMEDIATE, FULL },
	[0xc0 ... GROUP_SHIFT] = { SHIFT, OPERAND, IMMEDIATE },
	[RETURN] = { MOVE, PC, STACK },
	[0xc6 ... MOV_IMMEDIATE] = { MOVE, OPERAND, IMMEDIATE },
	[0xc9] = { LEAVE, RBP, STACK, BITS_64 },
	[0xd0 ... GROUP_SHIFT_ONCE] = { SHIFT, OPERAND, ONE },
	[0xd2 ... 0xd3] = { SHIFT, OPERAND, RCX },
	[0xe8] = { CALL, PC, TARGET },
	[0xe9] = { MOVE, PC, TARGET },
	[0xeb] = { MOVE, PC, TARGET },
	[0xfc ... 0xfd] = { DIRECT },
	[TWO_BYTE + 0x05] = { STOP }, /* syscall */
	[TWO_BYTE + 0x0b] = { STOP }, /* ud2 */
	[TWO_BYTE + 0x40 ... TWO_BYTE + 0x4f] = { MOVE_IF, REG, OPERAND, FULL },
	[TWO_BYTE + 0x80 ... TWO_BYTE + 0x8f] = { BRANCH, PC, TARGET },
	[TWO_BYTE + 0x90 ... TWO_BYTE + 0x9f] = { MOVE, OPERAND, CONDITION, BITS_8 },
	[TWO_BYTE + 0xaf] = { MULTIPLY, REG, OPERAND },
	[TWO_BYTE + 0xb6] = { MOVE, REG, OPERAND, FULL, BITS_8 },
	[TWO_BYTE + 0xb7] = { MOVE, REG, OPERAND, FULL, BITS_16 },
	[TWO_BYTE + 0xbe] = { SIGN_EXTEND, REG, OPERAND, FULL, BITS_8 },
	[TWO_BYTE + 0xbf] = { SIGN_EXTEND, REG, OPERAND, FULL, BITS_16 },
	[UNARY + GROUP_TEST] = { TEST, OPERAND, IMMEDIATE },
	[UNARY + GROUP_NOT] = { NOT, OPERAND, OPERAND },
	[UNARY + GROUP_NEG] = { NEGATE, OPERAND, OPERAND },
	[INCREMENT + GROUP_INC] = { ADD, OPERAND, ONE },
	[INCREMENT + GROUP_DEC] = { SUB, OPERAND, ONE },
	[INCREMENT + GROUP_CALL] = { CALL, PC, OPERAND, BITS_64 },
	[INCREMENT + GROUP_JMP] = { MOVE, PC, OPERAND, BITS_64 },
	[INCREMENT + GROUP_PUSH] = { MOVE, STACK, OPERAND, BITS_64 },
};

static struct effect effect_of(const struct instruction *in)
{
	const unsigned int code = in->map << 8 | in->opcode;

	if (in->map > MAP_0F || in->source != NO_REGISTER)
		return (struct effect){ PASS };
	if ((code | 1) == GROUP_UNARY || (code | 1) == GROUP_INCREMENT)
		return effects[((code | 1) == GROUP_UNARY ? UNARY : INCREMENT) + in->reg];

	/* The first 64 opcodes are eight operations, each in the forms of ADD. */
	struct effect effect = effects[code < 64 ? code % 8 : code];

	if (effect.action == ADD)
		effect.action += code < 64 ? (int)code / 8 : in->reg;
	return effect;
}

static uintptr_t truncated(uintptr_t value, size_t size)
{
	return value & UINTPTR_MAX >> 8 * (WORD - size);
}

static uintptr_t load(uintptr_t address, size_t size)
{
	uintptr_t value = 0;

	lookahead_load(address, &value, size);
	return value;
}

static uintptr_t effective_address(const struct machine *m)
{
	const struct instruction *in = &m->in;
	uintptr_t address = in->displacement + (in->is_thread_local ? m->thread_pointer : 0);

	if (in->base != NO_REGISTER)
		address += in->base == RIP ? m->pc : m->registers[in->base];
	if (in->index != NO_REGISTER)
		address += m->registers[in->index] * in->scale;
	return address;
}

/* The condition in the opcode's low bits. Parity is taken to be clear. */
static bool holds(const struct machine *m)
{
	static const uint16_t any_of[] = { OVERFLOW, CARRY, ZERO, CARRY | ZERO, SIGN, 0, 0, ZERO };
	enum { FIRST_SIGNED = 6 };
	const unsigned int test = m->in.opcode >> 1 & 7;
	const bool is_less = !(m->flags & SIGN) != !(m->flags & OVERFLOW);

	return (m->flags & any_of[test] || (test >= FIRST_SIGNED && is_less)) != (m->in.opcode & 1);
}

static int resolve(const struct instruction *in, int place)
{
	if (place == OPERAND)
		return in->mode == MODE_REGISTER ? in->base : MEMORY;
	if (place == NAMED)
		return (in->opcode & 7) | (in->rex & REX_B ? 8 : 0);
	return place == REG ? register_of(in) : place;
}

/* Without REX, four of the byte registers are the second bytes of others. */
static char *general(struct machine *m, int number, size_t size)
{
	if (size == 1 && !m->in.rex && number >= RSP)
		return (char *)&m->registers[number - RSP] + 1;
	return (char *)&m->registers[number];
}

static uintptr_t get(struct machine *m, int place, size_t size)
{
	switch (place) {
	case MEMORY:
		return load(effective_address(m), size);
	case STACK:
		return load((m->registers[RSP] += WORD) - WORD, WORD);
	case IMMEDIATE:
		return m->in.immediate;
	case ONE:
		return 1;
	case ADDRESS:
		return effective_address(m);
	case CONDITION:
		return holds(m);
	case TARGET:
		return m->pc + m->in.immediate;
	default:
		return size == 1 ? (uint8_t)*general(m, place, size) :
				   truncated(m->registers[place], size);
	}
}

static void set(struct machine *m, int place, uintptr_t value, size_t size)
{
	if (place == MEMORY)
		lookahead_store(effective_address(m), &value, size);
	else if (place == STACK)
		lookahead_store(m->registers[RSP] -= WORD, &value, WORD);
	else if (place == PC)
		m->pc = value;
	else if (size >= sizeof(uint32_t))
		m->registers[place] = truncated(value, size);
	else
		memcpy(general(m, place, size), &value, size);
}

/* Also sets the flags. */
static uintptr_t calculate(struct machine *m, int operation, uintptr_t a, uintptr_t b, size_t size)
{
	const bool carries = (operation == ADC || operation == SBB) && m->flags & CARRY;
	const uintptr_t sign = (uintptr_t)1 << (8 * size - 1);
	uintptr_t result, carry = 0, overflow = 0;

	if (operation == AND || operation == OR || operation == XOR) {
		result = operation == AND ? a & b : operation == OR ? a | b : a ^ b;
	} else if (operation == ADD || operation == ADC) {
		result = a + b + carries;
		carry = (a & b) | ((a | b) & ~result);
		overflow = (a ^ result) & (b ^ result);
	} else {
		result = a - b - carries;
		carry = (~a & b) | ((~a | b) & result);
		overflow = (a ^ result) & (a ^ b);
	}
	m->flags = (m->flags & BACKWARDS) | (truncated(result, size) ? 0 : ZERO) |
		   (result & sign ? SIGN : 0) | (carry & sign ? CARRY : 0) |
		   (overflow & sign ? OVERFLOW : 0);
	return result;
}

static uintptr_t shifted(const struct machine *m, uintptr_t value, uintptr_t count, size_t size)
{
	count &= size == WORD ? 63 : 31;
	if (m->in.reg == GROUP_SAR)
		return sign_extend(value, 8 * size) >> count;
	return m->in.reg == GROUP_SHL ? value << count :
	       m->in.reg == GROUP_SHR ? value >> count :
					value;
}

/* One element of movs or stos. Returns whether it is to be repeated. */
static bool run_string(struct machine *m, bool copies, size_t size)
{
	const bool repeats = m->in.prefix == PREFIX_F3;
	const uintptr_t stride = m->flags & BACKWARDS ? -size : size;
	uintptr_t *registers = m->registers, done = 1;

	if (repeats && !registers[RCX])
		return false;
	lookahead_store(registers[RDI],
			&(uintptr_t){ copies ? load(registers[RSI], size) : registers[RAX] }, size);
	m->distance = copies ? registers[RSI] - registers[RDI] : 0;
	m->has_copied |= repeats;
	/* Compilers store the last word first, and it may have cut the one before. */
	if (repeats && m->leaves_loops)
		done += left_of(registers[RCX], 2 * (size_t)WORD / size + 1);
	registers[RDI] += done * stride;
	registers[RSI] += copies ? done * stride : 0;
	return repeats && (registers[RCX] -= done);
}

static void run_effect(struct machine *m, struct effect effect, uintptr_t start)
{
	const struct instruction *in = &m->in;
	const size_t full = in->rex & REX_W ? WORD : in->is_16_bit ? 2 : 4;
	const size_t sizes[] = { in->opcode & 1 ? full : 1, full, full / 2, 1, 2, 4, WORD };
	const size_t size = sizes[effect.width],
		     from_size = sizes[effect.from_width ?: effect.width];
	const int to = resolve(in, effect.to);
	const int from = effect.action == MOVE_IF && !holds(m) ? to : resolve(in, effect.from);

	if (effect.action == LEAVE)
		m->registers[RSP] = m->registers[RBP];

	uintptr_t value = get(m, from, from_size);

	switch (effect.action) {
	case PASS:
		return;
	case ADD ... XOR:
		value = calculate(m, effect.action, get(m, to, size), value, size);
		break;
	case CMP:
	case TEST:
		calculate(m, effect.action == CMP ? SUB : AND, get(m, to, size), value, size);
		return;
	case NOT:
		value = ~value;
		break;
	case NEGATE:
		value = calculate(m, SUB, 0, value, size);
		break;
	case SHIFT:
		value = calculate(m, OR, shifted(m, get(m, to, size), value, size), 0, size);
		break;
	case MULTIPLY:
	case SCALE:
		value *= get(m, effect.action == SCALE ? IMMEDIATE : to, size);
		break;
	case SIGN_EXTEND:
		value = sign_extend(value, 8 * from_size);
		break;
	case EXCHANGE:
		set(m, from, get(m, to, size), size);
		break;
	case BRANCH:
		if (!holds(m) || (m->leaves_loops && in->immediate < 0))
			return;
		break;
	case CALL:
		set(m, STACK, m->pc, WORD);
		break;
	case COPY_STRING:
	case FILL_STRING:
		if (run_string(m, effect.action == COPY_STRING, size))
			m->pc = start;
		return;
	case DIRECT:
		m->flags = (m->flags & ~BACKWARDS) | (in->opcode & 1 ? BACKWARDS : 0);
		return;
	case STOP:
		m->has_stopped = true;
		return;
	default:
		break;
	}
	set(m, to, value, size);
}

static void store_vector(struct machine *m, int number, const char *bytes, size_t size)
{
	const uintptr_t address = effective_address(m);
	char source[VECTOR_SIZE];

	if (m->origins[number]) {
		m->distance = m->origins[number] - address;
		m->has_copied = true;
	} else if (m->distance) {
		lookahead_load(address + m->distance, source, size);
	}
	lookahead_store(address, bytes, size);
}

static void run_vector_move(struct machine *m)
{
	const struct instruction *in = &m->in;
	const struct vector_move move = in->move;
	const size_t lane = move.lane == LANE_NAMED ? in->immediate : move.lane == LANE_HIGH;
	const size_t offset = lane * move.size % VECTOR_SIZE;
	const int number = register_of(in) | (in->has_high_vector ? 16 : 0);
	const int other = in->base | (in->is_evex && in->rex & REX_X ? 16 : 0);
	uintptr_t *vector = m->vectors.words[number], value[CONTEXT_VECTOR_WORDS] = { 0 };

	if (move.is_store) {
		memcpy(value, (char *)vector + offset, move.size);
		if (in->mode != MODE_REGISTER)
			store_vector(m, number, (char *)value, move.size);
		else if (move.is_general)
			m->registers[in->base] = value[0];
		else
			memcpy(m->vectors.words[other], value, sizeof(value));
		return;
	}
	if (in->mode != MODE_REGISTER)
		lookahead_load(m->origins[number] = effective_address(m), value, move.size);
	else
		memcpy(value,
		       move.is_general ? &m->registers[in->base] :
					 &m->vectors.words[other][move.lane == LANE_LOW_FROM_HIGH],
		       move.size);
	if (move.lane == LANE_ONLY)
		memset(vector, 0, sizeof(value));
	else if (in->source != NO_REGISTER)
		memmove(vector, m->vectors.words[in->source], sizeof(value));
	memcpy((char *)vector + offset, value, move.size);
}

static void step(struct machine *m)
{
	const uintptr_t start = m->pc;
	uint8_t code[MAX_INSTRUCTION_SIZE];
	struct instruction *in = &m->in;

	lookahead_fetch(start, code, sizeof(code));
	/* Memory that is not there reads as zeros, which no compiler emits. */
	m->has_stopped =
		!(code[0] | code[1]) ||
		!instruction_decode(
			(struct range){ (uintptr_t)code, (uintptr_t)code + sizeof(code) }, in);
	if (m->has_stopped)
		return;
	m->pc += in->rest.at - (uintptr_t)code;
	if (in->move.size)
		run_vector_move(m);
	else
		run_effect(m, effect_of(in), start);
}

void lookahead_emulate(const struct context *context)
{
	static const uint8_t dwarf_numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5 };
	const ucontext_t *saved = context->signal_frame;
	struct machine m = { .pc = context->pc,
			     .flags = saved ? saved->uc_mcontext.gregs[REG_EFL] : 0,
			     .thread_pointer = context->thread_pointer };

	for (size_t i = 0; i < GENERAL_REGISTERS; i++)
		m.registers[i] = context->registers[i <= RDI ? dwarf_numbers[i] : i];
	context_vectors(context, &m.vectors);
	while (!m.has_stopped && lookahead_take_step())
		step(&m);
	m.leaves_loops = true;
	for (int i = 0; i < STEPS_AFTER_COPY && m.has_copied && !m.has_stopped; i++)
		step(&m);
	/* This stack is a root. */
	explicit_bzero(&m, sizeof(m));
}
#endif
