/* SPDX-License-Identifier: MIT */
/* Objects of every layout. nodes.c is built with and without -DPGC_NARROW. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum node_kind {
	LISTED, /* its header lists the slots */
	FAR, /* only its type can */
	CHOSEN, /* a function does */
	FIXED,
	OWNED,
	/* The rest have any number of slots. */
	FLEXIBLE,
	ELEMENTS,
	FLEXIBLE_ELEMENTS,
	OWNED_ELEMENTS,
	/* And these can be resized, and copied from. */
	POINTERS,
	FIXED_POINTERS,
	UNTYPED,
	NODE_KINDS
};

enum { STRUCT_SLOTS = 3 };

struct node_shape {
	enum node_kind kind;
	size_t slots;
	uint32_t id; /* fills the words between the slots */
};

struct node_calls {
	void (*define_types)(void);
	void *(*make)(struct node_shape shape);
	void (*check_data)(const void *node, struct node_shape shape);
	void *(*get)(const void *node, enum node_kind kind, size_t index);
	void (*set)(void *node, enum node_kind kind, size_t index, void *value);
	void (*copy)(void *to, size_t to_index, const void *from, size_t from_index, size_t count);
	void *(*resize)(void *node, size_t slots);
};

extern const struct node_calls wide_nodes, narrow_nodes;
