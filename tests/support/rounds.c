// SPDX-License-Identifier: MIT
#include "support/rounds.h"

#include "barrier/backend.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *reads_barrier;

static struct bed trapping(struct bed bed)
{
	CHECK(!bed_can(&bed, BARRIER_READ_CAPABILITIES));
	CHECK(pgc_barrier_trap_reads(bed.barrier) == 0);
	CHECK(bed_can(&bed, PGC_BARRIER_READS));
	bed_harvest(&bed, PGC_HARVEST_REARM);
	return bed;
}

struct bed bed_trapping(size_t pages)
{
	return trapping(bed_armed(reads_barrier, pages));
}

struct bed bed_trapping_untouched(size_t pages)
{
	return trapping(bed_open(reads_barrier, pages));
}

void bed_revoke(struct bed *bed, size_t first, size_t count, size_t step)
{
	static void *list[PGC_MAX_REVOKED];

	for (size_t i = 0; i < count; i++)
		list[i] = bed_page(bed, first + i * step);
	CHECK(pgc_barrier_revoke(bed->barrier, list, count) == (ptrdiff_t)count);
}

void bed_restore(struct bed *bed, size_t first, size_t count, size_t step)
{
	size_t together = step == 1 ? count : 1;

	for (size_t i = 0; i < count; i += together)
		CHECK(pgc_barrier_restore(bed->barrier, bed_page(bed, first + i * step),
					  together * OS_PAGE_SIZE) == 0);
}

uintptr_t *bed_view(const struct bed *bed, size_t page)
{
	uintptr_t *view = pgc_barrier_view(bed->barrier, bed_page(bed, page));

	CHECK(view);
	return view;
}

void bed_await_waiter(struct bed *bed, size_t page)
{
	while (pgc_barrier_awaited(bed->barrier) != bed_page(bed, page))
		usleep(50);
}

static void *load(void *address)
{
	return (void *)READ_ONCE(*(uintptr_t *)address);
}

pthread_t start_load(const struct bed *bed, size_t page)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, load, bed_page(bed, page)) == 0);
	return thread;
}

uintptr_t finish_load(pthread_t thread)
{
	void *value;

	CHECK(pthread_join(thread, &value) == 0);
	return (uintptr_t)value;
}

void expect_trap(struct bed *bed, size_t page)
{
	uintptr_t before = *bed_page(bed, page);

	CHECK(!pgc_barrier_expect_revocation(bed->barrier, bed_page(bed, page), OS_PAGE_SIZE));
	bed_revoke(bed, page, 1, 1);

	pthread_t thread = start_load(bed, page);

	bed_await_waiter(bed, page);
	CHECK((*bed_view(bed, page))++ == before);
	bed_restore(bed, page, 1, 1);
	CHECK(finish_load(thread) == before + 1);
}

bool may_serve_system_calls(void)
{
	int faults = syscall(SYS_userfaultfd, O_CLOEXEC);

	return faults >= 0 ? !close(faults) : !access("/dev/userfaultfd", R_OK | W_OK);
}

void need_system_calls_served(void)
{
	if (may_serve_system_calls())
		return;
	assert_false(in_guest());
	print_message("Skipped: this user may not serve faults in system calls\n");
	skip();
}

void run_reads_case(const char *barrier, void (*body)(void))
{
	reads_barrier = barrier;
	expect_success(NULL, body);
}

static void run_case_without_privilege(const char *barrier, void (*body)(void))
{
	reads_barrier = barrier;
	expect_success_without_privilege(NULL, body);
}

int run_on_read_barriers(const struct barrier_case *cases, size_t count)
{
	const struct pgc_backend *const backends[] = { &kmod_backend, &kmod_wp_backend,
						       &uffd_backend, &mprotect_backend };
	int failures = 0;

	for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
		if (backends[i]->reads)
			failures += run_on_barrier(backends[i]->name, cases, count, run_reads_case);
	if (geteuid() == 0 && !in_guest()) {
		print_message("Without privilege:\n");
		failures += run_on_barrier("uffd", cases, count, run_case_without_privilege);
	}
	return failures;
}
