// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving
/* A local struct lives across an allocation, and gcc keeps its pointer in pieces. */
#include "ordinary.h"

enum { ROUNDS = 2000, COUNT = 5000 };

struct token {
	bool quoted;
	int length;
	char *text;
	int line;
};

static const pgc_type *token_type;
static char *volatile scratch;

static NOINLINE struct token *lex(int count)
{
	struct token *tokens = pgc_new_array(token_type, count);

	for (int i = 0; i < count; i++) {
		tokens[i].text = pgc_new_bytes(16);
		tokens[i].length = sprintf(tokens[i].text, "w%d", i);
		tokens[i].line = i / 10;
	}
	return tokens;
}

static NOINLINE void reserve(int length)
{
	scratch = pgc_new_bytes(4 * length + 1);
}

static NOINLINE void emit(struct token *to, const struct token *from)
{
	struct token token = *from;

	reserve(token.length);
	*to = token;
}

int main(void)
{
	size_t pointers[] = { offsetof(struct token, text) };
	long wrong = 0;

	start();
	token_type = pgc_type_define("token", sizeof(struct token), pointers, 1);
	for (int round = 0; round < ROUNDS; round++) {
		struct token *in = lex(COUNT), *out = pgc_new_array(token_type, COUNT);

		for (int i = 0; i < COUNT; i++)
			emit(&out[i], &in[i]);
		for (int i = 0; i < COUNT; i++)
			wrong += out[i].text != in[i].text;
	}
	return report(wrong);
}
