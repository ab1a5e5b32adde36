// SPDX-License-Identifier: MIT
/*
 * glibc calls exit when its last thread ends, and ours never does: it may be stuck in a write, and
 * a pause could not start it again. So once the thread that started it has ended, which in most
 * programs is never, a second thread watches for the end of the others and calls exit itself.
 */
#include "event/service_thread.h"

#include "os/os.h"
#include "os/spawn.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define LONGEST_WATCH_NS (500 * NS_PER_MS)

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum { FIELD_STATE = 3, FIELD_FLAGS = 9, FIELD_THREADS = 20 };
enum { PF_IO_WORKER = 0x10, MAX_BYSTANDERS = 16 };

static void (*service)(void);
static pid_t service_id;
static pthread_key_t starter_key;
static bool has_starter_key, is_watched;

static int start_detached(void *(*run)(void *))
{
	pthread_t thread;
	int error = os_spawn(&thread, run, NULL);

	if (!error)
		pthread_detach(thread);
	return error;
}

/* Returns the field as a number, or the state's letter, or 0 if the thread is gone. */
static unsigned long read_field(pid_t thread, int field)
{
	char text[512];

	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);

	int file = open(text, O_RDONLY | O_CLOEXEC);

	if (file < 0)
		return 0;

	ssize_t length = read(file, text, sizeof(text) - 1);

	close(file);
	text[length > 0 ? length : 0] = '\0';

	/* The second field is the name, which may hold anything. */
	const char *space = strrchr(text, ')');

	for (int i = FIELD_STATE; space && i <= field; i++)
		space = strchr(space + 1, ' ');
	if (!space)
		return 0;
	return field == FIELD_STATE ? (unsigned char)space[1] : strtoul(space, NULL, 10);
}

static bool is_bystander(pid_t thread)
{
	return thread == gettid() || thread == READ_ONCE(service_id) ||
	       (thread == getpid() && read_field(thread, FIELD_STATE) == 'Z') ||
	       (read_field(thread, FIELD_FLAGS) & PF_IO_WORKER);
}

/*
 * A listing can miss threads while others start and end, but the kernel's count is of one instant.
 * Bystanders that are there before and after it were part of it.
 */
static bool program_has_ended(void)
{
	pid_t bystanders[MAX_BYSTANDERS];
	size_t count = 0;
	DIR *threads = opendir("/proc/self/task");

	if (!threads)
		return false;
	for (struct dirent *entry; count < MAX_BYSTANDERS && (entry = readdir(threads));) {
		pid_t thread = strtol(entry->d_name, NULL, 10);

		if (thread && !is_bystander(thread))
			break;
		if (thread)
			bystanders[count++] = thread;
	}
	closedir(threads);

	bool ended = count && read_field(gettid(), FIELD_THREADS) == count;

	for (size_t i = 0; i < count; i++)
		ended = ended && read_field(bystanders[i], FIELD_STATE);
	return ended;
}

static void *watch_for_end(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "pagegc-watch");
	for (long ns = NS_PER_MS; !program_has_ended(); ns = min_size(2 * ns, LONGEST_WATCH_NS))
		nanosleep(&(struct timespec){ 0, ns }, NULL);
	exit(0);
}

static void on_starter_end(void *unused)
{
	(void)unused;
	if (!__atomic_exchange_n(&is_watched, true, __ATOMIC_RELAXED))
		start_detached(watch_for_end);
}

static void *run_service(void *unused)
{
	pid_t self = gettid();

	WRITE_ONCE(service_id, self);
	pthread_setname_np(pthread_self(), "pagegc-log");
	service();
	/* Its successor may be running already. */
	__atomic_compare_exchange_n(&service_id, &self, 0, false, __ATOMIC_RELAXED,
				    __ATOMIC_RELAXED);
	return unused;
}

int service_thread_start(void (*serve)(void))
{
	static pid_t process;
	int error = has_starter_key ? 0 : pthread_key_create(&starter_key, on_starter_end);

	if (error)
		return error;
	has_starter_key = true;
	/* A parent's watcher is not in its child. */
	if (process != getpid())
		is_watched = false;
	process = getpid();
	service = serve;
	error = pthread_setspecific(starter_key, &starter_key);
	return error ? error : start_detached(run_service);
}
