// SPDX-License-Identifier: MIT
#include "arguments.h"

#include "text.h"

#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define USAGE "Usage: pagegc-trace [OPTION...] (-p PID | --all | -- COMMAND [ARGUMENT...])\n"

enum { EXIT_USAGE = 2, KIB = 1 << 10, MIB = 1 << 20 };

static const char help[] = USAGE
	"Shows the pauses and stalls of pagegc programs and HotSpot JVMs, and what delayed requests.\n"
	"It needs root.\n"
	"\n"
	"  -- COMMAND           start COMMAND, trace it and its descendants, and exit with its status\n"
	"  -p, --pid PID        trace a running process, until it exits or Ctrl-C\n"
	"  -a, --all            trace every process, also those that start later, until Ctrl-C\n"
	"\n"
	"  -m, --min TIME       print lines only for pauses and stalls this long, as 500us, 10ms or 1s\n"
	"  -s, --slow TIME      explain each marked request that takes this long (10ms)\n"
	"  -d, --duration TIME  with -p or --all, stop after this long, as 30s, 5m or 2h\n"
	"  -o, --output FILE    write the lines and the summary here, not to standard output\n"
	"      --json FILE      write Chrome trace events, for Perfetto\n"
	"      --html FILE      write a page with the timeline, heap occupancy and histogram\n"
	"      --buffer SIZE    the kernel's buffer for events: a power of two (4m)\n"
	"  -h, --help\n"
	"      --version\n";

/* A list of them ends with a factor of 0. */
struct unit {
	const char *suffix;
	uint64_t factor;
};

__attribute__((noreturn)) static void refuse(void)
{
	fputs(USAGE "See pagegc-trace --help.\n", stderr);
	exit(EXIT_USAGE);
}

__attribute__((noreturn)) static void refuse_value(const char *option, const char *takes)
{
	complain("%s takes %s, not \"%s\"", option, takes, printable(optarg).text);
	refuse();
}

static bool parse_quantity(const struct unit *units, uint64_t *value)
{
	char *suffix;
	double number = strtod(optarg, &suffix);

	if (suffix == optarg || suffix != optarg + strspn(optarg, "0123456789."))
		return false;
	for (; units->factor; units++) {
		if (strcasecmp(suffix, units->suffix) != 0 || number * units->factor > 1e18)
			continue;
		*value = number * units->factor;
		return true;
	}
	return false;
}

static uint64_t parse_time(const char *option, bool may_be_zero)
{
	static const struct unit units[] = {
		{ "ns", 1 },
		{ "us", MICROSECOND },
		{ "µs", MICROSECOND },
		{ "ms", MILLISECOND },
		{ "s", SECOND },
		{ "m", 60 * SECOND },
		{ "h", 3600 * SECOND },
		{ 0 },
	};
	uint64_t ns = 0;

	if ((strcmp(optarg, "0") != 0 && !parse_quantity(units, &ns)) || (!ns && !may_be_zero))
		refuse_value(option, "a time with its unit, such as 500us, 10ms, 30s or 5m");
	return ns;
}

static size_t parse_ring_size(void)
{
	static const struct unit units[] = { { "", 1 }, { "k", KIB }, { "m", MIB }, { 0 } };
	uint64_t size;

	if (!parse_quantity(units, &size) || size < (uint64_t)getpagesize() || size > 512 * MIB ||
	    !powerof2(size))
		refuse_value("--buffer", "a power of two from one page to 512m");
	return size;
}

static pid_t parse_pid(void)
{
	long pid = strtol(optarg, NULL, 10);

	if (optarg[strspn(optarg, "0123456789")] || pid < 1 || pid > INT_MAX)
		refuse_value("-p", "a process id");
	return pid;
}

struct arguments parse_arguments(int count, char **words)
{
	static const struct option options[] = {
		{ "pid", required_argument, NULL, 'p' },
		{ "all", no_argument, NULL, 'a' },
		{ "min", required_argument, NULL, 'm' },
		{ "slow", required_argument, NULL, 's' },
		{ "duration", required_argument, NULL, 'd' },
		{ "output", required_argument, NULL, 'o' },
		{ "json", required_argument, NULL, 'J' },
		{ "html", required_argument, NULL, 'H' },
		{ "buffer", required_argument, NULL, 'B' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	struct arguments arguments = { .slow_length = 10 * MILLISECOND, .ring_size = 4 * MIB };
	int targets = 0;

	for (int option;
	     (option = getopt_long(count, words, "+p:am:s:d:o:h", options, NULL)) != -1;) {
		switch (option) {
		case 'p':
		case 'a':
			arguments.pid = option == 'p' ? parse_pid() : EVERY_PROCESS;
			targets++;
			break;
		case 'm':
			arguments.min_length = parse_time("--min", true);
			break;
		case 's':
			arguments.slow_length = parse_time("--slow", true);
			break;
		case 'd':
			arguments.duration = parse_time("--duration", false);
			break;
		case 'o':
			arguments.output = optarg;
			break;
		case 'J':
			arguments.json = optarg;
			break;
		case 'H':
			arguments.html = optarg;
			break;
		case 'B':
			arguments.ring_size = parse_ring_size();
			break;
		case 'h':
		case 'V':
			fputs(option == 'h' ? help : "pagegc-trace " PAGEGC_VERSION "\n", stdout);
			exit(EXIT_SUCCESS);
		default:
			refuse();
		}
	}
	if (optind < count) {
		arguments.command = words + optind;
		targets++;
	}
	if (targets != 1) {
		complain("say what to trace: exactly one of -p PID, --all and -- COMMAND");
		refuse();
	}
	if (arguments.command && arguments.duration) {
		complain("--duration goes with -p or --all: a command is traced until it exits");
		refuse();
	}
	return arguments;
}
