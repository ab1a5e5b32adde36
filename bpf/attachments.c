// SPDX-License-Identifier: MIT
#include "attachments.h"

#include "links.h"
#include "program.h"
#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROCESS_SWEEP_PERIOD SECOND
#define MACHINE_SWEEP_PERIOD (10 * SECOND)
/* A program that is run again within this time is traced from its first pause. */
#define MACHINE_LINGER (60 * SECOND)

#define JVM_LIBRARY "libjvm.so"

enum { MAX_FAILURES_SHOWN = 10 };

enum state { FREE, ACTIVE, RETIRED };

static struct attachment {
	enum state state;
	struct mapping origin;
	struct stat status; /* of the file, when it was attached */
	int file;
	int thread; /* the origin's directory in /proc, which never passes to another thread */
	uint64_t last_seen;
	struct links links;
} table[MAX_ATTACHMENTS];

#define for_each_attachment(name) \
	for (struct attachment * (name) = table; (name) < table + MAX_ATTACHMENTS; (name)++)

static pid_t target;
static uint64_t last_sweep, failures;
static bool found_probes;
static unsigned int blind_spots;

static bool whole_machine(void)
{
	return target == EVERY_PROCESS;
}

static void retire(struct attachment *attachment)
{
	attachment->state = RETIRED;
	program_set_verdict(&attachment->origin.file, VERDICT_NONE);
}

static void release(struct attachment *attachment)
{
	while (links_detach_one(&attachment->links))
		continue;
	close(attachment->file);
	close(attachment->thread);
	attachment->state = FREE;
}

/* The kernel picks the address space by the thread, so its links fall silent when that exits. */
static bool is_silent(const struct attachment *attachment)
{
	char letter;

	return !whole_machine() && readlinkat(attachment->thread, "exe", &letter, 1) < 0;
}

/* Its probes would now be planted in the middle of other instructions. */
static bool was_overwritten(const struct attachment *attachment)
{
	struct stat now;

	return !fstat(attachment->file, &now) &&
	       (now.st_size != attachment->status.st_size ||
		now.st_mtim.tv_sec != attachment->status.st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != attachment->status.st_mtim.tv_nsec);
}

/* No two attachments may fire for one probe, so a retired one that still can is found too. */
static struct attachment *find(const struct mapping *mapping)
{
	for_each_attachment(each) {
		if (each->state == FREE ||
		    memcmp(&each->origin.file, &mapping->file, sizeof(mapping->file)) != 0)
			continue;
		if (whole_machine())
			return each;
		if (each->origin.pid != mapping->pid || each->state == RETIRED)
			continue;
		if (!is_silent(each) &&
		    (each->origin.tid != mapping->tid || each->origin.task == mapping->task))
			return each;
		retire(each);
	}
	return NULL;
}

static struct attachment *free_slot(void)
{
	struct attachment *retired = NULL;

	for_each_attachment(each) {
		if (each->state == FREE)
			return each;
		if (each->state == RETIRED)
			retired = each;
	}
	if (retired)
		release(retired);
	return retired;
}

static void report_failure(const struct mapping *mapping, const char *reason)
{
	if (++failures <= MAX_FAILURES_SHOWN)
		complain("cannot attach to the code at %#llx in process %u: %s", mapping->start,
			 mapping->pid, reason);
}

/* NULL if the mapping has changed since it was listed, or on failure. */
static struct attachment *open_mapping(const struct mapping *mapping)
{
	struct attachment *attachment = free_slot();
	char path[64];

	if (!attachment) {
		report_failure(mapping, "too many files and processes are traced already");
		return NULL;
	}
	*attachment = (struct attachment){ .state = RETIRED, .origin = *mapping, .file = -1 };
	snprintf(path, sizeof(path), "/proc/%u", mapping->tid);
	attachment->thread = open(path, O_PATH | O_CLOEXEC);
	snprintf(path, sizeof(path), "map_files/%llx-%llx", mapping->start, mapping->end);
	/* O_PATH: to open a device might set it off. */
	if (attachment->thread >= 0)
		attachment->file = openat(attachment->thread, path, O_PATH | O_CLOEXEC);
	if (attachment->file < 0) {
		if (errno != ENOENT && errno != ESRCH && !is_silent(attachment))
			report_failure(mapping, strerror(errno));
	} else if (!fstat(attachment->file, &attachment->status)) {
		if (!S_ISREG(attachment->status.st_mode))
			program_set_verdict(&mapping->file, VERDICT_NO_PROBES);
		else if ((uint64_t)attachment->status.st_size == mapping->file.size)
			return attachment;
	}
	release(attachment);
	return NULL;
}

static void note_features(unsigned int features)
{
	found_probes = true;
	if ((features & HAS_HOTSPOT) && !(features & HAS_ZGC_STALLS))
		blind_spots |= 1 << BLIND_TO_ZGC_STALLS;
	if ((features & HAS_REQUESTS) && program_watch_faults())
		blind_spots |= 1 << BLIND_TO_FAULTS;
}

/* Of a file without probes. Silence would pass for a JVM that never pauses. */
static void complain_if_jvm(const struct attachment *attachment)
{
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", attachment->file);
	if (readlink(link, path, sizeof(path) - 1) < 0 ||
	    strncmp(basename(path), JVM_LIBRARY, strlen(JVM_LIBRARY)) != 0)
		return;
	blind_spots |= 1 << BLIND_TO_JVM;
	if (++failures <= MAX_FAILURES_SHOWN)
		complain("cannot see the pauses of process %u: its JVM, %s, was built without USDT "
			 "probes; use one that has them, such as Debian's",
			 attachment->origin.pid, printable(path).text);
}

/* A newer libbpf makes links of the kind uprobe_multi, for which the kernel takes no other id. */
static const char *reason_for(const struct mapping *mapping, int error)
{
	if (error == ESRCH && mapping->tid != mapping->pid)
		return "its first thread has ended, and this libbpf needs that; use --all";
	return strerror(error);
}

static bool activate(struct attachment *attachment)
{
	const struct mapping *origin = &attachment->origin;

	if (!links_attach(&attachment->links, attachment->file,
			  whole_machine() ? EVERY_PROCESS : (pid_t)origin->tid)) {
		attachment->state = ACTIVE;
		note_features(attachment->links.features);
		return true;
	}

	int error = errno;

	if (error == ENOENT && !is_silent(attachment)) {
		complain_if_jvm(attachment);
		program_set_verdict(&origin->file, VERDICT_NO_PROBES);
	} else if (!is_silent(attachment)) {
		report_failure(origin, reason_for(origin, error));
	}
	if (error == ENOENT || !is_silent(attachment))
		release(attachment);
	return false;
}

static void consider(const struct mapping *mapping)
{
	struct attachment *attachment = find(mapping);

	if (!attachment && program_verdict(&mapping->file) != VERDICT_NO_PROBES)
		attachment = open_mapping(mapping);
	if (!attachment || (attachment->state != ACTIVE && !activate(attachment)))
		return;
	attachment->last_seen = now_ns();
	if (whole_machine())
		program_set_verdict(&mapping->file, VERDICT_ATTACHED);
}

void attachments_inspect(pid_t pid)
{
	if (program_for_each_mapping(pid, consider))
		failures++;
}

/*
 * A file that is idle first loses its verdict, so that its next mapping is reported, and is retired
 * only by a later sweep. Whoever maps it is thus seen by a report or by a sweep.
 */
static void sweep(void)
{
	last_sweep = now_ns();
	attachments_inspect(target);
	for_each_attachment(each) {
		if (!whole_machine() || each->state != ACTIVE || each->last_seen >= last_sweep)
			continue;
		if (last_sweep - each->last_seen > MACHINE_LINGER &&
		    program_verdict(&each->origin.file) == VERDICT_NONE)
			retire(each);
		else
			program_set_verdict(&each->origin.file, VERDICT_NONE);
	}
}

/* By mapping the library that it came with, the tracer is attached before any program uses that. */
static void map_own_library(void)
{
	static const char *const places[] = { SONAME, "../lib/" SONAME };
	char path[PATH_MAX];

	if (!realpath("/proc/self/exe", path))
		return;
	strrchr(path, '/')[1] = 0;

	int directory = open(path, O_PATH | O_CLOEXEC);

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		int file = openat(directory, places[i], O_RDONLY | O_CLOEXEC);

		if (file >= 0) {
			(void)mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
			close(file);
		}
	}
	close(directory);
}

void attachments_start(pid_t pid)
{
	target = pid;
	if (whole_machine())
		map_own_library();
	sweep();
}

void attachments_review(void)
{
	static uint64_t reports_lost;
	uint64_t lost = whole_machine() ? program_counter(COUNTER_NEW_FILES_LOST) : 0;

	for_each_attachment(each) {
		pid_t pid = whole_machine() ? EVERY_PROCESS : (pid_t)each->origin.pid;

		if (each->state != ACTIVE || !(is_silent(each) || was_overwritten(each)))
			continue;
		retire(each);
		if (!is_silent(each))
			release(each);
		/* Other threads may live on, and the file may only have been touched. */
		attachments_inspect(pid);
	}
	if (lost != reports_lost ||
	    now_ns() - last_sweep > (whole_machine() ? MACHINE_SWEEP_PERIOD : PROCESS_SWEEP_PERIOD))
		sweep();
	reports_lost = lost;
}

bool attachments_tidy(void)
{
	for_each_attachment(each) {
		if (each->state != RETIRED)
			continue;
		if (!links_detach_one(&each->links))
			release(each);
		return true;
	}
	return false;
}

bool attachments_found_probes(void)
{
	return found_probes;
}

uint64_t attachments_failures(void)
{
	return failures;
}

unsigned int attachments_blind_spots(void)
{
	return blind_spots;
}
