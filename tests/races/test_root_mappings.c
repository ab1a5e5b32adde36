// SPDX-License-Identifier: MIT
/* The program does as it likes with the mappings of roots that have cards. */
#include "support/root_tables.h"

#include "os/peek.h"

#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

static void files_change_behind_their_mappings(void)
{
	for (int flags = MAP_SHARED; flags <= MAP_PRIVATE; flags++) {
		int file = new_file();
		uint64_t **table = watched(map(NULL, flags, file));

		send_samples(file);
		expect_samples_kept(table, 0);
	}
}

static void the_mapping_is_replaced(void)
{
	uint64_t **table = new_table();
	int file = new_file();

	CHECK(madvise(table, SIZE, MADV_DONTNEED) == 0);
	pgc_collect_young();
	store_samples(table, 100);
	expect_samples_kept(table, 100);
	store_samples(map(table, MAP_PRIVATE | MAP_ANONYMOUS, -1), 200);
	expect_samples_kept(table, 200);
	settle();
	map(table, MAP_SHARED, file);
	settle();
	settle();
	send_samples(file);
	expect_samples_kept(table, 0);
}

static void a_child_has_cards_of_its_own(void)
{
	uint64_t **table = new_table();

	store_samples(table, 100);

	pid_t child = fork();

	if (!child) {
		expect_samples_kept(table, 100);
		settle();
		store_samples(table, 200);
		expect_samples_kept(table, 200);
		CHECK(pgc_roots_remove(table) == 0);
		_exit(0);
	}
	await_child(child);
	expect_samples_kept(table, 100);
}

static void descriptors_are_closed(void)
{
	uint64_t **table = new_table();

	CHECK(close_range(3, ~0U, 0) == 0);
	store_samples(table, 100);
	expect_samples_kept(table, 100);
	settle();
	store_samples(table, 200);
	expect_samples_kept(table, 200);
	CHECK(pages_read_next(table) == 0);
}

/* Its protection is of our kind, so a harvest would work, and take its bits. */
static void the_program_has_a_userfaultfd(void)
{
	enum { ASYNC_AND_UNPOPULATED = 1 << 15 | 1 << 13 };
	uint64_t **table = new_table();
	const struct uffdio_range pages = { (uintptr_t)table, SIZE };
	int faults = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);

	if (!has_cards())
		return;
	CHECK(ioctl(faults, UFFDIO_API,
		    &(struct uffdio_api){ .api = UFFD_API, .features = ASYNC_AND_UNPOPULATED }) ==
	      0);
	CHECK(ioctl(faults, UFFDIO_REGISTER,
		    &(struct uffdio_register){ pages, .mode = UFFDIO_REGISTER_MODE_WP }) == 0);
	store_samples(table, 100);
	CHECK(ioctl(faults, UFFDIO_WRITEPROTECT,
		    &(struct uffdio_writeprotect){ pages, UFFDIO_WRITEPROTECT_MODE_WP }) == 0);
	expect_samples_kept(table, 100);
}

static void check_bytes(const char *memory, size_t size)
{
	CHECK(memory != MAP_FAILED);
	for (size_t at = 0; at < size; at += OS_PAGE_SIZE)
		CHECK(memory[at] == (char)(at / OS_PAGE_SIZE % 251));
}

/* Its pieces are first written apart, so the kernel never joins them again. */
static char *split_mapping(void)
{
	char *memory = map(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	CHECK(pgc_roots_add(memory + MIB, 3 * MIB) == 0);
	settle();
	for (size_t at = 0; at < SIZE; at += OS_PAGE_SIZE)
		memory[at] = (char)(at / OS_PAGE_SIZE % 251);
	return memory;
}

static void remap_in_each_way(char *memory)
{
	char *place = aligned_place();

	CHECK(munmap(memory + SIZE, OS_PAGE_SIZE) == 0);
	CHECK(mremap(memory, SIZE, SIZE + OS_PAGE_SIZE, 0) == memory);
	CHECK(mremap(memory, SIZE, 2 * SIZE, 0) == MAP_FAILED && errno == ENOMEM);
	CHECK(pgc_roots_remove(memory + MIB) == 0);
	check_bytes(memory = mremap(memory, SIZE, 2 * SIZE, MREMAP_MAYMOVE), SIZE);
	CHECK(!memory[2 * SIZE - 1]);
	CHECK(syscall(SYS_mremap, memory, 2 * SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place) ==
	      (long)place);
	check_bytes(place, SIZE);
	CHECK(!os_is_mapped(
		(struct range){ (uintptr_t)memory + SIZE, (uintptr_t)memory + SIZE + 1 }));
	CHECK(mprotect(place, MIB, PROT_READ) == 0);
	CHECK(mremap(place, SIZE, 2 * SIZE, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
	CHECK(mprotect(place, MIB, PROT_READ | PROT_WRITE) == 0);
	store_samples(watched(place), 100);
	expect_samples_kept((uint64_t **)place, 100);
}

static void the_program_keeps_its_mappings(void)
{
	char *memory = split_mapping();
	pid_t child = fork();

	remap_in_each_way(memory);
	if (!child)
		_exit(0);
	await_child(child);
}

static long moves_left = -1;

long __real_os_system_call(long number, long a, long b, long c, long d, long e, long f);

/* As at the limit of mappings. */
long __wrap_os_system_call(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_mremap && d & MREMAP_FIXED) {
		if (!moves_left)
			return errno = ENOMEM, -1;
		moves_left--;
	}
	return __real_os_system_call(number, a, b, c, d, e, f);
}

static void the_kernel_moves_only_some_pieces(void)
{
	for (long allowed = 0; allowed < 3 && has_cards(); allowed++) {
		char *memory = split_mapping();

		CHECK(pgc_roots_remove(memory + MIB) == 0);
		/* Some kernels would join the pieces again. */
		CHECK(madvise(memory + MIB, 3 * MIB, MADV_DONTDUMP) == 0);
		moves_left = allowed;

		char *moved = mremap(memory, SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED,
				     os_map(2 * SIZE));

		CHECK(!moves_left && (moved == MAP_FAILED) == !allowed);
		CHECK(os_is_mapped((struct range){ (uintptr_t)memory, (uintptr_t)memory + 1 }) ==
		      !allowed);
		check_bytes(allowed ? moved : memory, SIZE);
	}
}

static void realloc_follows_a_watch(void)
{
	uint64_t **table = watched(calloc(1, 2 * SIZE));

	table[SLOTS + 1] = (void *)1;
	CHECK(pgc_roots_remove(table) == 0);
	CHECK((table = realloc(table, 8 * SIZE)) && table[SLOTS + 1] == (void *)1);
	store_samples(watched(table), 100);
	expect_samples_kept(table, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH(files_change_behind_their_mappings, OPTIONS),
		WITH(the_mapping_is_replaced, OPTIONS),
		WITH(a_child_has_cards_of_its_own, OPTIONS),
		WITH(descriptors_are_closed, OPTIONS),
		WITH(the_program_keeps_its_mappings, OPTIONS),
		WITH(the_program_has_a_userfaultfd, OPTIONS),
		WITH(realloc_follows_a_watch, OPTIONS),
		WITH(the_kernel_moves_only_some_pieces, OPTIONS),
	};

	return run_suite(tests);
}
