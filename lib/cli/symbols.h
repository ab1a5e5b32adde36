/* SPDX-License-Identifier: MIT */
/* Names for another process's addresses, from its files, wherever its root directory is. */
#pragma once
#include "cli/process.h"

#include <elfutils/libdwfl.h>

struct symbols;

/* Names are the files' own, with any bytes in them, and last until symbols_close. */
struct place {
	const char *file; /* as the process has it; NULL if no readable one has the address */
	uint64_t file_offset; /* from the file's lowest address */
	const char *symbol; /* NULL if none covers the address */
	uint64_t symbol_offset;
};

/* For the files that are mapped now. If the process has ended, there are none. */
struct symbols *symbols_open(const struct process *process);
void symbols_close(struct symbols *symbols);

struct place symbols_find(struct symbols *symbols, uintptr_t address);
Dwfl *symbols_dwfl(struct symbols *symbols);
