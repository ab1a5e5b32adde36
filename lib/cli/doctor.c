// SPDX-License-Identifier: MIT
/* pagegc doctor: tries each kernel feature for real, and names the step that enables it. */
#include <pagegc/barrier.h>
#include <pagegc/store.h>

#include "barrier/barrier.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "os/os.h"
#include "policy/policy.h"

#include <errno.h>
#include <liburing.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define IN_PROFILE " in the seccomp profile (Docker: --security-opt seccomp=FILE)"
#define LOAD_MODULE "in pagegc's source: make kmod && sudo insmod build/kmod/pagegc.ko"

static const char usage[] =
	"usage: pagegc doctor\n"
	"\n"
	"Tries each barrier and each way of observing pauses. It shows which work on this machine\n"
	"for this user, which one barrier=auto chooses, and how to enable the rest.";

static void report(const char *name, const char *finding, const char *step)
{
	printf("  %-11s%-5s%s\n", name, step ? "no" : "yes", finding);
	if (step)
		printf("%18sTo enable: %s\n", "", step);
}

/* Without the barrier's name, with which the library's messages begin. */
static const char *cause_of_failure(void)
{
	const char *colon = strstr(last_failure(), ": ");

	return colon ? colon + 2 : last_failure();
}

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

static bool is_filtered(void)
{
	return prctl(PR_GET_SECCOMP) != 0;
}

/* The first character of a setting under /proc/sys, or EOF. */
static int setting(const char *path)
{
	FILE *file = fopen(path, "re");
	int value = file ? getc(file) : EOF;

	if (file)
		fclose(file);
	return value;
}

static const char *step_for_module(int error)
{
	if (error == EACCES)
		return "install the udev rule (docs/guide/module.md), run sudo usermod -aG pagegc $USER, "
		       "and log in again";
	if (error == EAGAIN)
		return "raise memlock for the group pagegc (docs/guide/module.md), or lower heap-max";
	if (error == EPERM || (error == ENOENT && exists("/sys/module/pagegc")))
		return "pass the device to the container (Docker: --device /dev/pagegc)";
	if (error != ENOENT)
		return "sudo rmmod pagegc; then, " LOAD_MODULE;
	if (!exists("/proc/modules"))
		return "boot a kernel built with CONFIG_MODULES, or try it with scripts/guest";
	if (setting("/proc/sys/kernel/modules_disabled") == '1')
		return "reboot, and before kernel.modules_disabled is set, " LOAD_MODULE;
	return LOAD_MODULE " (docs/guide/module.md covers DKMS and Secure Boot)";
}

static const char *step_for_barrier(const char *name, int error)
{
	if (error == ENOMEM)
		return "raise the limit on address space (ulimit -v)";
	if (!strncmp(name, "kmod", strlen("kmod")))
		return step_for_module(error);
	if (!exists("/proc/self"))
		return "mount -t proc proc /proc";
	if (!strcmp(name, "softdirty"))
		return "boot a kernel built with CONFIG_MEM_SOFT_DIRTY, as Debian's are";
	if (strcmp(name, "uffd") != 0)
		return "allow madvise, mprotect and rt_sigaction" IN_PROFILE;
	if (error == EPERM || (error == ENOSYS && is_filtered()))
		return "allow userfaultfd" IN_PROFILE;
	return "boot Linux 6.7 or later with CONFIG_USERFAULTFD (Debian 12: sudo apt install "
	       "linux-image-6.12-amd64)";
}

static const char *describe(const pgc_barrier *barrier)
{
	unsigned int can = pgc_barrier_capabilities(barrier);

	if (!(can & PGC_BARRIER_SELECTIVE))
		return "the last resort: every old page is scanned";
	if (!(can & PGC_BARRIER_PLAIN_STORES))
		return "by name only, in programs built with -DPGC_SOFTWARE_CARDS";
	if (!(can & PGC_BARRIER_SYSTEM_CALLS))
		return "by name only: system calls on old objects can get EFAULT";
	return "passed its experiment";
}

/* For a heap as large as PAGEGC_OPTIONS and this machine allow. */
static size_t planned_heap(void)
{
	struct options asked = options;
	struct limits limits = limits_read("");

	(void)options_parse(&asked, getenv("PAGEGC_OPTIONS"));
	return policy_heap_max(&limits, &asked);
}

static void examine_barriers(void *page)
{
	struct range range = { (uintptr_t)page, (uintptr_t)page + OS_PAGE_SIZE };
	struct reservation memory;
	pgc_barrier *barrier;
	const char *name;

	pgc_card_table_start(512, false);
	reservation_adopt(&memory, range);
	memory.planned = planned_heap();
	puts("Barriers");
	for (size_t i = 0; (name = pgc_barrier_list(i)); i++) {
		barrier = barrier_open(name, range, &memory);
		if (barrier) {
			report(name, describe(barrier), NULL);
		} else {
			const char *step = step_for_barrier(name, errno);

			report(name, cause_of_failure(), step);
		}
		pgc_barrier_close(barrier);
	}
	barrier = barrier_open("auto", range, &memory);
	printf("  barrier=auto chooses %s\n", barrier ? pgc_barrier_name(barrier) : "nothing");
	pgc_barrier_close(barrier);
}

static void examine_reads(const char *name, void *page)
{
	pgc_barrier *barrier = pgc_barrier_open(name, page, OS_PAGE_SIZE);
	bool is_module = !strcmp(name, "kmod");

	if (!barrier)
		report(name, "the barrier is not available", "see above");
	else if (pgc_barrier_trap_reads(barrier))
		report(name, cause_of_failure(),
		       is_module ? step_for_barrier(name, errno) :
				   "allow clone, close_range, madvise and pwrite64" IN_PROFILE);
	else if (pgc_barrier_capabilities(barrier) & PGC_BARRIER_READS_IN_SYSTEM_CALLS)
		report(name, "system calls wait too: z relocates beside the program", NULL);
	else if (strcmp(name, "uffd") != 0)
		report(name, "for experiments: system calls can get EFAULT", NULL);
	else
		report(name, "system calls could get EFAULT: z relocates in pauses",
		       "get access to /dev/userfaultfd (Docker: --device /dev/userfaultfd), or "
		       "CAP_SYS_PTRACE, or sudo sysctl vm.unprivileged_userfaultfd=1");
	pgc_barrier_close(barrier);
}

static const char *step_for_io_uring(int error)
{
	int disabled = setting("/proc/sys/kernel/io_uring_disabled");

	if (error == EPERM && (disabled == '1' || disabled == '2'))
		return "sudo sysctl kernel.io_uring_disabled=0";
	if (error == ENOMEM)
		return "raise the limit on locked memory (ulimit -l)";
	if (error == EPERM || is_filtered())
		return "allow io_uring_setup, io_uring_enter and io_uring_register" IN_PROFILE;
	return "boot a kernel built with CONFIG_IO_URING";
}

static void examine_io_uring(void)
{
	struct io_uring ring;
	int error = -io_uring_queue_init(1, &ring, 0);

	if (error) {
		report("io_uring", strerror(error), step_for_io_uring(error));
		return;
	}
	io_uring_queue_exit(&ring);
	report("io_uring", "for writing the log", NULL);
}

/* Loads "return 0" as a probe, and attaches it to nothing. Returns an error number. */
static int try_loading_a_probe(void)
{
	const struct bpf_insn program[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	union bpf_attr request;

	memset(&request, 0, sizeof(request));
	request.prog_type = BPF_PROG_TYPE_KPROBE;
	request.insn_cnt = ARRAY_SIZE(program);
	request.insns = (uintptr_t)program;
	request.license = (uintptr_t) "Dual MIT/GPL";

	int loaded = syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));

	return loaded < 0 ? errno : close(loaded);
}

static bool is_administrator(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

static void examine_ebpf(void)
{
	int error = try_loading_a_probe();

	if (error && is_filtered())
		report("eBPF", strerror(error),
		       "trace as root, with CAP_SYS_ADMIN, and allow bpf and perf_event_open" IN_PROFILE);
	else if (error == EPERM || !is_administrator())
		report("eBPF", "tracing needs CAP_SYS_ADMIN",
		       "run pagegc-trace with sudo (Docker: --cap-add SYS_ADMIN)");
	else if (error)
		report("eBPF", strerror(error), "boot a kernel built with CONFIG_BPF_EVENTS");
	else if (!exists("/sys/kernel/btf/vmlinux"))
		report("eBPF", "there is no /sys/kernel/btf/vmlinux",
		       "mount /sys, on a kernel built with CONFIG_DEBUG_INFO_BTF");
	else if (!exists("/sys/bus/event_source/devices/uprobe"))
		report("eBPF", "there are no uprobes",
		       "boot a kernel built with CONFIG_UPROBE_EVENTS");
	else
		report("eBPF", "for pagegc-trace", NULL);
}

int doctor_command(int argc, char **argv)
{
	expect_words(argc, argv, 0, "it takes no arguments", usage);

	void *page = os_map(OS_PAGE_SIZE);

	examine_barriers(page);
	puts("Read barriers");
	examine_reads("kmod", page);
	examine_reads("uffd", page);
	examine_reads("mprotect", page);
	puts("Observing");
	examine_io_uring();
	examine_ebpf();
	return 0;
}
