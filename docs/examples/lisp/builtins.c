// SPDX-License-Identifier: MIT
/* Numbers, lists, vectors, strings and errors. None of this has to think of the collector. */
#include "engine.h"

#include <inttypes.h>
#include <string.h>

static value add(value *arguments)
{
	value sum = make_integer(0);

	for (; *arguments; arguments++)
		sum = make_integer(integer_of(sum) + integer_of(*arguments));
	return sum;
}

static value subtract(value *arguments)
{
	return make_integer(integer_of(arguments[0]) - integer_of(arguments[1]));
}

static value multiply(value *arguments)
{
	intptr_t product;

	if (__builtin_mul_overflow(integer_of(arguments[0]), integer_of(arguments[1]), &product))
		throw("integer overflow");
	return make_integer(product);
}

static intptr_t divisor(value integer)
{
	intptr_t number = integer_of(integer);

	if (!number)
		throw("division by zero");
	return number;
}

static value quotient(value *arguments)
{
	return make_integer(integer_of(arguments[0]) / divisor(arguments[1]));
}

static value rest_of_division(value *arguments)
{
	return make_integer(integer_of(arguments[0]) % divisor(arguments[1]));
}

static value is_less(value *arguments)
{
	return boolean(integer_of(arguments[0]) < integer_of(arguments[1]));
}

static value is_same(value *arguments)
{
	return boolean(arguments[0] == arguments[1]);
}

static value new_pair(value *arguments)
{
	return cons(arguments[0], arguments[1]);
}

static value first(value *arguments)
{
	return car(arguments[0]);
}

static value rest(value *arguments)
{
	return cdr(arguments[0]);
}

static value list(value *arguments)
{
	value result = NIL;
	size_t count = 0;

	while (arguments[count])
		count++;
	while (count)
		result = cons(arguments[--count], result);
	return result;
}

static value new_vector(value *arguments)
{
	if (integer_of(arguments[0]) < 0)
		throw("the length of a vector cannot be negative");
	return make_vector(integer_of(arguments[0]), arguments[1]);
}

static value *item(struct vector *vector, value index)
{
	if ((size_t)integer_of(index) >= vector->length)
		throw("index %" PRIdPTR " is outside a vector of %zu", integer_of(index),
		      vector->length);
	return &vector->items[integer_of(index)];
}

static value vector_ref(value *arguments)
{
	return *item(arguments[0], arguments[1]);
}

static value vector_set(value *arguments)
{
	return *item(arguments[0], arguments[1]) = arguments[2];
}

static value string_append(value *arguments)
{
	const struct string *head = arguments[0], *tail = arguments[1];
	struct string *both = make_string(NULL, head->length + tail->length);

	memcpy(mempcpy(both->text, head->text, head->length), tail->text, tail->length);
	return both;
}

static value number_to_string(value *arguments)
{
	char text[24];

	return make_string(text, snprintf(text, sizeof(text), "%" PRIdPTR, integer_of(*arguments)));
}

static value print_line(value *arguments)
{
	flockfile(stdout);
	for (value *each = arguments; *each; each++) {
		if (each > arguments)
			putchar(' ');
		print(*each, stdout, 0);
	}
	putchar('\n');
	funlockfile(stdout);
	return boolean(true);
}

static value fail(value *arguments)
{
	throw("%s", ((struct string *)arguments[0])->text);
}

/* (try procedure handler) gives the handler the message, if the procedure fails. */
static value try_procedure(value *arguments)
{
	value result = attempt(arguments[0]);

	if (result)
		return result;
	return apply(arguments[1], make_string(engine->message, strlen(engine->message)));
}

static value collect(value *arguments)
{
	(void)arguments;
	pgc_collect();
	pgc_run_finalizers();
	return boolean(true);
}

const struct builtin core_builtins[] = {
	BUILTIN("+", add, MANY, INTEGER),
	BUILTIN("-", subtract, INTEGER, INTEGER),
	BUILTIN("*", multiply, INTEGER, INTEGER),
	BUILTIN("quotient", quotient, INTEGER, INTEGER),
	BUILTIN("remainder", rest_of_division, INTEGER, INTEGER),
	BUILTIN("<", is_less, INTEGER, INTEGER),
	BUILTIN("=", is_same, INTEGER, INTEGER),
	BUILTIN("eq?", is_same, ANY, ANY),
	BUILTIN("cons", new_pair, ANY, ANY),
	BUILTIN("car", first, PAIR),
	BUILTIN("cdr", rest, PAIR),
	BUILTIN("list", list, MANY, ANY),
	BUILTIN("make-vector", new_vector, INTEGER, ANY),
	BUILTIN("vector-ref", vector_ref, VECTOR, INTEGER),
	BUILTIN("vector-set!", vector_set, VECTOR, INTEGER, ANY),
	BUILTIN("string-append", string_append, STRING, STRING),
	BUILTIN("number->string", number_to_string, INTEGER),
	BUILTIN("print", print_line, MANY, ANY),
	BUILTIN("error", fail, STRING),
	BUILTIN("try", try_procedure, CLOSURE, ANY),
	BUILTIN("collect", collect),
	{ 0 },
};
