// SPDX-License-Identifier: MIT
// build: clang -O2
// on: default moving
/* A local struct lives across an allocation, and clang keeps its pointer at an odd offset. */
#include "ordinary.h"

enum { ROUNDS = 2000, COUNT = 5000 };

struct token {
	int kind;
	char *text;
};

struct node {
	struct token token;
	struct node *next;
};

static const pgc_type *token_type, *node_type;

static NOINLINE struct token *lex(int count)
{
	struct token *tokens = pgc_new_array(token_type, count);

	for (int i = 0; i < count; i++) {
		tokens[i].kind = 1 + i % 3;
		tokens[i].text = pgc_new_bytes(16);
		sprintf(tokens[i].text, "w%d", i);
	}
	return tokens;
}

static NOINLINE struct node *parse(struct token *tokens, int count)
{
	struct node *list = NULL;

	for (int i = count; i--;) {
		struct token token = tokens[i];

		if (token.kind == 0)
			continue;

		struct node *node = pgc_new(node_type);

		node->token = token;
		node->next = list;
		list = node;
	}
	return list;
}

int main(void)
{
	size_t in_token[] = { offsetof(struct token, text) };
	size_t in_node[] = { offsetof(struct node, token.text), offsetof(struct node, next) };
	long wrong = 0;

	start();
	token_type = pgc_type_define("token", sizeof(struct token), in_token, 1);
	node_type = pgc_type_define("node", sizeof(struct node), in_node, 2);
	for (int round = 0; round < ROUNDS; round++) {
		struct token *tokens = lex(COUNT);
		int i = 0;

		for (struct node *node = parse(tokens, COUNT); node; node = node->next, i++)
			wrong += node->token.text != tokens[i].text;
	}
	return report(wrong);
}
