// SPDX-License-Identifier: MIT
#include "cli/frames.h"

#include <dwarf.h>
#include <stdlib.h>

/* Makes the address one of the file's. clang writes no index of units, which libdw relies on. */
static Dwarf_Die *find_unit(Dwfl_Module *module, Dwarf_Addr *address)
{
	Dwarf_Addr bias = 0;
	Dwarf_Die *unit = dwfl_module_addrdie(module, *address, &bias);

	if (!unit || dwarf_haspc(unit, *address - bias) <= 0)
		for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, &bias)) &&
				  dwarf_haspc(unit, *address - bias) <= 0;)
			continue;
	*address -= bias;
	return unit;
}

/* pprof demangles a name of C++ itself. */
static const char *name_of(Dwarf_Die *function)
{
	Dwarf_Attribute name;

	return dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &name)) ?:
		       dwarf_diename(function);
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) ? 0 : number;
}

static struct source_frame caller_of(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	struct source_frame frame = { .line = number_of(inlined, DW_AT_call_line) };
	Dwarf_Files *files;

	if (!dwarf_getsrcfiles(unit, &files, NULL))
		frame.file = dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), NULL, NULL);
	return frame;
}

/* Innermost first, from malloc. dwarf_getscopes alone leads to an inlined one's definition. */
static int find_scopes(Dwarf_Die *unit, Dwarf_Addr address, Dwarf_Die **scopes)
{
	Dwarf_Die *lexical = NULL;
	int count = dwarf_getscopes(unit, address, &lexical) > 0 ?
			    dwarf_getscopes_die(lexical, scopes) :
			    0;

	free(lexical);
	return count;
}

/* Returns the index of the last frame. */
static size_t read_unit(Dwarf_Die *unit, Dwarf_Addr address, struct source_frame *frames)
{
	Dwarf_Line *line = dwarf_getsrc_die(unit, address);
	Dwarf_Die *scopes = NULL;
	int count = find_scopes(unit, address, &scopes), number = 0;
	size_t last = 0;

	dwarf_lineno(line, &number);
	frames[0] =
		(struct source_frame){ .file = dwarf_linesrc(line, NULL, NULL), .line = number };
	for (int i = 0; i < count; i++) {
		if (dwarf_tag(&scopes[i]) == DW_TAG_subprogram) {
			frames[last].function = name_of(&scopes[i]);
			break;
		}
		if (dwarf_tag(&scopes[i]) == DW_TAG_inlined_subroutine) {
			frames[last].function = name_of(&scopes[i]);
			last += last + 1 < MAX_FRAMES;
			frames[last] = caller_of(unit, &scopes[i]);
		}
	}
	free(scopes);
	return last;
}

size_t frames_at(struct symbols *symbols, uintptr_t address, struct source_frame frames[MAX_FRAMES])
{
	Dwfl_Module *module = dwfl_addrmodule(symbols_dwfl(symbols), address);
	Dwarf_Addr in_file = address;
	Dwarf_Die *unit = module ? find_unit(module, &in_file) : NULL;

	frames[0] = (struct source_frame){ 0 };

	size_t last = unit ? read_unit(unit, in_file, frames) : 0;

	if (!frames[last].function)
		frames[last].function = symbols_find(symbols, address).symbol;
	return last + 1;
}
