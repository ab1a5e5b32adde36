// SPDX-License-Identifier: MIT
/* The module loader. All that a module owns belongs to its pgc_loader, and goes with it. */
#include "engine.h"

#include <stdlib.h>
#include <string.h>

struct code {
	struct function *functions;
	size_t bytes;
};

/* What every module starts with, beside the builtins. */
static const char prelude[] =
	"(define (not x) (eq? x #f))\n"
	"(define (null? x) (eq? x '()))\n"
	"(define (> a b) (< b a))\n"
	"(define (fold f result items)\n"
	"  (if (null? items) result (fold f (f (car items) result) (cdr items))))\n"
	"(define (reverse items) (fold cons '() items))\n"
	"(define (length items) (fold (lambda (item n) (+ n 1)) 0 items))\n"
	"(define (map f items) (reverse (fold (lambda (x done) (cons (f x) done)) '() items)))\n"
	"(define (repeat n f) (let next ((i 0)) (when (< i n) (f i) (next (+ i 1)))))\n";

static const pgc_type *module_type;
static struct module *core; /* a root, so the prelude is never unloaded */
static _Atomic intptr_t loaded_modules;

/* The loader's slots, types and metadata are gone by now. */
static void unload(void *data)
{
	struct code *code = data;

	while (code->functions) {
		struct function *function = code->functions;

		code->functions = function->next;
		free(function->code);
		free(function);
	}
	pgc_external_memory(-(ptrdiff_t)code->bytes);
	free(code);
	loaded_modules--;
}

static struct module *module_new(const char *path)
{
	struct module *module = must(pgc_new(module_type));

	module->kind = MODULE;
	module->code = must_malloc(calloc(1, sizeof(struct code)));
	module->loader = pgc_loader_new(unload, module->code);
	if (!module->loader) {
		free(module->code);
		throw_failure();
	}
	loaded_modules++;
	module->statics = must(pgc_table_new(NULL, NULL));
	module->path = module_text(module, path);
	return module;
}

value *module_static(struct module *module, value symbol)
{
	value *slots = pgc_table_get(module->statics, symbol);

	if (slots)
		return slots;

	value *inherited = pgc_table_get(core->statics, symbol);

	slots = must(pgc_loader_slots(module->loader, 2));
	slots[0] = inherited ? inherited[0] : NULL;
	slots[1] = symbol; /* which keeps the entry in the table */
	if (pgc_table_put(module->statics, symbol, slots) != 0)
		throw_failure();
	return slots;
}

value *module_constant(struct module *module, value constant)
{
	value *slot = must(pgc_loader_slots(module->loader, 1));

	*slot = constant;
	return slot;
}

const char *module_text(struct module *module, const char *text)
{
	size_t size = strlen(text) + 1;

	return memcpy(must(pgc_loader_metadata(module->loader, size)), text, size);
}

/* It is on the list from the start, so a syntax error in its body leaks nothing. */
struct function *module_function(struct module *module, const char *name)
{
	const char *copy = module_text(module, name);
	struct function *function = must_malloc(malloc(sizeof(*function)));

	*function = (struct function){ .next = module->code->functions, .name = copy };
	module->code->functions = function;
	return function;
}

struct instruction *function_extend(struct module *module, struct function *function)
{
	if (function->length == function->capacity) {
		int more = function->capacity < 4096 ? function->capacity + 8 : 4096;
		size_t each = sizeof(struct instruction);

		function->code =
			must_malloc(reallocarray(function->code, function->capacity + more, each));
		function->capacity += more;
		module->code->bytes += more * each;
		pgc_external_memory(more * each);
	}
	return &function->code[function->length++];
}

const pgc_type *module_record_type(struct module *module, const char *name, int fields)
{
	size_t *offsets = must(pgc_new_bytes(fields * sizeof(size_t)));
	struct pgc_layout layout = { .name = name,
				     .size = sizeof(struct record) + fields * sizeof(value),
				     .pointer_offsets = offsets,
				     .pointer_count = fields };

	for (int i = 0; i < fields; i++)
		offsets[i] = offsetof(struct record, fields) + i * sizeof(value);
	return must(pgc_loader_define(module->loader, &layout));
}

static void run_source(struct module *module, const char *text, size_t length)
{
	value forms = read_forms(module->path, text, length);

	apply(make_closure(module, compile_module(module, forms), NULL), NULL);
}

struct module *module_load(const char *path)
{
	value port = port_open(path, "re");
	/* The whole file, or as far as a NUL, which the reader refuses. */
	struct string *source = port_read(port, '\0');

	port_close(port);

	struct module *module = module_new(path);

	if (source)
		run_source(module, source->text, source->length);
	return module;
}

void modules_start(void)
{
	const struct builtin *const lists[] = { core_builtins, table_builtins,	module_builtins,
						port_builtins, thread_builtins, NULL };

	module_type = must(PGC_TYPE(struct module, loader, statics));
	core = module_new("prelude");
	for (const struct builtin *const *list = lists; *list; list++)
		for (const struct builtin *each = *list; each->name; each++)
			*module_static(core, intern(each->name, strlen(each->name))) = (value)each;
	run_source(core, prelude, strlen(prelude));
}

/* A relative path starts from the directory of the module that asks. */
static value load(value *arguments)
{
	const char *name = path_of(arguments[0]), *from = running_module()->path;
	const char *slash = name[0] == '/' ? NULL : strrchr(from, '/');
	int directory = slash ? slash + 1 - from : 0;
	struct string *path = make_string(NULL, directory + strlen(name));

	snprintf(path->text, path->length + 1, "%.*s%s", directory, from, name);
	return module_load(path->text);
}

static value module_ref(value *arguments)
{
	struct module *module = arguments[0];
	struct string *symbol = arguments[1];
	value *slots = pgc_table_get(module->statics, symbol);

	if (!slots || !slots[0])
		throw("%s does not define %s", module->path, symbol->text);
	return slots[0];
}

static value module_count(value *arguments)
{
	(void)arguments;
	return make_integer(loaded_modules);
}

const struct builtin module_builtins[] = {
	BUILTIN("load", load, STRING),
	BUILTIN("module-ref", module_ref, MODULE, SYMBOL),
	BUILTIN("module-count", module_count),
	{ 0 },
};
