// SPDX-License-Identifier: MIT
/* A core dump holds the heap. */
#include "module/view.h"

#include <elf.h>
#include <sys/stat.h>

#define CORE "/tmp/core"

enum { PAGES = 16 * TABLE_PAGES, TOUCHED = 64 };

/* Where the next child makes its heap. */
static char *place;

/* Returns the core file of a child that does this and aborts. */
static int core_after(void (*body)(void))
{
	int status;

	place = reserve(PAGES);
	write_file("/proc/sys/kernel/core_pattern", CORE);
	unlink(CORE);

	pid_t child = fork_checked();

	if (!child) {
		CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }) ==
		      0);
		body();
		abort();
	}
	CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WCOREDUMP(status));

	int core = open(CORE, O_RDONLY);

	CHECK(core >= 0 && unlink(CORE) == 0);
	return core;
}

/* False if the core lacks the page. */
static bool read_dumped(int core, size_t page, uint64_t *value)
{
	uintptr_t address = (uintptr_t)place + page * PAGE;
	Elf64_Ehdr file;
	Elf64_Phdr part;

	CHECK(pread(core, &file, sizeof(file), 0) == sizeof(file));
	for (size_t i = 0; i < file.e_phnum; i++) {
		CHECK(pread(core, &part, sizeof(part), file.e_phoff + i * sizeof(part)) > 0);
		if (part.p_type == PT_LOAD && address - part.p_vaddr < part.p_filesz)
			return pread(core, value, 8, part.p_offset + address - part.p_vaddr) == 8;
	}
	return false;
}

static void expect_touched_pages(void (*body)(void))
{
	int core = core_after(body);
	struct stat file;
	uint64_t value;

	for (size_t page = 0; page < TOUCHED; page++)
		CHECK(read_dumped(core, page, &value) && value == FILLED + page);
	CHECK(read_dumped(core, TOUCHED, &value) && value == 0);
	CHECK(read_dumped(core, PAGES - 1, &value) && value == 0);
	CHECK(fstat(core, &file) == 0 && (size_t)file.st_blocks * 512 < PAGES * PAGE / 8);
}

static struct heap touched_part(void)
{
	return (struct heap){ place, TOUCHED, NULL };
}

static void touch_some(void)
{
	heap_at(place, PAGES);
	fill(touched_part(), FILLED);
}

static void touch_and_fork(void)
{
	touch_some();
	CHECK(signal_from_reading(place) == 0);
}

static void touch_and_revoke(void)
{
	touch_some();
	CHECK(map_view(touched_part(), view_of(touched_part()).start) == 0);
	CHECK(revoke_pages(touched_part(), 0, TOUCHED / 2, 2) == TOUCHED / 2);
}

static void touch_and_opt_out(void)
{
	touch_some();
	CHECK(madvise(place, PAGES * PAGE, MADV_DONTDUMP) == 0);
}

static void touched_pages_are_dumped_and_the_rest_are_holes(void)
{
	expect_touched_pages(touch_some);
}

static void pages_shared_since_a_fork_are_dumped(void)
{
	expect_touched_pages(touch_and_fork);
}

static void revoked_pages_are_dumped(void)
{
	expect_touched_pages(touch_and_revoke);
}

static void touch_a_huge_page_and_fork(void)
{
	*word(heap_with_huge_pages(place, PAGES), TABLE_PAGES + 1) = FILLED;
	CHECK(signal_from_reading(place) == 0);
}

static void huge_pages_are_dumped(void)
{
	uint64_t value;

	CHECK(read_dumped(core_after(touch_a_huge_page_and_fork), TABLE_PAGES + 1, &value));
	CHECK(value == FILLED);
}

static void a_program_can_keep_its_heap_out(void)
{
	uint64_t value;

	CHECK(!read_dumped(core_after(touch_and_opt_out), 0, &value));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		BOTH_MODES(touched_pages_are_dumped_and_the_rest_are_holes),
		DIRTY_BITS(pages_shared_since_a_fork_are_dumped),
		DIRTY_BITS(revoked_pages_are_dumped),
		DIRTY_BITS(huge_pages_are_dumped),
		DIRTY_BITS(a_program_can_keep_its_heap_out),
	};

	return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL);
}
