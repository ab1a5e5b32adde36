// SPDX-License-Identifier: MIT
/* The processes of `pagegc compare`: runs of the user's command, and the timing of a fault. */
#include "cli/commands.h"
#include "cli/compare.h"
#include "cli/endings.h"
#include "os/os.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_PIPED_INPUT GIB

enum { TIMED_PAGES = 1024, TIMED_ROUNDS = 7 };

static volatile sig_atomic_t child;

static int input = STDIN_FILENO;
static off_t input_start;
static FILE *reference, *output;
static int totals_file;

static void pass_on_and_end(int number)
{
	static const char message[] = "\npagegc compare: interrupted; nothing was written\n";

	if (child)
		kill(child, number);
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	signal(number, SIG_DFL);
	raise(number);
}

static FILE *new_scratch_file(void)
{
	FILE *file = tmpfile();

	if (!file || fcntl(fileno(file), F_SETFD, FD_CLOEXEC) != 0)
		err(EXIT_FAILURE, "cannot make a temporary file");
	return file;
}

static int copy_input(void)
{
	FILE *copy = new_scratch_file();
	char block[BUFSIZ];

	warnx("reading the standard input to its end, to give it to every run");
	for (size_t size, total = 0; (size = fread(block, 1, sizeof(block), stdin));) {
		total += size;
		if (total > MAX_PIPED_INPUT)
			errx(EXIT_FAILURE, "a pipe may bring 1 GiB at most; redirect from a file");
		fwrite(block, 1, size, copy);
	}
	if (ferror(stdin) || fflush(copy) != 0 || ferror(copy))
		err(EXIT_FAILURE, "cannot keep the standard input");
	return fileno(copy);
}

void runs_prepare(void)
{
	struct stat status;

	signal(SIGCHLD, SIG_DFL);
	handle_endings(pass_on_and_end);
	if (fstat(input, &status) != 0 || isatty(input))
		input = open("/dev/null", O_RDONLY);
	else if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
		input = copy_input();
	else
		input_start = lseek(input, 0, SEEK_CUR);
	totals_file = memfd_create("pagegc-totals", MFD_CLOEXEC);
	if (input < 0 || totals_file < 0)
		err(EXIT_FAILURE, "cannot prepare the runs");
	/* By a path, since scripts and daemons close the descriptors that they inherit. */
	setenv(TOTALS_VARIABLE, text_of("/proc/%d/fd/%d", getpid(), totals_file), 1);
}

/* Returns true in the child. */
static bool start_child(void)
{
	fflush(NULL);

	pid_t id = fork();

	if (id < 0)
		err(EXIT_FAILURE, "cannot start a process");
	child = id;
	if (id)
		return false;
	handle_endings(SIG_DFL);
	/* Many programs abort when a barrier is refused, and here that is expected. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	return true;
}

static int await_child(struct rusage *usage)
{
	int status;

	if (wait4(child, &status, 0, usage) < 0)
		err(EXIT_FAILURE, "cannot wait for a run");
	child = 0;
	return status;
}

static void become_command(const struct comparison *comparison, const char *settings, FILE *errors)
{
	char **command = comparison->command;
	int count = 0;

	lseek(input, input_start, SEEK_SET);
	if (dup2(input, STDIN_FILENO) < 0 || dup2(fileno(output), STDOUT_FILENO) < 0 ||
	    dup2(fileno(errors), STDERR_FILENO) < 0)
		err(EXIT_FAILURE, "cannot redirect a run");
	setenv("PAGEGC_OPTIONS", text_of("%s,%s", getenv("PAGEGC_OPTIONS") ?: "", settings), 1);
	if (!comparison->is_for_libgc)
		execute(command);
	while (command[count])
		count++;

	char *words[count + 3];

	words[0] = "run";
	words[1] = "--";
	memcpy(words + 2, command, (count + 1) * sizeof(*command));
	exit(run_command(count + 2, words));
}

static size_t first_differing_line(void)
{
	size_t line = 1;

	rewind(reference);
	rewind(output);
	for (int byte; (byte = getc_unlocked(reference)) == getc_unlocked(output);) {
		if (byte == EOF)
			return 0;
		line += byte == '\n';
	}
	return line;
}

static void read_last_line(FILE *file, char *line, size_t size)
{
	off_t start = (off_t)left_of(lseek(fileno(file), 0, SEEK_END), size - 1);
	ssize_t length = pread(fileno(file), line, size - 1, start);

	while (length > 0 && line[length - 1] == '\n')
		length--;
	line[length > 0 ? length : 0] = '\0';

	const char *newline = strrchr(line, '\n');

	if (newline)
		memmove(line, newline + 1, strlen(newline));
}

static uint64_t ns_of(struct timeval time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_usec * NS_PER_US;
}

#define END_TEXT(array) ((array)[sizeof(array) - 1] = '\0')

struct run run_once(const struct comparison *comparison, const char *settings)
{
	struct run run = { .totals.magic = TOTALS_MAGIC };
	FILE *errors = new_scratch_file();
	struct rusage usage;

	if (output)
		fclose(output);
	output = new_scratch_file();
	if (pwrite(totals_file, &run.totals, sizeof(run.totals), 0) != sizeof(run.totals))
		err(EXIT_FAILURE, "cannot prepare a run");

	uint64_t started = os_now_ns();

	if (start_child())
		become_command(comparison, settings, errors);
	run.status = await_child(&usage);
	run.elapsed_ns = os_now_ns() - started;
	run.cpu_ns = ns_of(usage.ru_utime) + ns_of(usage.ru_stime);
	if (pread(totals_file, &run.totals, sizeof(run.totals), 0) != sizeof(run.totals))
		errx(EXIT_FAILURE, "the run has damaged its counters");
	END_TEXT(run.totals.collector);
	END_TEXT(run.totals.barrier);
	END_TEXT(run.totals.reason);
	if (reference && !comparison->ignores_output)
		run.differing_line = first_differing_line();
	read_last_line(errors, run.last_words, sizeof(run.last_words));
	fclose(errors);
	return run;
}

void runs_keep_reference(void)
{
	reference = output;
	output = NULL;
}

/* Every other page, so that a barrier gains nothing by opening a page's neighbours with it. */
static uint64_t time_stores(volatile char *pages)
{
	uint64_t started = os_now_ns();

	for (size_t page = 0; page < TIMED_PAGES; page += 2)
		pages[page * OS_PAGE_SIZE]++;
	return os_now_ns() - started;
}

static double time_faults(const char *name)
{
	const size_t size = TIMED_PAGES * OS_PAGE_SIZE;
	/* A bit for each card, of any size. */
	uint64_t *cards = os_map(size / CHAR_BIT), least = UINT64_MAX;
	char *pages = os_map(size);
	pgc_barrier *barrier = pages && cards ? pgc_barrier_open(name, pages, size) : NULL;

	if (!barrier)
		return NAN;
	madvise(pages, size, MADV_NOHUGEPAGE);
	memset(pages, 1, size);
	pgc_barrier_track(barrier, pages, size);
	for (int round = 0; round < TIMED_ROUNDS; round++) {
		pgc_barrier_harvest(barrier, cards, PGC_HARVEST_REARM);
		least = min_size(least, time_stores(pages));
	}
	return (double)left_of(least, time_stores(pages)) / (TIMED_PAGES / 2.0);
}

/* In a child, since a barrier may take over signals, and a plug-in may crash. */
double measure_fault_ns(const char *barrier)
{
	static double *shared;

	shared = shared ?:
			  mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		err(EXIT_FAILURE, NULL);
	*shared = NAN;
	if (start_child()) {
		*shared = time_faults(barrier);
		_exit(0);
	}
	await_child(NULL);
	return *shared;
}
