// SPDX-License-Identifier: MIT
/* The formats are those of the Linux Standard Base ("Exception Frames") and of DWARF 4, 6.4. */
#include "roots/hidden/unwind_table.h"

#include "os/loader.h"

enum {
	POINTER_FORMAT = 0x0f,
	POINTER_WORD = 0x00,
	POINTER_U32 = 0x03,
	POINTER_U64 = 0x04,
	POINTER_S32 = 0x0b,
	POINTER_S64 = 0x0c,
	POINTER_FROM_ITSELF = 0x10,
	POINTER_FROM_INDEX = 0x30,
};

enum {
	CFA_NOP,
	CFA_ADVANCE_LOC1 = 0x02,
	CFA_ADVANCE_LOC2,
	CFA_ADVANCE_LOC4,
	CFA_OFFSET_EXTENDED,
	CFA_RESTORE_EXTENDED,
	CFA_UNDEFINED,
	CFA_SAME_VALUE,
	CFA_REGISTER,
	CFA_REMEMBER_STATE,
	CFA_RESTORE_STATE,
	CFA_DEF_CFA,
	CFA_DEF_CFA_REGISTER,
	CFA_DEF_CFA_OFFSET,
	CFA_DEF_CFA_EXPRESSION,
	CFA_EXPRESSION,
	CFA_OFFSET_EXTENDED_SF,
	CFA_DEF_CFA_SF,
	CFA_DEF_CFA_OFFSET_SF,
	CFA_VAL_OFFSET,
	CFA_VAL_OFFSET_SF,
	CFA_VAL_EXPRESSION,
	CFA_GNU_ARGS_SIZE = 0x2e,
	/* These carry an operand in their low bits. */
	CFA_OPERAND = 0x3f,
	CFA_ADVANCE_LOC = 0x40,
	CFA_OFFSET = 0x80,
	CFA_RESTORE = 0xc0,
};

static uintptr_t read_pointer(struct bytes *bytes, unsigned int encoding)
{
	uintptr_t origin = encoding & POINTER_FROM_ITSELF ? bytes->at : 0;

	switch (encoding & ~POINTER_FROM_ITSELF) {
	case POINTER_U32:
		return origin + bytes_unsigned(bytes, 4);
	case POINTER_S32:
		return origin + bytes_signed(bytes, 4);
	case POINTER_WORD:
	case POINTER_U64:
	case POINTER_S64:
		return origin + bytes_unsigned(bytes, 8);
	default:
		return bytes_fail(bytes);
	}
}

/* From `address` to the end of its segment, if that is readable. */
static struct bytes segment_from(const struct dl_phdr_info *object, uintptr_t address)
{
	uintptr_t end = loader_segment_at(object, address, PF_R).end;

	return (struct bytes){ end ? address : 0, end, .failed = !end };
}

static struct bytes take_entry(struct bytes segment)
{
	uint64_t size = bytes_unsigned(&segment, 4);

	return bytes_take(&segment, size);
}

/* The address of the last entry that starts at or before `pc`, or 0. */
static uintptr_t search_index(struct bytes index, uintptr_t pc)
{
	const uintptr_t origin = index.at;
	uint8_t version = bytes_unsigned(&index, 1), frame_encoding = bytes_unsigned(&index, 1);
	uint8_t count_encoding = bytes_unsigned(&index, 1), encoding = bytes_unsigned(&index, 1);

	read_pointer(&index, frame_encoding);

	size_t low = 0, high = (uint32_t)read_pointer(&index, count_encoding);
	const struct {
		int32_t code, entry;
	} *table = (const void *)bytes_take(&index, high * sizeof(*table)).at;

	if (index.failed || version != 1 || encoding != (POINTER_FROM_INDEX | POINTER_S32))
		return 0;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (origin + table[middle].code <= pc)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? origin + table[low - 1].entry : 0;
}

/* Reads a CIE, and the encoding of its functions' addresses. */
static bool read_common(struct bytes common, struct unwind_function *function, uint8_t *encoding)
{
	if (bytes_unsigned(&common, 4) != 0 || bytes_unsigned(&common, 1) != 1 ||
	    bytes_unsigned(&common, 1) != 'z')
		return false;

	struct bytes letters = common;

	while (bytes_unsigned(&common, 1))
		continue;
	function->code_unit = bytes_uleb(&common);
	function->data_unit = bytes_sleb(&common);
	function->return_column = bytes_unsigned(&common, 1);

	struct bytes data = bytes_take(&common, bytes_uleb(&common));

	function->common_program = common;
	for (;;)
		switch (bytes_unsigned(&letters, 1)) {
		case 'R':
			*encoding = bytes_unsigned(&data, 1);
			break;
		case 'P':
			read_pointer(&data, bytes_unsigned(&data, 1) & POINTER_FORMAT);
			break;
		case 'L':
			bytes_take(&data, 1);
			break;
		case 'S':
			function->is_signal_return = true;
			break;
		default:
			return false;
		case 0:
			return !data.failed && function->return_column < CONTEXT_REGISTERS;
		}
}

static bool read_function(const struct dl_phdr_info *object, uintptr_t address,
			  struct unwind_function *function)
{
	*function = (struct unwind_function){ .object = (uintptr_t)object->dlpi_phdr,
					      .entry = segment_from(object, address) };

	struct bytes entry = take_entry(function->entry);
	uintptr_t common = entry.at;
	uint8_t encoding = POINTER_WORD;

	common -= bytes_unsigned(&entry, 4);
	if (!read_common(take_entry(segment_from(object, common)), function, &encoding))
		return false;
	function->code.start = read_pointer(&entry, encoding);
	function->code.end = function->code.start + read_pointer(&entry, encoding & POINTER_FORMAT);
	bytes_take(&entry, bytes_uleb(&entry));
	function->program = entry;
	function->is_readable =
		segment_from(object, function->code.start).end >= function->code.end;
	return !entry.failed && function->code.start < function->code.end;
}

struct search {
	uintptr_t pc;
	struct unwind_function *function;
};

static int search_object(struct dl_phdr_info *object, size_t size, void *data)
{
	const struct search *search = data;
	uintptr_t index = loader_segment(object, PT_GNU_EH_FRAME, 0).start;

	(void)size;
	return index && loader_segment_at(object, search->pc, 0).end &&
	       read_function(object, search_index(segment_from(object, index), search->pc),
			     search->function) &&
	       range_contains(search->function->code, search->pc);
}

bool unwind_find_function(uintptr_t pc, struct unwind_function *function)
{
	return dl_iterate_phdr(search_object, &(struct search){ pc, function });
}

/* What an instruction that sets a rule has as operands, after the column of a register. */
enum {
	FOR_CFA = 1 << 0, /* no column; what it does not give stays as it is */
	BASE = 1 << 1,
	OFFSET = 1 << 2,
	UNITS = 1 << 3, /* the offset, in the function's data units */
	SIGNED_UNITS = 1 << 4,
	EXPRESSION = 1 << 5,
	NO_OPERAND = 1 << 6,
};

static const struct {
	uint8_t kind, operands;
} setters[CFA_OPERAND + 1] = {
	[CFA_OFFSET_EXTENDED] = { RULE_AT_CFA, UNITS },
	[CFA_OFFSET_EXTENDED_SF] = { RULE_AT_CFA, SIGNED_UNITS },
	[CFA_VAL_OFFSET] = { RULE_CFA, UNITS },
	[CFA_VAL_OFFSET_SF] = { RULE_CFA, SIGNED_UNITS },
	[CFA_REGISTER] = { RULE_REGISTER, BASE },
	[CFA_EXPRESSION] = { RULE_AT_EXPRESSION, EXPRESSION },
	[CFA_VAL_EXPRESSION] = { RULE_EXPRESSION, EXPRESSION },
	[CFA_UNDEFINED] = { RULE_UNDEFINED, NO_OPERAND },
	[CFA_SAME_VALUE] = { RULE_UNCHANGED, NO_OPERAND },
	[CFA_DEF_CFA] = { RULE_REGISTER, FOR_CFA | BASE | OFFSET },
	[CFA_DEF_CFA_SF] = { RULE_REGISTER, FOR_CFA | BASE | SIGNED_UNITS },
	[CFA_DEF_CFA_REGISTER] = { RULE_REGISTER, FOR_CFA | BASE },
	[CFA_DEF_CFA_OFFSET] = { RULE_REGISTER, FOR_CFA | OFFSET },
	[CFA_DEF_CFA_OFFSET_SF] = { RULE_REGISTER, FOR_CFA | SIGNED_UNITS },
	[CFA_DEF_CFA_EXPRESSION] = { RULE_EXPRESSION, FOR_CFA | EXPRESSION },
};

static struct unwind_rule read_rule(struct unwind_rows *rows, uint8_t operation)
{
	struct bytes *program = &rows->program;
	const unsigned int operands = setters[operation].operands;
	const struct unwind_rule old =
		operands & FOR_CFA ? rows->row.cfa : (struct unwind_rule){ 0 };
	uint64_t base = operands & BASE ? bytes_uleb(program) : old.base, offset = old.offset;

	if (operands & EXPRESSION) {
		offset = program->at - rows->function->entry.at;
		base = 0;
		bytes_take(program, bytes_uleb(program));
	} else if (operands & OFFSET) {
		offset = bytes_uleb(program);
	} else if (operands & (UNITS | SIGNED_UNITS)) {
		offset = operands & UNITS ? bytes_uleb(program) : (uint64_t)bytes_sleb(program);
		offset *= rows->function->data_unit;
	}
	if (!operands || base >= CONTEXT_REGISTERS || (int64_t)offset != (int32_t)offset)
		base = bytes_fail(program);
	return (struct unwind_rule){ setters[operation].kind, base, (int32_t)offset };
}

static void set_register(struct unwind_rows *rows, uint8_t operation, uint64_t column)
{
	struct unwind_rule rule = operation == CFA_RESTORE_EXTENDED ?
					  rows->initial.registers[column % CONTEXT_REGISTERS] :
					  read_rule(rows, operation);

	if (column < CONTEXT_REGISTERS)
		rows->row.registers[column] = rule;
}

/* Runs one instruction, and returns by how many units of code it advances. */
static uint64_t execute(struct unwind_rows *rows)
{
	struct bytes *program = &rows->program;
	uint8_t operation = bytes_unsigned(program, 1), operand = operation & CFA_OPERAND;

	switch (operation > CFA_OPERAND ? operation - operand : operation) {
	case CFA_NOP:
		break;
	case CFA_ADVANCE_LOC:
		return operand;
	case CFA_ADVANCE_LOC1 ... CFA_ADVANCE_LOC4:
		return bytes_unsigned(program, 1 << (operation - CFA_ADVANCE_LOC1));
	case CFA_OFFSET:
		set_register(rows, CFA_OFFSET_EXTENDED, operand);
		break;
	case CFA_RESTORE:
		set_register(rows, CFA_RESTORE_EXTENDED, operand);
		break;
	case CFA_REMEMBER_STATE:
		if (rows->remembered_count == ARRAY_SIZE(rows->remembered))
			return bytes_fail(program);
		rows->remembered[rows->remembered_count++] = rows->row;
		break;
	case CFA_RESTORE_STATE:
		if (!rows->remembered_count)
			return bytes_fail(program);
		rows->row = rows->remembered[--rows->remembered_count];
		break;
	case CFA_GNU_ARGS_SIZE:
		bytes_uleb(program);
		break;
	default:
		if (setters[operation].operands & FOR_CFA)
			rows->row.cfa = read_rule(rows, operation);
		else
			set_register(rows, operation, bytes_uleb(program));
	}
	return 0;
}

void unwind_rows_begin(struct unwind_rows *rows, const struct unwind_function *function)
{
	*rows = (struct unwind_rows){ .function = function, .program = function->common_program };
	while (rows->program.at < rows->program.end)
		execute(rows);
	rows->initial = rows->row;
	rows->row.code.end = function->code.start;
	if (!rows->program.failed)
		rows->program = function->program;
}

bool unwind_rows_next(struct unwind_rows *rows)
{
	const uintptr_t at = rows->row.code.end, left = rows->function->code.end - at;
	size_t size = 0;

	while (left && !size && rows->program.at < rows->program.end)
		size = min_size(left, execute(rows) * rows->function->code_unit);
	rows->row.code = (struct range){ at, at + (size ?: left) };
	return left && !rows->program.failed;
}
