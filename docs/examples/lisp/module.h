/* SPDX-License-Identifier: MIT */
/* Modules, and the code that is compiled from them. */
#pragma once
#include "value.h"

enum operation {
	CONSTANT, /* pushes *slot */
	GET_STATIC, /* pushes slot[0]; slot[1] is its name */
	SET_STATIC, /* these two leave the value on the stack */
	SET_LOCAL,
	GET_LOCAL, /* pushes variable `index` of the environment `depth` levels out */
	DROP,
	JUMP, /* to instruction `index` */
	JUMP_IF_FALSE, /* pops */
	MAKE_CLOSURE, /* of `function` */
	CALL, /* with `index` arguments, which lie on top of the procedure */
	TAIL_CALL,
	RETURN,
	/* These are the bodies of a record type's procedures, and read the parameters. */
	MAKE_RECORD,
	IS_RECORD,
	GET_FIELD,
	SET_FIELD,
};

/* It is in malloc memory, so it holds no object: only addresses that last as long as the loader. */
struct instruction {
	enum operation operation;
	int line, index, depth;
	union {
		value *slot;
		const struct function *function;
		const pgc_type *type;
		const char *name; /* of a local */
	};
};

struct function {
	struct function *next; /* in its module */
	const char *name;
	int parameters, variables; /* the parameters are the first variables */
	int length, capacity;
	struct instruction *code;
};

struct module {
	enum kind kind;
	pgc_loader *loader;
	pgc_table *statics; /* from a symbol to its two slots */
	struct code *code; /* what unloading frees */
	const char *path;
};

/* module.c */
void modules_start(void);
/* Compiles and runs the file, and returns a new module each time. */
struct module *module_load(const char *path);
value *module_static(struct module *module, value symbol);
value *module_constant(struct module *module, value constant);
const char *module_text(struct module *module, const char *text);
struct function *module_function(struct module *module, const char *name);
/* The result is good until the function's next instruction is added. */
struct instruction *function_extend(struct module *module, struct function *function);
const pgc_type *module_record_type(struct module *module, const char *name, int fields);

/* compile.c: a function without parameters that evaluates the forms. */
struct function *compile_module(struct module *module, value forms);
