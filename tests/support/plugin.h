/* SPDX-License-Identifier: MIT */
/* Loads the libraries of tests/plugins. */
#pragma once

struct plugin {
	void *handle;
	void *volatile *(*static_slot)(void);
	void *volatile *(*local_slot)(void);
};

/* The name is "dynamic", "large" or "initial_exec". */
struct plugin load_plugin(const char *name);
/* As one more object, however often it is loaded already. */
struct plugin load_plugin_copy(const char *name);
