// SPDX-License-Identifier: MIT
/* Runs compiled code. A call from Lisp to Lisp takes a frame of the engine, and none of C. */
#include "engine.h"

static const pgc_type *closure_type;

void engines_start(void)
{
	closure_type = must(PGC_TYPE(struct closure, module, environment));
}

struct closure *make_closure(struct module *module, const struct function *function,
			     struct environment *environment)
{
	struct closure *closure = must(pgc_new(closure_type));

	*closure = (struct closure){ CLOSURE, function, module, environment };
	return closure;
}

static struct frame *top_frame(void)
{
	return &engine->frames[engine->frame_count - 1];
}

/* The last `count` operands. */
static value *top_operands(size_t count)
{
	return &engine->operands[engine->operand_count - count];
}

struct module *running_module(void)
{
	return top_frame()->closure->module;
}

static void check_count(const char *name, int wanted, bool or_more, int given)
{
	if (or_more ? given < wanted : given != wanted)
		throw("%s takes %s%d argument%s, not %d", name, or_more ? "at least " : "", wanted,
		      wanted == 1 ? "" : "s", given);
}

static void check_arguments(const struct builtin *builtin, value *arguments, int count)
{
	const enum kind *kinds = builtin->parameters;
	int required = 0;

	while (kinds[required] && kinds[required] != MANY)
		required++;
	check_count(builtin->name, required, kinds[required] == MANY, count);
	for (int i = 0; i < count; i++) {
		enum kind wanted = kinds[i < required ? i : required + 1];

		if (wanted != ANY && kind_of(arguments[i]) != wanted)
			throw("%s: argument %d has type %s, not %s", builtin->name, i + 1,
			      type_name(arguments[i]), kind_name(wanted));
	}
}

/* The arguments stay on the stack, so they live until the builtin returns. */
static void call_builtin(const struct builtin *builtin, int count)
{
	value *arguments = top_operands(count);

	check_arguments(builtin, arguments, count);
	push(NULL);

	value result = builtin->call(arguments);

	drop(count + 2);
	push(result);
}

static void call_closure(struct closure *closure, int count, bool is_tail)
{
	const struct function *function = closure->function;

	check_count(function->name, function->parameters, false, count);

	struct environment *environment = must(pgc_new_pointers(1 + function->variables));

	environment->outer = closure->environment;
	for (int i = count; i-- > 0;)
		environment->variables[i] = pop();
	drop(1);
	if (is_tail)
		pop_frame();
	push_frame((struct frame){ closure, environment, function->code });
}

static void call(int count, bool is_tail)
{
	value procedure = *top_operands(count + 1);

	if (kind_of(procedure) == CLOSURE)
		call_closure(procedure, count, is_tail);
	else if (kind_of(procedure) == BUILTIN)
		call_builtin(procedure, count);
	else
		throw("a value of type %s cannot be called", type_name(procedure));
}

static value *local(struct environment *environment, const struct instruction *instruction)
{
	for (int i = 0; i < instruction->depth; i++)
		environment = environment->outer;
	return &environment->variables[instruction->index];
}

static value defined(value any, const char *name)
{
	if (!any)
		throw("%s is not defined", name);
	return any;
}

static value run_record_operation(const struct frame *frame, const struct instruction *instruction)
{
	value *parameters = frame->environment->variables;

	if (instruction->operation == MAKE_RECORD) {
		struct record *made = must(pgc_new(instruction->type));

		made->kind = RECORD;
		for (int i = 0; i < instruction->index; i++)
			made->fields[i] = parameters[i];
		return made;
	}

	struct record *record = parameters[0];
	bool fits = kind_of(record) == RECORD && pgc_type_of(record) == instruction->type;

	if (instruction->operation == IS_RECORD)
		return boolean(fits);
	if (!fits)
		throw("%s: argument 1 has type %s, not this module's %s",
		      frame->closure->function->name, type_name(record),
		      pgc_type_name(instruction->type));
	if (instruction->operation == SET_FIELD)
		record->fields[instruction->index] = parameters[1];
	return record->fields[instruction->index];
}

static void step(struct frame *frame)
{
	const struct instruction *instruction = frame->next++;

	switch (instruction->operation) {
	case CONSTANT:
		push(*instruction->slot);
		break;
	case GET_STATIC:
		push(defined(instruction->slot[0], ((struct string *)instruction->slot[1])->text));
		break;
	case SET_STATIC:
		instruction->slot[0] = *top_operands(1);
		break;
	case GET_LOCAL:
		push(defined(*local(frame->environment, instruction), instruction->name));
		break;
	case SET_LOCAL:
		*local(frame->environment, instruction) = *top_operands(1);
		break;
	case DROP:
		drop(1);
		break;
	case JUMP:
	case JUMP_IF_FALSE:
		if (instruction->operation == JUMP || pop() == boolean(false))
			frame->next = &frame->closure->function->code[instruction->index];
		break;
	case MAKE_CLOSURE:
		push(make_closure(frame->closure->module, instruction->function,
				  frame->environment));
		break;
	case CALL:
	case TAIL_CALL:
		call(instruction->index, instruction->operation == TAIL_CALL);
		break;
	case RETURN:
		pop_frame();
		break;
	default:
		push(run_record_operation(frame, instruction));
	}
}

value apply(value procedure, value argument)
{
	size_t depth = engine->frame_count;

	if (c_stack_is_low())
		throw("recursion too deep, through try, load or with-lock");
	push(procedure);
	if (argument)
		push(argument);
	call(argument ? 1 : 0, false);
	while (engine->frame_count > depth)
		step(top_frame());
	return pop();
}
