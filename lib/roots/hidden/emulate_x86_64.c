// SPDX-License-Identifier: MIT
#include "roots/hidden/lookahead.h"
#include "roots/hidden/decode.h"
#include "roots/words.h"

#include <string.h>
#include <ucontext.h>

enum { VECTOR_SIZE = CONTEXT_VECTOR_WORDS * WORD, STEPS_AFTER_COPY = 64 };
enum { CARRY = 1 << 0, ZERO = 1 << 6, SIGN = 1 << 7, BACKWARDS = 1 << 10, OVERFLOW = 1 << 11 };

struct machine {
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
	case ONE:
		return m->in.immediate;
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

/* Rotations are passed over. */
static uintptr_t shifted(const struct instruction *in, uintptr_t value, uintptr_t count)
{
	count &= in->size == WORD ? 63 : 31;
	if (in->action == SAR)
		return sign_extend(value, 8 * in->size) >> count;
	return in->action == SHL ? value << count : in->action == SHR ? value >> count : value;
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

static void run_action(struct machine *m, uintptr_t start)
{
	const struct instruction *in = &m->in;
	const int to = in->to, from = in->action == MOVE_IF && !holds(m) ? to : in->from;
	const size_t size = in->size;

	if (in->action == LEAVE)
		m->registers[RSP] = m->registers[RBP];

	uintptr_t value = get(m, from, in->from_size);

	switch (in->action) {
	case PASS:
		return;
	case ADD ... XOR:
		value = calculate(m, in->action, get(m, to, size), value, size);
		break;
	case CMP:
	case TEST:
		calculate(m, in->action == CMP ? SUB : AND, get(m, to, size), value, size);
		return;
	case NOT:
		value = ~value;
		break;
	case NEGATE:
		value = calculate(m, SUB, 0, value, size);
		break;
	case ROL ... SAR:
		value = calculate(m, OR, shifted(in, get(m, to, size), value), 0, size);
		break;
	case MULTIPLY:
	case MULTIPLY_BY_IMMEDIATE:
		value *= get(m, in->action == MULTIPLY_BY_IMMEDIATE ? IMMEDIATE : to, size);
		break;
	case SIGN_EXTEND:
		value = sign_extend(value, 8 * in->from_size);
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
		if (run_string(m, in->action == COPY_STRING, size))
			m->pc = start;
		return;
	case SET_DIRECTION:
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
		run_action(m, start);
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
