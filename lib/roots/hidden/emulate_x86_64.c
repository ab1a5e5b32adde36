// SPDX-License-Identifier: MIT
#include "roots/hidden/emulate.h"

#ifdef __x86_64__
#include "roots/hidden/decode.h"

#include <string.h>
#include <ucontext.h>

enum { WORD = sizeof(uintptr_t), GENERAL_REGISTERS = 16, STEPS_AFTER_COPY = 64 };
enum { CARRY = 1 << 0, ZERO = 1 << 6, SIGN = 1 << 7, BACKWARDS = 1 << 10, OVERFLOW = 1 << 11 };

struct machine {
	struct emulation *memory;
	uintptr_t pc, flags, thread_pointer, registers[GENERAL_REGISTERS];
	struct vectors vectors;
	uintptr_t origins[CONTEXT_VECTORS]; /* where each was loaded from; 0 if that was not seen */
	uintptr_t distance; /* from the latest copy's destination to its source */
	bool has_copied, leaves_loops, has_stopped;
	struct instruction in;
};

static uintptr_t truncated(uintptr_t value, size_t size)
{
	return value & UINTPTR_MAX >> 8 * (WORD - size);
}

static intptr_t sign_extended(uintptr_t value, size_t size)
{
	return (intptr_t)(value << 8 * (WORD - size)) >> 8 * (WORD - size);
}

static uintptr_t load(struct machine *m, uintptr_t address, size_t size)
{
	uintptr_t value = 0;

	m->memory->load(m->memory, address, &value, size);
	return value;
}

static void store(struct machine *m, uintptr_t address, uintptr_t value, size_t size)
{
	m->memory->store(m->memory, address, &value, size);
}

static void push(struct machine *m, uintptr_t value)
{
	store(m, m->registers[RSP] -= WORD, value, WORD);
}

static uintptr_t pop(struct machine *m)
{
	return load(m, (m->registers[RSP] += WORD) - WORD, WORD);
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

/* Without REX, four of the byte registers are the second bytes of others. */
static char *general(struct machine *m, int number, size_t size)
{
	if (size == 1 && !m->in.rex && number >= RSP)
		return (char *)&m->registers[number - RSP] + 1;
	return (char *)&m->registers[number];
}

static uintptr_t get(struct machine *m, int number, size_t size)
{
	const char *bytes = general(m, number, size);

	return size == 1 ? (uint8_t)*bytes : truncated(*(const uintptr_t *)bytes, size);
}

static void set(struct machine *m, int number, uintptr_t value, size_t size)
{
	if (size >= sizeof(uint32_t))
		m->registers[number] = truncated(value, size);
	else
		memcpy(general(m, number, size), &value, size);
}

static uintptr_t get_operand(struct machine *m, size_t size)
{
	return m->in.mode == MODE_REGISTER ? get(m, m->in.base, size) :
					     load(m, effective_address(m), size);
}

static void set_operand(struct machine *m, uintptr_t value, size_t size)
{
	if (m->in.mode == MODE_REGISTER)
		set(m, m->in.base, value, size);
	else
		store(m, effective_address(m), value, size);
}

/* Also sets the flags. */
static uintptr_t calculate(struct machine *m, int operation, uintptr_t a, uintptr_t b, size_t size)
{
	const bool adds = operation == GROUP_ADD || operation == GROUP_ADC;
	const bool carries = (operation == GROUP_ADC || operation == GROUP_SBB) && m->flags & CARRY;
	uintptr_t result, carry = 0, overflow = 0;

	if (operation == GROUP_AND || operation == GROUP_OR || operation == GROUP_XOR) {
		result = operation == GROUP_AND ? a & b : operation == GROUP_OR ? a | b : a ^ b;
	} else if (adds) {
		result = a + b + carries;
		carry = (a & b) | ((a | b) & ~result);
		overflow = (a ^ result) & (b ^ result);
	} else {
		result = a - b - carries;
		carry = (~a & b) | ((~a | b) & result);
		overflow = (a ^ result) & (a ^ b);
	}
	m->flags = (m->flags & BACKWARDS) | (truncated(result, size) ? 0 : ZERO) |
		   (sign_extended(result, size) < 0 ? SIGN : 0) |
		   (sign_extended(carry, size) < 0 ? CARRY : 0) |
		   (sign_extended(overflow, size) < 0 ? OVERFLOW : 0);
	return result;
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

static void branch(struct machine *m)
{
	if (holds(m) && !(m->leaves_loops && m->in.immediate < 0))
		m->pc += m->in.immediate;
}

static void call(struct machine *m, uintptr_t target)
{
	push(m, m->pc);
	m->pc = target;
}

static void calculate_in_operand(struct machine *m, int operation, uintptr_t value, size_t size)
{
	uintptr_t result = calculate(m, operation, get_operand(m, size), value, size);

	if (operation != GROUP_CMP)
		set_operand(m, result, size);
}

static void calculate_in(struct machine *m, int number, int operation, uintptr_t value, size_t size)
{
	uintptr_t result = calculate(m, operation, get(m, number, size), value, size);

	if (operation != GROUP_CMP)
		set(m, number, result, size);
}

/* The first 64 opcodes: eight operations, each in three forms and two sizes. */
static void run_arithmetic(struct machine *m, size_t size)
{
	const int operation = m->in.opcode >> 3, reg = register_of(&m->in);

	if (m->in.opcode & 4)
		calculate_in(m, RAX, operation, m->in.immediate, size);
	else if (m->in.opcode & 2)
		calculate_in(m, reg, operation, get_operand(m, size), size);
	else
		calculate_in_operand(m, operation, get(m, reg, size), size);
}

static void run_shift(struct machine *m, uintptr_t count, size_t size)
{
	uintptr_t value = get_operand(m, size);

	count &= size == WORD ? 63 : 31;
	if (m->in.reg == GROUP_SHL)
		value <<= count;
	else if (m->in.reg == GROUP_SHR)
		value >>= count;
	else if (m->in.reg == GROUP_SAR)
		value = sign_extended(value, size) >> count;
	set_operand(m, calculate(m, GROUP_OR, value, 0, size), size);
}

static void run_unary(struct machine *m, size_t size)
{
	if (m->in.reg == GROUP_TEST)
		calculate(m, GROUP_AND, get_operand(m, size), m->in.immediate, size);
	else if (m->in.reg == GROUP_NOT)
		set_operand(m, ~get_operand(m, size), size);
	else if (m->in.reg == GROUP_NEG)
		set_operand(m, calculate(m, GROUP_SUB, 0, get_operand(m, size), size), size);
}

static void run_increment(struct machine *m, size_t size)
{
	if (m->in.reg <= GROUP_DEC)
		calculate_in_operand(m, m->in.reg == GROUP_INC ? GROUP_ADD : GROUP_SUB, 1, size);
	else if (m->in.reg == GROUP_CALL)
		call(m, get_operand(m, WORD));
	else if (m->in.reg == GROUP_JMP)
		m->pc = get_operand(m, WORD);
	else if (m->in.reg == GROUP_PUSH)
		push(m, get_operand(m, WORD));
}

/* One element of movs or stos. Returns whether it is to be repeated. */
static bool run_string(struct machine *m, bool copies, size_t size)
{
	const bool repeats = m->in.prefix == PREFIX_F3;
	const uintptr_t stride = m->flags & BACKWARDS ? -size : size;
	uintptr_t *registers = m->registers, done = 1;

	if (repeats && !registers[RCX])
		return false;
	store(m, registers[RDI], copies ? load(m, registers[RSI], size) : registers[RAX], size);
	m->distance = copies ? registers[RSI] - registers[RDI] : 0;
	m->has_copied |= repeats;
	/* Compilers store the last word first, and it may have cut the one before. */
	if (repeats && m->leaves_loops)
		done += left_of(registers[RCX], 2 * (size_t)WORD / size + 1);
	registers[RDI] += done * stride;
	registers[RSI] += copies ? done * stride : 0;
	return repeats && (registers[RCX] -= done);
}

/* `size` is for the opcodes whose lowest bit tells a byte from a `full` operand. */
static void run_one_byte(struct machine *m, uintptr_t start, size_t full)
{
	const struct instruction *in = &m->in;
	const size_t size = in->opcode & 1 ? full : 1;
	const int reg = register_of(in), named = (in->opcode & 7) | (in->rex & REX_B ? 8 : 0);
	uintptr_t value;

	switch (in->opcode) {
	case 0x00 ... 0x3d:
		run_arithmetic(m, size);
		break;
	case 0x50 ... 0x57:
		push(m, m->registers[named]);
		break;
	case 0x58 ... 0x5f:
		m->registers[named] = pop(m);
		break;
	case MOVSXD:
		set(m, reg, (int32_t)get_operand(m, sizeof(int32_t)), full);
		break;
	case 0x68:
	case 0x6a:
		push(m, in->immediate);
		break;
	case IMUL_IMM32:
	case IMUL_IMM8:
		set(m, reg, get_operand(m, full) * in->immediate, full);
		break;
	case 0x70 ... 0x7f:
		branch(m);
		break;
	case 0x80 ... GROUP_IMM8:
		calculate_in_operand(m, in->reg, in->immediate, size);
		break;
	case 0x84 ... 0x85: /* test */
		calculate(m, GROUP_AND, get_operand(m, size), get(m, reg, size), size);
		break;
	case 0x86 ... 0x87: /* xchg */
		value = get_operand(m, size);
		set_operand(m, get(m, reg, size), size);
		set(m, reg, value, size);
		break;
	case 0x88 ... 0x89: /* mov */
		set_operand(m, get(m, reg, size), size);
		break;
	case 0x8a ... MOV_FROM_OPERAND:
		set(m, reg, get_operand(m, size), size);
		break;
	case LEA:
		set(m, reg, effective_address(m), full);
		break;
	case 0x91 ... 0x97: /* xchg */
		value = m->registers[named];
		set(m, named, m->registers[RAX], full);
		set(m, RAX, value, full);
		break;
	case 0x98: /* cltq */
		set(m, RAX, sign_extended(m->registers[RAX], full / 2), full);
		break;
	case 0xa4 ... 0xa5: /* movs */
	case 0xaa ... 0xab: /* stos */
		if (run_string(m, in->opcode <= 0xa5, size))
			m->pc = start;
		break;
	case 0xa8 ... 0xa9: /* test */
		calculate(m, GROUP_AND, m->registers[RAX], in->immediate, size);
		break;
	case 0xb0 ... 0xbf: /* mov */
		set(m, named, in->immediate, in->opcode & 8 ? full : 1);
		break;
	case 0xc0 ... GROUP_SHIFT:
		run_shift(m, in->immediate, size);
		break;
	case 0xd0 ... 0xd3:
		run_shift(m, in->opcode & 2 ? m->registers[RCX] : 1, size);
		break;
	case 0xc3: /* ret */
		m->pc = pop(m);
		break;
	case 0xc6 ... 0xc7: /* mov */
		set_operand(m, in->immediate, size);
		break;
	case 0xc9: /* leave */
		m->registers[RSP] = m->registers[RBP];
		m->registers[RBP] = pop(m);
		break;
	case 0xe8:
		call(m, m->pc + in->immediate);
		break;
	case 0xe9: /* jmp */
	case 0xeb:
		m->pc += in->immediate;
		break;
	case 0xf6 ... GROUP_UNARY:
		run_unary(m, size);
		break;
	case 0xfc ... 0xfd: /* cld, std */
		m->flags = (m->flags & ~BACKWARDS) | (in->opcode & 1 ? BACKWARDS : 0);
		break;
	case 0xfe ... GROUP_INCREMENT:
		run_increment(m, size);
		break;
	default:
		break;
	}
}

static void run_two_byte(struct machine *m, size_t full)
{
	const int reg = register_of(&m->in);
	const size_t narrow = 1 + (m->in.opcode & 1);

	switch (m->in.opcode) {
	case 0x05: /* syscall */
	case 0x0b: /* ud2 */
		m->has_stopped = true;
		break;
	case 0x40 ... 0x4f: /* cmov */
		set(m, reg, holds(m) ? get_operand(m, full) : get(m, reg, full), full);
		break;
	case 0x80 ... 0x8f:
		branch(m);
		break;
	case 0x90 ... 0x9f: /* set */
		set_operand(m, holds(m), 1);
		break;
	case 0xaf: /* imul */
		set(m, reg, get(m, reg, full) * get_operand(m, full), full);
		break;
	case 0xb6 ... 0xb7: /* movzx */
		set(m, reg, get_operand(m, narrow), full);
		break;
	case 0xbe ... 0xbf: /* movsx */
		set(m, reg, sign_extended(get_operand(m, narrow), narrow), full);
		break;
	default:
		break;
	}
}

static void store_vector(struct machine *m, int number, const char *bytes, size_t size)
{
	const uintptr_t address = effective_address(m);
	char source[EMULATION_MAX_ACCESS];

	if (m->origins[number]) {
		m->distance = m->origins[number] - address;
		m->has_copied = true;
	} else if (m->distance) {
		m->memory->load(m->memory, address + m->distance, source, size);
	}
	m->memory->store(m->memory, address, bytes, size);
}

static void run_vector_move(struct machine *m)
{
	const struct instruction *in = &m->in;
	const struct vector_move move = in->move;
	const size_t lane = move.lane == LANE_NAMED ? in->immediate : move.lane == LANE_HIGH;
	const size_t offset = lane * move.size % EMULATION_MAX_ACCESS;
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
		m->memory->load(m->memory, m->origins[number] = effective_address(m), value,
				move.size);
	else
		memcpy(value, move.is_general ? &m->registers[in->base] : m->vectors.words[other],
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

	m->memory->fetch(m->memory, start, code, sizeof(code));
	/* Memory that is not there reads as zeros, which no compiler emits. */
	m->has_stopped =
		!(code[0] | code[1]) ||
		!instruction_decode(
			(struct range){ (uintptr_t)code, (uintptr_t)code + sizeof(code) }, in);
	if (m->has_stopped)
		return;
	m->pc += in->rest.start - (uintptr_t)code;

	const size_t full = in->rex & REX_W ? WORD : in->is_16_bit ? 2 : 4;

	if (in->move.size)
		run_vector_move(m);
	else if (in->map == MAP_ONE_BYTE)
		run_one_byte(m, start, full);
	else if (in->map == MAP_0F && in->source == NO_REGISTER)
		run_two_byte(m, full);
}

void context_emulate(const struct context *context, struct emulation *emulation)
{
	static const uint8_t dwarf_numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5 };
	const ucontext_t *saved = context->signal_frame;
	struct machine m = { .memory = emulation,
			     .pc = context->pc,
			     .flags = saved ? saved->uc_mcontext.gregs[REG_EFL] : 0,
			     .thread_pointer = context->thread_pointer };

	for (size_t i = 0; i < GENERAL_REGISTERS; i++)
		m.registers[i] = context->registers[i <= RDI ? dwarf_numbers[i] : i];
	context_vectors(context, &m.vectors);
	while (emulation->steps && !m.has_stopped) {
		emulation->steps--;
		step(&m);
	}
	m.leaves_loops = true;
	for (int i = 0; i < STEPS_AFTER_COPY && m.has_copied && !m.has_stopped; i++)
		step(&m);
	/* This stack is a root. */
	explicit_bzero(&m, sizeof(m));
}
#endif
