/* SPDX-License-Identifier: MIT */
/* The .eh_frame tables of loaded objects. The caller holds the loader's lock. */
#pragma once
#include "os/context.h"
#include "roots/hidden/bytes.h"

/* How to find a value of the caller. The CFA is the caller's sp. */
struct unwind_rule {
	enum __attribute__((packed)) {
		RULE_UNCHANGED,
		RULE_UNDEFINED,
		RULE_AT_CFA, /* in memory, at the CFA plus `offset` */
		RULE_CFA, /* the CFA plus `offset` */
		RULE_REGISTER, /* the register `base` plus `offset` */
		RULE_AT_EXPRESSION, /* `offset` leads from the function's `entry` to it */
		RULE_EXPRESSION,
	} kind;
	uint8_t base;
	int32_t offset;
};

/* The rules for a stretch of code. */
struct unwind_row {
	struct range code;
	struct unwind_rule cfa, registers[CONTEXT_REGISTERS];
};

struct unwind_function {
	struct range code;
	uintptr_t object; /* tells one loaded object from another */
	struct bytes entry; /* the segment that holds its table, from its own entry on */
	struct bytes common_program, program;
	uint64_t code_unit;
	int64_t data_unit;
	uint8_t return_column;
	bool is_signal_return, is_readable;
};

/* Returns false if no table describes `pc`, or none in a form that is understood. */
bool unwind_find_function(uintptr_t pc, struct unwind_function *function);

/* Goes through a function's rows in order. */
struct unwind_rows {
	struct unwind_row row;
	struct bytes program; /* has failed if a row was not understood */
	const struct unwind_function *function;
	struct unwind_row initial, remembered[2];
	size_t remembered_count;
};

void unwind_rows_begin(struct unwind_rows *rows, const struct unwind_function *function);
/* Returns whether there is another `row`. */
bool unwind_rows_next(struct unwind_rows *rows);
