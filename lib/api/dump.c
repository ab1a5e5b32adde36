// SPDX-License-Identifier: MIT
/* The three ways to a heap dump: the call, the command and the option. */
#include "api/dump.h"
#include "api/init.h"
#include "api/queries.h"
#include "api/snapshot.h"
#include "inspect/hprof/hprof.h"
#include "os/loader.h"
#include "os/new_file.h"
#include "os/os.h"
#include "os/path.h"
#include "os/signals.h"

#include <pagegc/inspect.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char cause[] = "Heap Dump";

int serve_dump(const struct query *query, int output)
{
	(void)query;
	return snapshot_run(cause, hprof_write, output, NULL);
}

static int dump_to(const char *path)
{
	struct new_file file;
	int result = new_file_open(&file, path);

	if (!result) {
		result = snapshot_run(cause, hprof_write, file.descriptor.number, NULL) ?:
				 new_file_commit(&file);
		new_file_close(&file);
	}
	return result;
}

int pgc_heap_dump(const char *path)
{
	int cancel_state, result;

	if (attach_to_heap(__func__))
		return -1;
	if (!path)
		return fail(EINVAL, "%s: the path is NULL", __func__);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	result = dump_to(path);
	pthread_setcancelstate(cancel_state, NULL);
	return result ? fail(errno, "%s: %s", __func__, last_failure()) : 0;
}

static struct {
	struct path_pattern pattern;
	char path[PATH_MAX];
	/* Process ids, so that the child of a fork starts afresh. */
	uint32_t begun_by, ended_by;
} on_oom;

static int choose_path(void)
{
	struct stat status;
	char *path = on_oom.path;

	if (!path_pattern_expand(&on_oom.pattern, path))
		return fail(errno, "%m");
	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
		size_t length = strlen(path);

		snprintf(path + length, PATH_MAX - length, "%spagegc-%d.hprof",
			 path[length - 1] == '/' ? "" : "/", getpid());
	}
	return 0;
}

static bool is_wanted(void)
{
	return *options.dump_on_oom && strcasecmp(options.dump_on_oom, "off") != 0;
}

int dump_on_oom_init(void)
{
	if (!is_wanted())
		return 0;
	if (!path_pattern_init(&on_oom.pattern, options.dump_on_oom))
		return fail(errno, "option dump-on-oom: the working directory: %m");
	if (choose_path() || new_file_check(on_oom.path))
		return fail(errno, "option dump-on-oom: %s", last_failure());
	return 0;
}

/* The program's stderr may be a broken pipe, or a file at the limit that has stopped the dump. */
static void tell(const char *outcome, const char *detail)
{
	const uint64_t raised = os_signal_bit(SIGPIPE) | os_signal_bit(SIGXFSZ);
	uint64_t mask = os_mask_signals(SIG_BLOCK, raised), ours = raised & ~mask;

	print_notice("out of memory; %s %s", outcome, detail);
	os_system_call(SYS_rt_sigtimedwait, (long)&ours, 0, (long)&(struct timespec){ 0 },
		       sizeof(ours), 0, 0);
	os_mask_signals(SIG_SETMASK, mask);
}

void dump_on_oom(void)
{
	if (!is_wanted())
		return;

	KEEP_ERRNO;
	uint32_t self = getpid();

	if (__atomic_exchange_n(&on_oom.begun_by, self, __ATOMIC_RELAXED) == self) {
		/*
		 * Or this thread might end the process, and the dump with it. But the dump's pause
		 * may be waiting for the loader's lock.
		 */
		for (uint32_t seen;
		     !loader_is_held() && (seen = load_acquire(on_oom.ended_by)) != self;)
			os_await_change(&on_oom.ended_by, seen, OS_FOREVER);
		return;
	}

	char reason[256] = "";
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	snprintf(reason, sizeof(reason), "%s", last_failure());
	if (choose_path() || dump_to(on_oom.path))
		tell("no heap dump:", last_failure());
	else
		tell("the heap dump is in", on_oom.path);
	fail(ENOMEM, "%s", reason);
	os_publish(&on_oom.ended_by, self);
	pthread_setcancelstate(cancel_state, NULL);
}
