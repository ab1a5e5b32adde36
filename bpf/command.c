// SPDX-License-Identifier: MIT
/*
 * A seccomp filter, which every descendant inherits, turns two system calls into questions to the
 * tracer. Once the tracer is gone they fail with ENOSYS, which both callers take in their stride,
 * so a tracer that is killed leaves nothing stopped.
 */
#include "command.h"

#include "pagegc_probes.h"
#include "text.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* At its start HotSpot asks for the resolution of its thread's CPU clock, with an id like this. */
#define THREAD_CLOCK_MASK 0x80000007
#define THREAD_CLOCK_BITS 0x80000006

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP(value, if_equal, otherwise) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, otherwise)

static int holds = -1;

/* The tracer takes the filter too, and makes neither call. */
static void install_filter(void)
{
	struct sock_filter code[] = {
		LOAD(arch),
		SKIP(AUDIT_ARCH_X86_64, 0, 9),
		LOAD(nr),
		SKIP(SYS_getpid, 0, 2),
		LOAD(args[0]),
		SKIP(PAGEGC_ANNOUNCEMENT, 4, 5),
		SKIP(SYS_clock_getres, 0, 4),
		LOAD(args[0]),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, THREAD_CLOCK_MASK),
		SKIP(THREAD_CLOCK_BITS, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };

	/* It is no sandbox, and must not turn on the mitigations that slow one. */
	holds = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter);
	if (holds < 0)
		complain(
			"cannot hold the command with seccomp (%m): its first second and its child "
			"processes go untraced");
}

pid_t command_start(char **arguments, const sigset_t *mask)
{
	posix_spawnattr_t attributes;
	pid_t pid;
	int error;

	install_filter();
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, mask);
	error = posix_spawnp(&pid, arguments[0], NULL, &attributes, arguments, environ);
	posix_spawnattr_destroy(&attributes);
	errno = error;
	return error ? -1 : pid;
}

int command_holds_fd(void)
{
	return holds;
}

/* 0 if the thread is gone. */
static pid_t process_of(pid_t thread)
{
	char line[128];
	pid_t pid = 0;

	snprintf(line, sizeof(line), "/proc/%d/status", thread);

	FILE *status = fopen(line, "re");

	if (!status)
		return 0;
	while (!pid && fgets(line, sizeof(line), status))
		if (!strncmp(line, "Tgid:", 5))
			pid = strtol(line + 5, NULL, 10);
	fclose(status);
	return pid;
}

void command_serve_hold(void (*attach)(pid_t pid))
{
	struct seccomp_notif hold = { 0 };

	/* Both requests fail if a signal has taken the thread out of the call. */
	if (ioctl(holds, SECCOMP_IOCTL_NOTIF_RECV, &hold))
		return;

	struct seccomp_notif_resp answer = { hold.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	pid_t pid = process_of(hold.pid);

	if (pid)
		attach(pid);
	ioctl(holds, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
