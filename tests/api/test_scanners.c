// SPDX-License-Identifier: MIT
/* Roots that a program's scanner reports, and roots with a tag above the address. */
#include "support/chain.h"
#include "support/child.h"
#include "support/refusal.h"
#include "support/steps.h"

#include <pagegc/roots.h>
#include <pagegc/runtime.h>

#include "base/base.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { DEPTH = 40, THREADS = 2 };

struct vm {
	uintptr_t disguised;
	size_t count, scans;
	struct chain *values[DEPTH];
};

static void scan_vm(pgc_scan *scan, void *data)
{
	struct vm *vm = data;

	vm->scans++;
	pgc_scan_range(scan, vm->values, vm->count * sizeof(void *));
	pgc_scan_value(scan, disguise(vm->disguised));
}

static struct vm *new_vm(void)
{
	struct vm *vm = calloc(1, sizeof(*vm));

	CHECK(vm && pgc_scanner_add(scan_vm, vm) == 0);
	return vm;
}

static no_inline void fill(struct vm *vm)
{
	struct chain *chain = new_chain(DEPTH);

	PGC_WITHOUT_PAUSE(vm->disguised = disguise((uintptr_t)chain));
	PGC_KEEP_ALIVE(chain);
	while (vm->count < DEPTH) {
		chain = new_chain(vm->count);
		PGC_WITHOUT_PAUSE(vm->values[vm->count++] = chain);
	}
}

static no_inline void check_and_empty(struct vm *vm)
{
	struct chain *chain;

	while (vm->count) {
		PGC_WITHOUT_PAUSE(chain = vm->values[--vm->count]);
		check_chain(chain, vm->count);
	}
	check_chain((struct chain *)disguise(vm->disguised), DEPTH);
}

static void ranges_and_values_live_and_stay_put(void)
{
	struct vm *kept = new_vm(), *removed = new_vm();

	fill(kept);
	fill(removed);
	collect_and_overwrite();
	check_and_empty(removed);
	CHECK(pgc_scanner_remove(scan_vm, removed) == 0);
	removed->scans = 0;
	collect_and_overwrite();
	check_and_empty(kept);
	CHECK(!removed->scans);
}

static void run_a_vm(unsigned int index)
{
	struct vm *vm = new_vm();

	(void)index;
	fill(vm);
	scrub_stack();
	check_and_empty(vm);
	CHECK(pgc_scanner_remove(scan_vm, vm) == 0);
	memset(vm, 0xff, sizeof(*vm));
	free(vm);
}

static void scanners_come_and_go_among_collections(void)
{
	collect_during(run_a_vm, THREADS, 16);
}

static void call_the_library(pgc_scan *scan, void *calls)
{
	(void)scan;
	CHECK_FAILS(!pgc_new_bytes(8), EPERM, "root scanner");
	CHECK_FAILS(pgc_roots_add(calls, 8) == -1, EPERM, "root scanner");
	CHECK_FAILS(pgc_roots_remove(calls) == -1, EPERM, "root scanner");
	CHECK_FAILS(!pgc_stack_add(calls, 8), EPERM, "root scanner");
	CHECK_FAILS(pgc_stack_remove(calls) == -1, EPERM, "root scanner");
	CHECK_FAILS(pgc_scanner_add(scan_vm, NULL) == -1, EPERM, "root scanner");
	CHECK_FAILS(pgc_scanner_remove(call_the_library, calls) == -1, EPERM, "root scanner");
	CHECK_FAILS(pgc_thread_detach() == -1, EPERM, "root scanner");
	pgc_collect();
	++*(size_t *)calls;
}

static void bad_input_changes_nothing(void)
{
	struct vm *vm = new_vm();
	static size_t calls;

	fill(vm);
	CHECK_FAILS(pgc_scanner_add(NULL, vm) == -1, EINVAL, "function");
	CHECK_FAILS(pgc_scanner_add(scan_vm, vm) == -1, EEXIST, "already");
	CHECK_FAILS(pgc_scanner_remove(scan_vm, NULL) == -1, ENOENT, "not added");
	CHECK(pgc_scanner_add(call_the_library, &calls) == 0);
	collect_and_overwrite();
	CHECK(calls);
	check_and_empty(vm);
}

static void report_outside_a_scanner(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	pgc_scan_value(NULL, 0);
}

static void a_report_outside_a_scanner_aborts(void **state)
{
	struct outcome outcome = run_child(NULL, report_outside_a_scanner);

	(void)state;
	assert_true(WIFSIGNALED(outcome.status) && WTERMSIG(outcome.status) == SIGABRT);
	assert_non_null(strstr(outcome.output, "only for a running scanner"));
}

static no_inline uintptr_t new_boxed(uint64_t tag)
{
	return (uintptr_t)new_chain(tag) | tag << 47;
}

static no_inline void check_boxed(uintptr_t boxed)
{
	check_chain((struct chain *)(boxed << 17 >> 17), boxed >> 47);
}

static void nan_boxed_pointers_are_roots(void)
{
	static const uint32_t tags[] = { 0x1fffe, 0xfff8, 0x1fff0, 0x2, 0x10000 };
	static volatile uintptr_t global;
	volatile uintptr_t local = new_boxed(tags[0]);
	/* Long enough for batches, and a rest. Each tag lies in a batch of its own. */
	uintptr_t *range = calloc(67, sizeof(*range)), in_register = new_boxed(tags[1]);

	CHECK(pgc_roots_add(range, 67 * sizeof(*range)) == 0);
	global = new_boxed(tags[2]);
	for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
		range[16 * i + i % 3] = new_boxed(tags[i]);
	collect_and_overwrite();
	check_boxed(local);
	check_boxed(global);
	check_boxed(in_register);
	for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
		check_boxed(range[16 * i + i % 3]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HEAP_TEST(ranges_and_values_live_and_stay_put),
		HEAP_TEST(scanners_come_and_go_among_collections),
		HEAP_TEST(bad_input_changes_nothing),
		cmocka_unit_test(a_report_outside_a_scanner_aborts),
		HEAP_TEST(nan_boxed_pointers_are_roots),
	};

	return run_suite(tests);
}
