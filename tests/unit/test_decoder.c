// SPDX-License-Identifier: MIT
/* The decoder of x86-64, and the facts that are drawn from it, against Zydis. */
#include "os/context.h"
#include "roots/hidden/code.h"
#include "roots/hidden/decode.h"
#include "roots/hidden/unwind_table.h"
#include "support/child.h"
#include "support/system_code.h"

#include <Zydis/Zydis.h>
#include <fnmatch.h>
#include <stdio.h>

/* Zydis's view of one instruction. */
static struct {
	uintptr_t pc;
	ZydisDecodedInstruction in;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} theirs;

static struct system_code library;
static struct {
	size_t compared, declined, actions, moves, frame_accesses, disagreements;
} counts;

static void disagree(const char *condition)
{
	ZydisFormatter formatter;
	char text[128];

	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
	ZydisFormatterFormatInstruction(&formatter, &theirs.in, theirs.operands,
					theirs.in.operand_count_visible, text, sizeof(text),
					theirs.pc - library.base, NULL);
	if (counts.disagreements++ < 50)
		print_error("%#lx: %s: not %s\n", theirs.pc - library.base, text, condition);
}

#define EXPECT(condition) ((condition) ? (void)0 : disagree(#condition))

static const ZydisDecodedOperand *operand_in(ZydisOperandEncoding encoding)
{
	for (size_t i = 0; i < theirs.in.operand_count; i++)
		if (theirs.operands[i].encoding == encoding)
			return &theirs.operands[i];
	return NULL;
}

static int number_of(ZydisRegister name)
{
	if (name == ZYDIS_REGISTER_NONE)
		return NO_REGISTER;
	if (name == ZYDIS_REGISTER_RIP)
		return RIP;
	/* ah and its kin come fifth to eighth, and spl and the rest after them. */
	if (name >= ZYDIS_REGISTER_SPL && name <= ZYDIS_REGISTER_R15B)
		return name - ZYDIS_REGISTER_SPL + RSP;
	return ZydisRegisterGetId(name);
}

static bool is_vector(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       operand->reg.value >= ZYDIS_REGISTER_XMM0 &&
	       operand->reg.value <= ZYDIS_REGISTER_ZMM31;
}

static void compare_operands(const struct instruction *in)
{
	const ZydisDecodedOperand *operand = operand_in(ZYDIS_OPERAND_ENCODING_MODRM_RM);
	const ZydisDecodedOperand *reg = operand_in(ZYDIS_OPERAND_ENCODING_MODRM_REG);
	const ZydisDecodedOperand *source = operand_in(ZYDIS_OPERAND_ENCODING_NDSNDD);

	if (reg)
		EXPECT((register_of(in) | in->has_high_vector << 4) == number_of(reg->reg.value));
	if (source)
		EXPECT(in->source == number_of(source->reg.value));
	if (theirs.in.attributes & ZYDIS_ATTRIB_HAS_MODRM)
		EXPECT(in->reg == theirs.in.raw.modrm.reg);
	if (!operand || operand->type != ZYDIS_OPERAND_TYPE_MEMORY) {
		EXPECT(in->mode == MODE_REGISTER);
		if (operand)
			EXPECT((in->base | (in->is_evex && in->rex & REX_X) << 4) ==
			       number_of(operand->reg.value));
		return;
	}
	EXPECT(in->mode != MODE_REGISTER);
	EXPECT(in->base == number_of(operand->mem.base));
	EXPECT(in->index == number_of(operand->mem.index));
	EXPECT(in->index == NO_REGISTER || in->scale == operand->mem.scale);
	EXPECT(in->displacement == operand->mem.disp.value);
	EXPECT(in->is_thread_local == (operand->mem.segment == ZYDIS_REGISTER_FS));
	EXPECT(in->has_short_address == (theirs.in.address_width == 32));
}

static void compare_encoding(const struct instruction *in)
{
	const unsigned int bits = theirs.in.raw.imm[0].size;

	EXPECT(in->rest.at == theirs.pc + theirs.in.length);
	EXPECT(in->map == theirs.in.opcode_map && in->opcode == theirs.in.opcode);
	EXPECT(in->is_evex == (theirs.in.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX));
	EXPECT(!theirs.in.avx.vector_length || in->vector_size == theirs.in.avx.vector_length / 8);
	EXPECT(!bits || in->immediate == sign_extend(theirs.in.raw.imm[0].value.u, bits));
	if (theirs.in.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return;
	EXPECT(!(in->rex & REX_W) == !theirs.in.raw.rex.W);
	EXPECT(in->is_16_bit || theirs.in.operand_width != 16);
}

/* The lane that a plain copy of a vector register or of a part of one uses, or -1. */
static int lane_of(const char *name)
{
	static const struct {
		const char *start;
		int lane;
	} moves[] = {
		{ "movdd", -1 },
		{ "movdq2q", -1 },
		{ "movq2dq", -1 },
		{ "movup", LANE_ONLY },
		{ "movap", LANE_ONLY },
		{ "movd", LANE_ONLY },
		{ "movq", LANE_ONLY },
		{ "movss", LANE_ONLY },
		{ "movsd", LANE_ONLY },
		{ "movnt", LANE_ONLY },
		{ "movlp", LANE_LOW },
		{ "movhp", LANE_HIGH },
		{ "movlhps", LANE_HIGH },
		{ "movhlps", LANE_LOW_FROM_HIGH },
		{ "punpcklqdq", LANE_HIGH },
		{ "pinsr", LANE_NAMED },
		{ "pextr", LANE_NAMED },
		{ "insertf", LANE_NAMED },
		{ "inserti", LANE_NAMED },
		{ "extractf", LANE_NAMED },
		{ "extracti", LANE_NAMED },
	};

	name += *name == 'v';
	for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
		if (strncmp(name, moves[i].start, strlen(moves[i].start)) == 0)
			return moves[i].lane;
	return -1;
}

static void compare_move(const struct instruction *in)
{
	const ZydisDecodedOperand *operand = operand_in(ZYDIS_OPERAND_ENCODING_MODRM_RM);
	const ZydisDecodedOperand *reg = operand_in(ZYDIS_OPERAND_ENCODING_MODRM_REG);
	const int lane = lane_of(ZydisMnemonicGetString(theirs.in.mnemonic));
	const bool is_in_memory = in->mode != MODE_REGISTER;

	if (!in->move.size) {
		/* A pointer that such a move cuts would be missed. */
		EXPECT(lane < 0 || !is_in_memory || !reg || !is_vector(reg));
		return;
	}
	counts.moves++;
	EXPECT(in->move.lane == lane && is_vector(reg));
	EXPECT(in->move.is_store == !!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE));
	/* punpcklqdq names a whole vector, and uses its first word. */
	if (is_in_memory && in->opcode != 0x6c)
		EXPECT(in->move.size == operand->size / 8);
	if (!is_in_memory)
		EXPECT(in->move.is_general == !is_vector(operand));
}

/* Whether the instruction is one of those that the action stands for. A `*` ends a prefix. */
static bool has_name_of(enum action action)
{
	/* clang-format off */
	static const char *const names[] = {
		[ADD] = "add inc", [OR] = "or", [ADC] = "adc", [SBB] = "sbb", [AND] = "and",
		[SUB] = "sub dec", [XOR] = "xor", [CMP] = "cmp", [ROL] = "rol", [ROR] = "ror",
		[RCL] = "rcl", [RCR] = "rcr", [SHL] = "shl", [SHR] = "shr", [SAL] = "shl",
		[SAR] = "sar", [TEST] = "test", [NOT] = "not", [NEGATE] = "neg",
		[MULTIPLY] = "imul", [MULTIPLY_BY_IMMEDIATE] = "imul",
		[SIGN_EXTEND] = "movsx movsxd cbw cwde cdqe",
		[MOVE] = "mov movzx lea push pop jmp ret set*", [MOVE_IF] = "cmov*",
		[EXCHANGE] = "xchg", [BRANCH] = "j*", [CALL] = "call", [LEAVE] = "leave",
		[COPY_STRING] = "movs*", [FILL_STRING] = "stos*", [SET_DIRECTION] = "cld std",
		[STOP] = "syscall ud2",
	};
	/* clang-format on */
	char *rest = strdupa(names[action]);

	while (rest)
		if (fnmatch(strsep(&rest, " "), ZydisMnemonicGetString(theirs.in.mnemonic), 0) == 0)
			return true;
	return false;
}

static bool is_at(const ZydisDecodedOperand *operand, int place, size_t size)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return place == IMMEDIATE || place == ONE || place == TARGET;
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return place == number_of(operand->reg.value) &&
		       (size == operand->size / 8 || operand->reg.value == ZYDIS_REGISTER_CL);
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
		return place == ADDRESS;
	return place == MEMORY && size == operand->size / 8;
}

static void compare_action(const struct instruction *in)
{
	const ZydisDecodedOperand *first = theirs.operands, *second = first + 1;
	const bool has_one_place = in->to == STACK || in->to == PC;

	if (in->action == PASS || theirs.in.meta.isa_ext == ZYDIS_ISA_EXT_RTM)
		return;
	counts.actions++;
	EXPECT(has_name_of(in->action));
	if (theirs.in.operand_count_visible == 1)
		EXPECT(is_at(first, has_one_place ? in->from : in->to, in->size));
	if (theirs.in.operand_count_visible > 1)
		EXPECT((is_at(first, in->to, in->size) && is_at(second, in->from, in->from_size)) ||
		       (in->action == EXCHANGE && is_at(first, in->from, in->size) &&
			is_at(second, in->to, in->size)));
}

static void compare_flow(const struct code_facts *facts)
{
	const ZydisInstructionCategory category = theirs.in.meta.category;
	const bool jumps =
		category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR;
	ZyanU64 target = 0;

	/* A transaction that aborts goes on elsewhere, but with all that it did undone. */
	if (theirs.in.meta.isa_ext == ZYDIS_ISA_EXT_RTM)
		return;
	if (jumps && theirs.in.raw.imm[0].is_relative)
		ZydisCalcAbsoluteAddress(&theirs.in, theirs.operands, theirs.pc, &target);
	EXPECT(facts->target == target);
	EXPECT(facts->returns == (category == ZYDIS_CATEGORY_RET));
	EXPECT(facts->may_leave == (jumps || facts->returns || category == ZYDIS_CATEGORY_CALL));
}

static void compare_access(const struct code_facts *facts, ZydisRegister frame)
{
	const ZydisDecodedOperand *operand = operand_in(ZYDIS_OPERAND_ENCODING_MODRM_RM);

	if (!operand || operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.base != frame) {
		EXPECT(!facts->uses_word && !facts->loads_half_word && !facts->vector_size);
		EXPECT(facts->access == ACCESS_NONE || facts->access == ACCESS_ADDRESS);
		return;
	}
	counts.frame_accesses++;
	EXPECT(facts->access != ACCESS_NONE && facts->offset == operand->mem.disp.value);
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN || operand->mem.index)
		EXPECT(facts->access == ACCESS_ADDRESS);
	if (facts->access == ACCESS_STORE)
		EXPECT(operand->actions == ZYDIS_OPERAND_ACTION_WRITE && operand->size == 64);
	if (facts->access == ACCESS_OTHER)
		EXPECT(facts->size >= operand->size / 8);
	if (facts->loads_half_word)
		EXPECT(operand->actions == ZYDIS_OPERAND_ACTION_READ && operand->size <= 32);
	if (facts->access != ACCESS_ADDRESS && theirs.in.mnemonic == ZYDIS_MNEMONIC_MOV)
		EXPECT(facts->uses_word == (operand->size == 64));
}

static void compare_instruction(struct range code)
{
	struct range by_sp = code, by_frame_pointer = code;
	struct code_facts facts;
	struct instruction in;

	if (!instruction_decode(code, &in)) {
		counts.declined++;
		return;
	}
	counts.compared++;
	compare_encoding(&in);
	compare_operands(&in);
	compare_move(&in);
	compare_action(&in);
	assert_true(code_next(&by_sp, context_abi.sp, &facts));
	compare_flow(&facts);
	compare_access(&facts, ZYDIS_REGISTER_RSP);
	assert_true(code_next(&by_frame_pointer, context_abi.frame_pointer, &facts));
	compare_access(&facts, ZYDIS_REGISTER_RBP);
	/* It never reads past the end that it is given. */
	EXPECT(!instruction_decode((struct range){ code.start, in.rest.at - 1 }, &in));
}

static void compare_code(struct range code)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (; range_size(code); code.start += theirs.in.length) {
		theirs.pc = code.start;
		if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, (const void *)code.start,
						       range_size(code), &theirs.in,
						       theirs.operands)))
			fail_msg("Zydis cannot decode %#lx", code.start - library.base);
		compare_instruction(code);
	}
}

static void compare_library(const char *name)
{
	skip_in_guest();
	library = system_code(name);
	memset(&counts, 0, sizeof(counts));
	for (uintptr_t pc = library.code.start; pc < library.code.end; pc++) {
		struct unwind_function function;

		/* The table of a signal's return begins a byte early, inside some padding. */
		if (!unwind_find_function(pc, &function) || function.is_signal_return)
			continue;
		compare_code(function.code);
		pc = function.code.end - 1;
	}
	print_message(
		"%zu instructions compared, with %zu vector moves and %zu frame accesses; %zu declined\n",
		counts.compared, counts.moves, counts.frame_accesses, counts.declined);
	assert_int_equal(counts.disagreements, 0);
	assert_true(counts.compared > 150000 && counts.moves > 1000 &&
		    counts.frame_accesses > 10000);
	assert_true(counts.actions > counts.compared * 3 / 4);
	assert_true(counts.declined <= counts.compared / 10000);
}

static void every_instruction_of_libc(void **state)
{
	(void)state;
	compare_library("libc.so.6");
}

static void every_instruction_of_libstdcxx(void **state)
{
	(void)state;
	compare_library("libstdc++.so.6");
}

/* Its coprocessor cards ran no ordinary programs. */
static bool is_of_xeon_phi(void)
{
	return theirs.in.meta.isa_ext >= ZYDIS_ISA_EXT_KNC &&
	       theirs.in.meta.isa_ext <= ZYDIS_ISA_EXT_KNCV;
}

/* Puts each opcode after `start`, with each value of `reg` and an operand of each mode. */
static void compare_lengths(const void *start, size_t size)
{
	static const uint8_t operands[] = { 0x05, 0x44, 0x80, 0xc0 };
	uint8_t code[2 * MAX_INSTRUCTION_SIZE] = { 0 };
	ZydisDecoder decoder;
	struct instruction in;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	theirs.pc = library.base = (uintptr_t)memcpy(code, start, size);
	for (size_t i = 0; i < ARRAY_SIZE(operands) * 256 * 8; i++) {
		code[size] = i;
		code[size + 1] = operands[i >> 11] | (i >> 8 & 7) << 3;
		if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, sizeof(code), &theirs.in,
						       theirs.operands)) ||
		    is_of_xeon_phi())
			continue;
		counts.compared++;
		if (instruction_decode((struct range){ theirs.pc, theirs.pc + sizeof(code) }, &in))
			EXPECT(in.rest.at == theirs.pc + theirs.in.length);
		else
			EXPECT(theirs.in.encoding != ZYDIS_INSTRUCTION_ENCODING_VEX &&
			       theirs.in.encoding != ZYDIS_INSTRUCTION_ENCODING_EVEX);
	}
}

/* After a wrong length, the rest of a function would be misread and still be trusted. */
static void no_opcode_gets_a_wrong_length(void **state)
{
	static const char *const prefixes[] = { "", "\x66", "\x67", "\xf2", "\xf3", "\x66\x48" };
	static const char *const escapes[] = { "", "\x0f", "\x0f\x38", "\x0f\x3a" };
	char start[8];

	(void)state;
	skip_in_guest();
	memset(&counts, 0, sizeof(counts));
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		for (size_t j = 0; j < ARRAY_SIZE(escapes); j++)
			compare_lengths(start, sprintf(start, "%s%s", prefixes[i], escapes[j]));
	/* VEX, XOP and EVEX: each map, implied prefix, W and length. */
	for (unsigned int i = 0; i < 8 * 4 * 2 * 2; i++) {
		const uint8_t map = i & 7, second = 0x78 | (i >> 3 & 3) | (i & 32 ? 0x80 : 0);
		const uint8_t length = i & 64 ? 4 : 0;

		compare_lengths((uint8_t[]){ 0xc5, second | length }, 2);
		compare_lengths((uint8_t[]){ 0xc4, 0xe0 | map, second | length }, 3);
		compare_lengths((uint8_t[]){ 0x8f, 0xe8 | map, second | length }, 3);
		compare_lengths((uint8_t[]){ 0x62, 0xf0 | map, second | 4, 9 | length << 4 }, 4);
		compare_lengths((uint8_t[]){ 0x62, 0xf0 | map, second | 4, 24 | length << 4 }, 4);
	}
	assert_int_equal(counts.disagreements, 0);
	assert_true(counts.compared > 100000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_instruction_of_libc),
		cmocka_unit_test(every_instruction_of_libstdcxx),
		cmocka_unit_test(no_opcode_gets_a_wrong_length),
	};

	return run_suite(tests);
}
