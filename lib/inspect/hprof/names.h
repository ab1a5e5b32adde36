/* SPDX-License-Identifier: MIT */
/* Names of classes, in the JVM's inner form: ASCII that no reader takes for anything but a name. */
#pragma once
#include "base/base.h"

/* A longer name is cut. */
struct class_name {
	char text[4 * KIB];
};

/* `suffix` is the library's own, and short. */
void name_type(struct class_name *to, const char *name, const char *suffix, bool is_array);
/* An array. `label` is from label_name, and `size` may be 0. */
void name_kind(struct class_name *to, const char *label, size_t size);
