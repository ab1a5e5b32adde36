// SPDX-License-Identifier: MIT
/* Compiles lists to instructions. The code of each expression leaves one value on the stack. */
#include "engine.h"

#include <limits.h>
#include <string.h>

/* A function that is being compiled. It is on the C stack, so its pointers are roots. */
struct scope {
	struct scope *outer; /* NULL at the top of a module, where variables are statics */
	struct module *module;
	struct function *function;
	value variables; /* symbols, the latest first */
	int line;
};

#define refuse(scope, ...) throw_at((scope)->module->path, (scope)->line, __VA_ARGS__)

static void compile(struct scope *scope, value form, bool is_tail);

static struct instruction *emit(struct scope *scope, enum operation operation, int index)
{
	struct instruction *instruction = function_extend(scope->module, scope->function);

	*instruction =
		(struct instruction){ .operation = operation, .line = scope->line, .index = index };
	return instruction;
}

static void emit_constant(struct scope *scope, value constant)
{
	emit(scope, CONSTANT, 0)->slot = module_constant(scope->module, constant);
}

/* Returns the jump's place, for `land`. */
static int emit_jump(struct scope *scope, enum operation operation)
{
	emit(scope, operation, 0);
	return scope->function->length - 1;
}

static void land(struct scope *scope, int jump)
{
	scope->function->code[jump].index = scope->function->length;
}

/* -1 for what is no list. */
static int length_of(value list)
{
	int length = 0;

	for (; kind_of(list) == PAIR; list = cdr(list))
		length++;
	return list == NIL ? length : -1;
}

static const char *name_of(struct scope *scope, value symbol)
{
	if (kind_of(symbol) != SYMBOL)
		refuse(scope, "expected a name, not a value of type %s", type_name(symbol));
	return ((struct string *)symbol)->text;
}

static bool starts_with(value form, const char *keyword)
{
	return kind_of(form) == PAIR && kind_of(car(form)) == SYMBOL &&
	       strcmp(((struct string *)car(form))->text, keyword) == 0;
}

static int index_in(const struct scope *scope, value symbol)
{
	int index = scope->function->variables - 1;

	for (value rest = scope->variables; rest != NIL && car(rest) != symbol; rest = cdr(rest))
		index--;
	return index;
}

static void declare(struct scope *scope, value symbol)
{
	name_of(scope, symbol);
	if (scope->outer && index_in(scope, symbol) < 0) {
		scope->variables = cons(symbol, scope->variables);
		scope->function->variables++;
	}
}

static void emit_variable(struct scope *scope, value symbol, bool is_store)
{
	const char *name = name_of(scope, symbol);
	int depth = 0;

	for (const struct scope *owner = scope; owner->outer; owner = owner->outer, depth++) {
		int index = index_in(owner, symbol);

		if (index >= 0) {
			struct instruction *access =
				emit(scope, is_store ? SET_LOCAL : GET_LOCAL, index);

			access->depth = depth;
			access->name = module_text(scope->module, name);
			return;
		}
	}
	emit(scope, is_store ? SET_STATIC : GET_STATIC, 0)->slot =
		module_static(scope->module, symbol);
}

/* Compiles the first of a list. */
static void compile_item(struct scope *scope, const struct pair *list, bool is_tail)
{
	int line = scope->line;

	scope->line = list->line ? list->line : line;
	compile(scope, list->car, is_tail);
	scope->line = line;
}

static void compile_begin(struct scope *scope, value forms, bool is_tail)
{
	if (forms == NIL)
		emit_constant(scope, boolean(false));
	for (; forms != NIL; forms = cdr(forms)) {
		compile_item(scope, forms, is_tail && cdr(forms) == NIL);
		if (cdr(forms) != NIL)
			emit(scope, DROP, 0);
	}
}

static struct scope open_function(struct scope *outer, const char *name)
{
	return (struct scope){ outer, outer->module, module_function(outer->module, name), NIL,
			       outer->line };
}

static void close_function(struct scope *inner)
{
	emit(inner, RETURN, 0);
	emit(inner->outer, MAKE_CLOSURE, 0)->function = inner->function;
}

/* Of (define name ...) or (define (name ...) ...), given what follows the keyword. */
static value defined_name(value parts)
{
	return kind_of(car(parts)) == PAIR ? car(car(parts)) : car(parts);
}

static void emit_lambda(struct scope *scope, const char *name, value parameters, value body)
{
	struct scope inner = open_function(scope, name);

	inner.function->parameters = length_of(parameters);
	if (inner.function->parameters < 0)
		refuse(scope, "the parameters must be a list");
	for (; parameters != NIL; parameters = cdr(parameters)) {
		if (index_in(&inner, car(parameters)) >= 0)
			refuse(scope, "%s is named twice", name_of(scope, car(parameters)));
		declare(&inner, car(parameters));
	}
	/* Ahead of their code, so that inner procedures can call each other. */
	for (value rest = body; rest != NIL; rest = cdr(rest))
		if (starts_with(car(rest), "define") && cdr(car(rest)) != NIL)
			declare(&inner, defined_name(cdr(car(rest))));
	compile_begin(&inner, body, true);
	close_function(&inner);
}

static void compile_quote(struct scope *scope, value parts, bool is_tail)
{
	(void)is_tail;
	emit_constant(scope, car(parts));
}

static void compile_lambda(struct scope *scope, value parts, bool is_tail)
{
	(void)is_tail;
	emit_lambda(scope, "lambda", car(parts), cdr(parts));
}

static void compile_set(struct scope *scope, value parts, bool is_tail)
{
	(void)is_tail;
	compile_item(scope, cdr(parts), false);
	emit_variable(scope, car(parts), true);
}

static void compile_define(struct scope *scope, value parts, bool is_tail)
{
	value name = defined_name(parts);

	declare(scope, name);
	if (name != car(parts)) {
		emit_lambda(scope, name_of(scope, name), cdr(car(parts)), cdr(parts));
		emit_variable(scope, name, true);
	} else if (length_of(parts) == 2) {
		compile_set(scope, parts, is_tail);
	} else {
		refuse(scope, "expected (define name value)");
	}
}

/* Emits a test and what it guards. Returns the jump over the alternative, which comes next. */
static int emit_guarded(struct scope *scope, value test, value body, bool is_tail)
{
	compile_item(scope, test, false);

	int to_alternative = emit_jump(scope, JUMP_IF_FALSE);

	compile_begin(scope, body, is_tail);

	int to_end = emit_jump(scope, JUMP);

	land(scope, to_alternative);
	return to_end;
}

static void compile_if(struct scope *scope, value parts, bool is_tail)
{
	struct pair *rest = cdr(parts), *then = cons(rest->car, NIL);

	then->line = rest->line;

	int to_end = emit_guarded(scope, parts, then, is_tail);

	compile_begin(scope, rest->cdr, is_tail);
	land(scope, to_end);
}

static void compile_when(struct scope *scope, value parts, bool is_tail)
{
	int to_end = emit_guarded(scope, parts, cdr(parts), is_tail);

	emit_constant(scope, boolean(false));
	land(scope, to_end);
}

/* (let name ...) calls a procedure that knows itself by that name. */
static void emit_recursive_lambda(struct scope *scope, value name, value parameters, value body)
{
	struct scope inner = open_function(scope, "let");

	declare(&inner, name);
	emit_lambda(&inner, name_of(scope, name), parameters, body);
	emit_variable(&inner, name, true);
	close_function(&inner);
	emit(scope, CALL, 0);
}

static void compile_let(struct scope *scope, value parts, bool is_tail)
{
	bool is_named = kind_of(car(parts)) == SYMBOL;
	value rest = is_named ? cdr(parts) : parts, bindings = car(rest);
	value names = NIL, *end = &names;

	for (value each = bindings; each != NIL; each = cdr(each)) {
		if (kind_of(each) != PAIR || length_of(car(each)) != 2)
			refuse(scope, "expected bindings like ((name value) ...)");

		struct pair *pair = cons(car(car(each)), NIL);

		*end = pair;
		end = &pair->cdr;
	}
	if (is_named)
		emit_recursive_lambda(scope, car(parts), names, cdr(rest));
	else
		emit_lambda(scope, "let", names, cdr(rest));
	for (value each = bindings; each != NIL; each = cdr(each))
		compile_item(scope, cdr(car(each)), false);
	emit(scope, is_tail ? TAIL_CALL : CALL, length_of(bindings));
}

static void define_record_procedure(struct scope *scope, const char *const name_parts[5],
				    int parameters, struct instruction body)
{
	char name[256];
	int length = snprintf(name, sizeof(name), "%s%s%s%s%s", name_parts[0], name_parts[1],
			      name_parts[2], name_parts[3], name_parts[4]);

	if (length >= (int)sizeof(name))
		refuse(scope, "the name %.40s... is too long", name);

	struct scope inner = open_function(scope, name);

	inner.function->parameters = inner.function->variables = parameters;
	emit(&inner, body.operation, body.index)->type = body.type;
	close_function(&inner);
	emit_variable(scope, intern(name, length), true);
	emit(scope, DROP, 0);
}

/* (define-record point x) defines make-point, point?, point-x and set-point-x!. */
static void compile_record(struct scope *scope, value parts, bool is_tail)
{
	const char *name = name_of(scope, car(parts));
	int fields = length_of(cdr(parts));

	(void)is_tail;
	if (scope->outer)
		refuse(scope, "define-record belongs at the top of a module");

	struct instruction body = { .operation = MAKE_RECORD,
				    .index = fields,
				    .type = module_record_type(scope->module, name, fields) };

	define_record_procedure(scope, (const char *[]){ "make-", name, "", "", "" }, fields, body);
	body.operation = IS_RECORD;
	define_record_procedure(scope, (const char *[]){ "", name, "", "", "?" }, 1, body);
	body.index = 0;
	for (value rest = cdr(parts); rest != NIL; rest = cdr(rest), body.index++) {
		const char *field = name_of(scope, car(rest));

		body.operation = GET_FIELD;
		define_record_procedure(scope, (const char *[]){ "", name, "-", field, "" }, 1,
					body);
		body.operation = SET_FIELD;
		define_record_procedure(scope, (const char *[]){ "set-", name, "-", field, "!" }, 2,
					body);
	}
	emit_constant(scope, car(parts));
}

static const struct special_form {
	const char *keyword;
	void (*compile)(struct scope *scope, value parts, bool is_tail);
	int fewest, most;
	const char *usage;
} special_forms[] = {
	{ "quote", compile_quote, 1, 1, "datum" },
	{ "if", compile_if, 2, 3, "test then [else]" },
	{ "when", compile_when, 2, INT_MAX, "test body ..." },
	{ "begin", compile_begin, 1, INT_MAX, "body ..." },
	{ "lambda", compile_lambda, 2, INT_MAX, "(name ...) body ..." },
	{ "let", compile_let, 2, INT_MAX, "[name] ((name value) ...) body ..." },
	{ "set!", compile_set, 2, 2, "name value" },
	{ "define", compile_define, 2, INT_MAX, "name value" },
	{ "define-record", compile_record, 1, INT_MAX, "name field ..." },
	{ 0 },
};

static void compile_list(struct scope *scope, value form, bool is_tail)
{
	int parts = length_of(cdr(form));

	for (const struct special_form *special = special_forms; special->keyword; special++) {
		if (!starts_with(form, special->keyword))
			continue;
		if (parts < special->fewest || parts > special->most)
			refuse(scope, "expected (%s %s)", special->keyword, special->usage);
		special->compile(scope, cdr(form), is_tail);
		return;
	}
	for (; form != NIL; form = cdr(form))
		compile_item(scope, form, false);
	emit(scope, is_tail ? TAIL_CALL : CALL, parts);
}

static void compile(struct scope *scope, value form, bool is_tail)
{
	if (c_stack_is_low())
		refuse(scope, "nested too deeply");
	if (kind_of(form) == SYMBOL)
		emit_variable(scope, form, false);
	else if (kind_of(form) == PAIR)
		compile_list(scope, form, is_tail);
	else
		emit_constant(scope, form);
}

struct function *compile_module(struct module *module, value forms)
{
	struct scope scope = { NULL, module, module_function(module, "module"), NIL, 1 };

	compile_begin(&scope, forms, false);
	emit(&scope, RETURN, 0);
	return scope.function;
}
