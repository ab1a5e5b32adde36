// SPDX-License-Identifier: MIT
/*
 * libdw's own report of a process opens paths in our root, and ends a module where its file's
 * mappings end, which is before most of .bss. So each file is opened here, and reported by itself.
 */
#include "cli/symbols.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct symbols {
	Dwfl *dwfl;
	/* The last symbol found. A search reads the whole table, and an array asks many times. */
	struct range extent;
	const char *symbol;
};

struct mapping {
	struct range range;
	uint64_t offset, inode;
	const char *path;
};

/* The process chooses the path, so nothing but the mapped regular file is really opened. */
static int open_if_mapped(int directory, const char *path, const struct mapping *mapping)
{
	int handle = openat(directory, path, O_PATH | O_CLOEXEC), file = -1;
	struct stat status;
	char again[32];

	if (handle < 0)
		return -1;
	snprintf(again, sizeof(again), "/proc/self/fd/%d", handle);
	/* Not the device, which overlayfs and btrfs report in two ways. */
	if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode) &&
	    status.st_ino == mapping->inode)
		file = open(again, O_RDONLY | O_CLOEXEC);
	close(handle);
	return file;
}

static int open_mapped_file(const struct process *process, int thread,
			    const struct mapping *mapping)
{
	char path[PATH_MAX];
	int file;

	/* The first needs root. It and the second work for a file that has been replaced. */
	snprintf(path, sizeof(path), "map_files/%" PRIxPTR "-%" PRIxPTR, mapping->range.start,
		 mapping->range.end);
	if ((file = open_if_mapped(process->directory, path, mapping)) >= 0 ||
	    (file = open_if_mapped(thread, "exe", mapping)) >= 0)
		return file;
	/* The kernel gives the path from our root if that leads to the file, as after chroot. */
	snprintf(path, sizeof(path), "root%s", mapping->path);
	file = open_if_mapped(thread, path, mapping);
	return file >= 0 ? file : open_if_mapped(AT_FDCWD, mapping->path, mapping);
}

static bool parse_mapping(char *line, struct mapping *mapping)
{
	line[strcspn(line, "\n")] = '\0';
	mapping->path = strchr(line, '/');
	return mapping->path &&
	       sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %*s %" SCNx64 " %*s %" SCNu64,
		      &mapping->range.start, &mapping->range.end, &mapping->offset,
		      &mapping->inode) == 4;
}

static void report_files(Dwfl *dwfl, const struct process *process, int thread, FILE *maps)
{
	struct mapping mapping;
	uint64_t last_inode = 0;
	Dwarf_Addr last_end = 0;
	char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, maps) > 0) {
		/* Several segments may begin in a file's first page. */
		if (!parse_mapping(line, &mapping) || mapping.offset ||
		    (mapping.inode == last_inode && mapping.range.start < last_end))
			continue;

		int file = open_mapped_file(process, thread, &mapping);

		if (file < 0)
			continue;

		Dwfl_Module *module = dwfl_report_elf(dwfl, mapping.path, mapping.path, file,
						      mapping.range.start, false);

		if (module) {
			dwfl_module_info(module, NULL, NULL, &last_end, NULL, NULL, NULL, NULL);
			last_inode = mapping.inode;
		} else {
			close(file);
		}
	}
	free(line);
}

struct symbols *symbols_open(const struct process *process)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = dwfl_standard_find_debuginfo };
	struct symbols *symbols = calloc(1, sizeof(*symbols));

	if (!symbols || !(symbols->dwfl = dwfl_begin(&callbacks)))
		errx(EXIT_FAILURE, "no memory for symbols");

	int thread = process_open_thread(process, NULL);
	FILE *maps = thread < 0 ? NULL : open_stream_at(thread, "maps");

	if (maps) {
		report_files(symbols->dwfl, process, thread, maps);
		fclose(maps);
	}
	if (thread >= 0)
		close(thread);
	dwfl_report_end(symbols->dwfl, NULL, NULL);
	return symbols;
}

void symbols_close(struct symbols *symbols)
{
	dwfl_end(symbols->dwfl);
	free(symbols);
}

struct place symbols_find(struct symbols *symbols, uintptr_t address)
{
	Dwfl_Module *module = dwfl_addrmodule(symbols->dwfl, address);
	Dwarf_Addr start = 0, end = 0;
	const char *file = dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);

	if (!file || !range_contains((struct range){ start, end }, address))
		return (struct place){ 0 };
	if (!range_contains(symbols->extent, address)) {
		GElf_Off offset;
		GElf_Sym symbol;
		const char *name =
			dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL);

		/* Failing all else, libdw offers the nearest label of no size. */
		if (!name || offset >= symbol.st_size)
			return (struct place){ file, address - start, NULL, 0 };
		symbols->symbol = name;
		symbols->extent =
			(struct range){ address - offset, address - offset + symbol.st_size };
	}
	return (struct place){ file, address - start, symbols->symbol,
			       address - symbols->extent.start };
}

Dwfl *symbols_dwfl(struct symbols *symbols)
{
	return symbols->dwfl;
}
