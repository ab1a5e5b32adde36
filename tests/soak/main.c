// SPDX-License-Identifier: MIT
/* Runs the cases one after another, and watches each for a hang. See docs/internals/testing.md. */
#include "os/os.h"
#include "soak/soak.h"
#include "support/child.h"

#include <pagegc.h>

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MS = 20, GUEST_SLOWNESS = 6, REPLAY_PATIENCE = 3, MOST_SKIPPED = 100000 };

static const char usage[] =
	"Usage: soak [OPTION...]\n"
	"  --time T       for how long, as 40, 40s, 5m or 1h (40s)\n"
	"  --cases N      or at most so many cases\n"
	"  --seed N       of the first case; the others follow it (random)\n"
	"  --replay N     repeat that one case, until it fails or the time is up\n"
	"  --only TEXT    skip the cases whose options lack TEXT\n"
	"  --steps N      that the threads of a case take in all (600000)\n"
	"  --case-ms N    when to end a case that still has steps to take (1000; 6000 in a guest)\n"
	"  --hang N       seconds without progress that fail a case (20; 120 in a guest)\n"
	"  --solo         one thread of the program and no fork, so that no thread is stopped\n"
	"  --verbose      print each case\n";

struct tally *tally;

static struct {
	uint64_t seconds, cases, seed, steps, case_ms, hang_seconds;
	const char *only;
	bool replays, is_solo, is_verbose;
} settings = { .seconds = 40, .cases = UINT64_MAX, .steps = 600000, .only = "" };

static uint64_t read_number(const char *option, bool is_time)
{
	char *unit;

	errno = 0;

	uint64_t number = strtoull(optarg, &unit, 10);

	if (isdigit((unsigned char)*optarg) && !errno && !*unit)
		return number;
	if (isdigit((unsigned char)*optarg) && is_time && strlen(unit) == 1 && strchr("smh", *unit))
		return number * (*unit == 'h' ? 3600 : *unit == 'm' ? 60 : 1);
	fprintf(stderr, "soak: --%s takes %s, not \"%s\"\n", option,
		is_time ? "a time such as 40s, 5m or 1h" : "a whole number", optarg);
	exit(2);
}

static void read_arguments(int count, char **arguments)
{
	static const struct option known[] = {
		{ "time", 1, NULL, 't' }, { "cases", 1, NULL, 'n' },
		{ "seed", 1, NULL, 's' }, { "replay", 1, NULL, 'r' },
		{ "only", 1, NULL, 'o' }, { "case-ms", 1, NULL, 'm' },
		{ "hang", 1, NULL, 'h' }, { "verbose", 0, NULL, 'v' },
		{ "solo", 0, NULL, '1' }, { "steps", 1, NULL, 'p' },
		{ "help", 0, NULL, '?' }, { 0 }
	};
	uint64_t slowness = in_guest() ? GUEST_SLOWNESS : 1;
	int letter, index;

	CHECK(getrandom(&settings.seed, sizeof(uint32_t), GRND_INSECURE) > 0);
	settings.case_ms = 1000 * slowness;
	settings.hang_seconds = 20 * slowness;
	while ((letter = getopt_long(count, arguments, "", known, &index)) > 0 && letter != '?') {
		uint64_t *number = letter == 't'		  ? &settings.seconds :
				   letter == 'n'		  ? &settings.cases :
				   letter == 'p'		  ? &settings.steps :
				   letter == 'm'		  ? &settings.case_ms :
				   letter == 'h'		  ? &settings.hang_seconds :
				   letter == 's' || letter == 'r' ? &settings.seed :
								    NULL;

		if (number)
			*number = read_number(known[index].name, letter == 't');
		if (letter == 'o')
			settings.only = optarg;
		settings.replays |= letter == 'r';
		settings.is_solo |= letter == '1';
		settings.is_verbose |= letter == 'v';
	}
	if (letter == '?' || optind < count) {
		fputs(usage, stderr);
		exit(2);
	}
}

static pid_t start_child(void)
{
	fflush(NULL);

	pid_t child = fork();

	CHECK(child >= 0);
	return child;
}

static int await(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child);
	return status;
}

/* Asks once for each barrier, and says which this machine lacks. */
static bool is_available(const char *barrier)
{
	static struct {
		const char *barrier;
		bool works;
	} known[16];
	size_t i = 0;

	while (known[i].barrier && known[i].barrier != barrier)
		i++;
	if (known[i].barrier)
		return known[i].works;

	pid_t child = start_child();

	if (!child) {
		char options[64];

		snprintf(options, sizeof(options), "barrier=%s", barrier);
		_exit(pgc_init(options) && dprintf(STDOUT_FILENO, "Skipped: %s\n", pgc_error()));
	}
	known[i].barrier = barrier;
	return known[i].works = !await(child);
}

static void print_stacks(pid_t process)
{
	pid_t child = start_child();
	char number[16];

	snprintf(number, sizeof(number), "%d", process);
	if (!child) {
		execlp("timeout", "timeout", "--foreground", "120", "gdb", "-nx", "-batch", "-iex",
		       "set debuginfod enabled off", "-ex", "thread apply all backtrace 32", "-p",
		       number, NULL);
		_exit(1);
	}
	if (await(child))
		printf("gdb could not show the stacks of process %s\n", number);
}

/* Returns false if the case hangs. */
static bool watch(pid_t child)
{
	struct pollfd end = { pidfd_open(child, 0), POLLIN, 0 };
	uint64_t started = os_now_ns(), progressed = started, turns = 0;
	uint64_t limit = settings.case_ms * NS_PER_MS * (settings.replays ? REPLAY_PATIENCE : 1);

	CHECK(end.fd >= 0);
	while (poll(&end, 1, POLL_MS) <= 0) {
		uint64_t now = os_now_ns(), before = turns;

		/* A refusal is an answer too, and a thread that gets too many fails the case. */
		turns = READ_ONCE(tally->counts[COUNT_TURNS]) +
			READ_ONCE(tally->counts[COUNT_REFUSED_ALLOCATIONS]);
		if (turns != before)
			progressed = now;
		if (now - progressed > settings.hang_seconds * NS_PER_SECOND)
			break;
		WRITE_ONCE(tally->time_is_up, now - started > limit);
	}
	close(end.fd);
	return end.revents;
}

static void describe(const struct plan *plan)
{
	const unsigned int *rates = plan->calls_per_fault;

	printf("Case %" PRIu64 ": %u threads%s, %s\n", plan->seed, plan->threads,
	       plan->is_unprivileged ? " without privilege" : "", plan->options);
	printf("  %u idle threads and %u fibers%s, a root range of %zu KiB\n", plan->idle_threads,
	       plan->fibers, plan->has_deep_stacks ? ", some deep" : "", plan->range_size / KIB);
	printf("  calls for each failure%s: mmap %u, mremap %u, madvise %u, ioctl %u, malloc %u, threads %u\n",
	       plan->has_faults_at_start ? ", also in pgc_init" : "", rates[FAULT_MMAP],
	       rates[FAULT_MREMAP], rates[FAULT_MADVISE], rates[FAULT_IOCTL], rates[FAULT_MALLOC],
	       rates[FAULT_THREAD]);
}

static bool passes(const struct plan *plan)
{
	tally->forked = 0;
	tally->time_is_up = false;
	if (settings.is_verbose)
		describe(plan);

	uint64_t started = os_now_ns(), turns = tally->counts[COUNT_TURNS];
	pid_t child = start_child();

	if (!child)
		case_run(plan);

	bool hangs = !watch(child);

	if (hangs) {
		print_stacks(tally->forked ? tally->forked : child);
		if (tally->forked)
			print_stacks(child);
		kill(child, SIGKILL);
	}

	int status = await(child);

	summary_add(plan);
	if (settings.is_verbose)
		printf("  %" PRIu64 " turns in %" PRIu64 " ms\n",
		       tally->counts[COUNT_TURNS] - turns, (os_now_ns() - started) / NS_PER_MS);
	if (!status)
		return true;
	printf("FAILED: %s\n", hangs		   ? "it hangs" :
			       WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) :
						     "see above");
	describe(plan);
	printf("  to replay: %s%s%s%s%s --replay %" PRIu64 "\n",
	       in_guest() ? "scripts/guest --kernel " : "",
	       in_guest() ? getenv("PAGEGC_GUEST") : "", in_guest() ? " " : "",
	       program_invocation_name, settings.is_solo ? " --solo" : "", plan->seed);
	return false;
}

int main(int count, char **arguments)
{
	uint64_t started = os_now_ns(), cases = 0, failures = 0, skipped = 0;

	read_arguments(count, arguments);
	unsetenv("PAGEGC_OPTIONS");
	tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	CHECK(tally != MAP_FAILED);
	printf("Soak on %s%s, from seed %" PRIu64 "\n", in_guest() ? "Linux " : "the host",
	       in_guest() ? getenv("PAGEGC_GUEST") : "", settings.seed);
	while (cases < settings.cases && skipped < MOST_SKIPPED &&
	       !(settings.replays && failures) &&
	       (os_now_ns() - started) / NS_PER_SECOND < settings.seconds) {
		struct plan plan = plan_draw(settings.seed, settings.steps, settings.is_solo);

		settings.seed += !settings.replays;
		skipped++;
		if (!strstr(plan.options, settings.only) || !is_available(plan.barrier))
			continue;
		skipped = 0;
		cases++;
		failures += !passes(&plan);
	}
	if (cases)
		summary_print();
	printf("%" PRIu64 " cases in %" PRIu64 " s, %" PRIu64 " failed. The next seed is %" PRIu64
	       ".\n",
	       cases, (os_now_ns() - started) / NS_PER_SECOND, failures, settings.seed);
	return !cases || failures;
}
