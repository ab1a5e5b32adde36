// SPDX-License-Identifier: MIT
/*
 * lisp [ACCOUNTS] [CALLS]: an interpreter that walks syntax trees, with boxed numbers, pairs,
 * curried closures and linked environments. Each call has a lasting closure compute its successor.
 * Many small objects of several types, nearly all of which die at once.
 */
#include "workload.h"
#include <ctype.h>
#include <string.h>

/* The last expression opens an account: a function from a number to (digest . next account). */
static const char *source =
	"(define range (lambda n (lambda x "
	"  (if (< 0 n) (cons x (range (- n 1) (% (+ (* x 75) 74) 65537))) nil)))) "
	"(define map (lambda f (lambda l (if l (cons (f (car l)) (map f (cdr l))) nil)))) "
	"(define fold (lambda f (lambda a (lambda l (if l (fold f (f a (car l)) (cdr l)) a))))) "
	"(define insert (lambda l (lambda x "
	"  (if (if l (< (car l) x) nil) (cons (car l) (insert (cdr l) x)) (cons x l))))) "
	"(define account (lambda l (lambda x "
	"  (cons (fold (lambda a (lambda b (+ (% (* a 31) 1000003) b))) 0 l) "
	"        (account (cdr (cdr (fold insert l "
	"          (map (lambda y (% (* y x) 1000)) (range 2 x)))))))))) "
	"(lambda x (account (range 16 x))) ";

/* Those up to OP_DEFINE have names. */
enum op {
	OP_NIL,
	OP_CAR,
	OP_CDR,
	OP_CONS,
	OP_ADD,
	OP_SUBTRACT,
	OP_MULTIPLY,
	OP_MODULO,
	OP_LESS,
	OP_IF,
	OP_LAMBDA,
	OP_DEFINE,
	OP_CONSTANT,
	OP_LOCAL,
	OP_GLOBAL,
	OP_CALL
};
static const char *const op_names[] = { "nil", "car", "cdr", "cons", "+",      "-",
					"*",   "%",   "<",   "if",   "lambda", "define" };

enum tag { NUMBER, PAIR, CLOSURE };
enum { MAX_NAMES = 16, MAX_WORD = 16 };

/* Each value starts with its tag. NULL is the empty list, and false. */
struct number {
	enum tag tag;
	int64_t value;
};

struct pair {
	enum tag tag;
	PGC_REF(enum tag) car, cdr;
};

struct closure {
	enum tag tag;
	PGC_REF(struct node) body;
	PGC_REF(struct scope) scope;
};

struct scope {
	PGC_REF(enum tag) value;
	PGC_REF(struct scope) outer;
};

struct node {
	enum op op;
	int index;
	PGC_REF(struct node) operand[3];
	PGC_REF(enum tag) constant;
};

struct names {
	char words[MAX_NAMES][MAX_WORD];
	int count;
};

static const pgc_type *number_type, *pair_type, *closure_type, *scope_type, *node_type;
static PGC_REF(enum tag) * globals;
static struct names global_names, local_names;

static enum tag *new_number(int64_t value)
{
	struct number *number = must(pgc_new(number_type));

	*number = (struct number){ NUMBER, value };
	return &number->tag;
}

static enum tag *new_pair(enum tag *car, enum tag *cdr)
{
	struct pair *pair = must(pgc_new(pair_type));

	pair->tag = PAIR;
	PGC_STORE(pair->car, car);
	PGC_STORE(pair->cdr, cdr);
	return &pair->tag;
}

static enum tag *new_closure(struct node *body, struct scope *scope)
{
	struct closure *closure = must(pgc_new(closure_type));

	closure->tag = CLOSURE;
	PGC_STORE(closure->body, body);
	PGC_STORE(closure->scope, scope);
	return &closure->tag;
}

static struct scope *bind(struct closure *closure, enum tag *value)
{
	struct scope *scope = must(pgc_new(scope_type));

	PGC_STORE(scope->value, value);
	PGC_STORE(scope->outer, PGC_LOAD(closure->scope));
	return scope;
}

static void *as(enum tag tag, enum tag *value)
{
	if (!value || *value != tag)
		errx(2, "a value has the wrong type");
	return value;
}

static int64_t value_of(enum tag *number)
{
	return ((struct number *)as(NUMBER, number))->value;
}

static enum tag *combine(enum op op, enum tag *left, enum tag *right)
{
	switch (op) {
	case OP_CONS:
		return new_pair(left, right);
	case OP_ADD:
		return new_number(value_of(left) + value_of(right));
	case OP_SUBTRACT:
		return new_number(value_of(left) - value_of(right));
	case OP_MULTIPLY:
		return new_number(value_of(left) * value_of(right));
	case OP_MODULO:
		return new_number(value_of(left) % value_of(right));
	default:
		return value_of(left) < value_of(right) ? left : NULL;
	}
}

static enum tag *evaluate(struct node *node, struct scope *scope)
{
	for (;;) {
		struct node *first = PGC_LOAD(node->operand[0]),
			    *second = PGC_LOAD(node->operand[1]);
		struct closure *closure;
		enum tag *left;

		switch (node->op) {
		case OP_NIL:
		case OP_CONSTANT:
			return PGC_LOAD(node->constant);
		case OP_LOCAL:
			for (int i = node->index; i; i--)
				scope = PGC_LOAD(scope->outer);
			return PGC_LOAD(scope->value);
		case OP_GLOBAL:
			return PGC_LOAD(globals[node->index]);
		case OP_DEFINE:
			PGC_STORE(globals[node->index], evaluate(first, scope));
			return NULL;
		case OP_LAMBDA:
			return new_closure(first, scope);
		case OP_CAR:
			return PGC_LOAD(((struct pair *)as(PAIR, evaluate(first, scope)))->car);
		case OP_CDR:
			return PGC_LOAD(((struct pair *)as(PAIR, evaluate(first, scope)))->cdr);
		case OP_IF:
			node = evaluate(first, scope) ? second : PGC_LOAD(node->operand[2]);
			break;
		case OP_CALL:
			closure = as(CLOSURE, evaluate(first, scope));
			scope = bind(closure, evaluate(second, scope));
			node = PGC_LOAD(closure->body);
			break;
		default:
			left = evaluate(first, scope);
			return combine(node->op, left, evaluate(second, scope));
		}
	}
}

/* Takes that character if it is the next. */
static int accept(char wanted)
{
	source += strspn(source, " ");
	return *source == wanted && source++;
}

static void read_word(char word[MAX_WORD])
{
	int length = 0;

	if (sscanf(source, " %15[^() ]%n", word, &length) != 1)
		errx(2, "no word at '%s'", source);
	source += length;
}

/* How many names were added after it, or -1. */
static int depth_of(const struct names *names, const char *word)
{
	for (int depth = 0; depth < names->count; depth++)
		if (!strcmp(names->words[names->count - 1 - depth], word))
			return depth;
	return -1;
}

static struct node *new_node(enum op op, int index)
{
	struct node *node = must(pgc_new(node_type));

	node->op = op;
	node->index = index;
	return node;
}

static struct node *parse_word(void)
{
	char word[MAX_WORD];

	read_word(word);
	for (enum op op = 0; op <= OP_DEFINE; op++)
		if (!strcmp(op_names[op], word))
			return new_node(op, 0);
	if (depth_of(&local_names, word) >= 0)
		return new_node(OP_LOCAL, depth_of(&local_names, word));
	if (!isdigit(*word))
		return new_node(OP_GLOBAL, global_names.count - 1 - depth_of(&global_names, word));

	struct node *node = new_node(OP_CONSTANT, 0);

	PGC_STORE(node->constant, new_number(strtol(word, NULL, 10)));
	return node;
}

static struct node *parse(void)
{
	if (!accept('('))
		return parse_word();

	struct node *node = parse();
	enum op op = node->op;

	if (op == OP_DEFINE)
		read_word(global_names.words[node->index = global_names.count++]);
	if (op == OP_LAMBDA)
		read_word(local_names.words[local_names.count++]);
	for (int i = 0; !accept(')'); i++) {
		if (op > OP_DEFINE) {
			struct node *call = new_node(OP_CALL, 0);

			PGC_STORE(call->operand[0], node);
			node = call;
			i = 1;
		}
		PGC_STORE(node->operand[i], parse());
	}
	local_names.count -= op == OP_LAMBDA;
	return node;
}

static enum tag *call(enum tag *function, int64_t number)
{
	struct closure *closure = as(CLOSURE, function);

	return evaluate(PGC_LOAD(closure->body), bind(closure, new_number(number)));
}

static void define_types(void)
{
	static const size_t in_pair[] = { offsetof(struct pair, car), offsetof(struct pair, cdr) };
	static const size_t in_closure[] = { offsetof(struct closure, body),
					     offsetof(struct closure, scope) };
	static const size_t in_scope[] = { offsetof(struct scope, value),
					   offsetof(struct scope, outer) };
	static const size_t in_node[] = { offsetof(struct node, operand[0]),
					  offsetof(struct node, operand[1]),
					  offsetof(struct node, operand[2]),
					  offsetof(struct node, constant) };

	number_type = pgc_type_define("number", sizeof(struct number), NULL, 0);
	pair_type = pgc_type_define("pair", sizeof(struct pair), in_pair, 2);
	closure_type = pgc_type_define("closure", sizeof(struct closure), in_closure, 2);
	scope_type = pgc_type_define("scope", sizeof(struct scope), in_scope, 2);
	node_type = pgc_type_define("node", sizeof(struct node), in_node, 4);
}

int main(int argc, char **argv)
{
	long count = argument(argc, argv, 1, 50000, INT_MAX);
	long calls = argument(argc, argv, 2, 400000, INT_MAX);
	uint64_t seed = 6, checksum = 0;
	enum tag *open_account = NULL;

	start_heap();
	define_types();

	uint64_t started = now_ns();
	PGC_REF(enum tag) *accounts = must(pgc_new_pointers(count));

	globals = must(pgc_new_pointers(MAX_NAMES));
	while (!open_account)
		open_account = evaluate(parse(), NULL);
	for (long i = 0; i < count; i++)
		PGC_STORE(accounts[i], call(open_account, i % 65537));
	for (long i = 0; i < calls; i++) {
		long which = next_random(&seed) % count;
		struct pair *reply =
			as(PAIR, call(PGC_LOAD(accounts[which]), next_random(&seed) % 65537));

		checksum += value_of(PGC_LOAD(reply->car));
		PGC_STORE(accounts[which], PGC_LOAD(reply->cdr));
	}
	report(checksum, started);
}
