// SPDX-License-Identifier: MIT
#include "inspect/hprof/names.h"

#include <stdio.h>
#include <string.h>

/* For an escape, the suffix and the end. */
enum { SPARE = 32 };

/* Readers look these up by name, and expect Java's fields, or only one such class. */
static bool is_java_name(const char *name)
{
	static const char *const primitives[] = { "boolean", "byte", "char",  "short",
						  "int",     "long", "float", "double" };
	static const char *const packages[] = { "java.", "jdk.", "sun.", "com.oracle.", "pagegc." };

	for (size_t i = 0; i < ARRAY_SIZE(primitives); i++)
		if (!strcmp(name, primitives[i]))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(packages); i++)
		if (!strncmp(name, packages[i], strlen(packages[i])))
			return true;
	return !*name;
}

/* Three are the syntax of class names. Swing shows a label that begins with a tag as HTML. */
static bool needs_escape(unsigned char c, bool is_first)
{
	return c < ' ' || c > '~' || strchr("\\[;/", c) || (is_first && c == '<');
}

void name_type(struct class_name *to, const char *name, const char *suffix, bool is_array)
{
	char *next = stpcpy(stpcpy(to->text, is_array ? "[L" : ""), is_java_name(name) ? "c/" : "");

	for (const char *c = name; *c && next < to->text + sizeof(to->text) - SPARE; c++)
		if (needs_escape(*c, c == name))
			next += snprintf(next, SPARE, "\\x%02x", (unsigned char)*c);
		else
			*next++ = *c;
	stpcpy(stpcpy(next, suffix), is_array ? ";" : "");
}

/* Without the parentheses and hyphens, which a query in OQL could not spell. */
void name_kind(struct class_name *to, const char *label, size_t size)
{
	char *next = stpcpy(to->text, "[L");

	for (; *label; label++)
		if (!strchr("()", *label))
			*next++ = (char)(*label == '-' ? '_' : *label);
	if (size)
		next += snprintf(next, SPARE, "_%zu", size);
	stpcpy(next, ";");
}
