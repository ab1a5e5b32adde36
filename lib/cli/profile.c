// SPDX-License-Identifier: MIT
/* pagegc profile: where a running process allocates, for pprof. */
#include "base/options.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/pprof.h"
#include "cli/reply.h"
#include "cli/save.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_WAIT_NS (10 * NS_PER_SECOND)

static const char usage[] =
	"usage: pagegc profile [--seconds TIME] [--sample SIZE] PID FILE\n"
	"       pagegc profile --start [--sample SIZE] PID\n"
	"       pagegc profile --stop PID\n"
	"\n"
	"Writes the stacks that have allocated, and how much of that is alive, for pprof.\n"
	"A process that is not sampling yet does so for 10 seconds. FILE may be - for stdout.\n"
	"\n"
	"  --seconds TIME  wait that long first, as in 30, 500ms or 5m\n"
	"  --sample SIZE   take one sample in about so many bytes; 512k unless given\n"
	"  --start         start sampling, and leave it on\n"
	"  --stop          stop sampling, and drop the samples";

/* Returns the interval from before. */
static uint64_t ask_sampler(const struct process *process, enum sampling_action action,
			    size_t interval)
{
	struct reply reply = ask_for_reply(
		process, &(struct query){ QUERY_SAMPLING, .numbers = { action, interval } });
	uint64_t before;

	reply_take(&reply, &before, sizeof(before));
	free(reply.bytes);
	return before;
}

static bool is_sound(const struct site_key *key, size_t file_count)
{
	if (key->depth > MAX_CALLS || key->type[sizeof(key->type) - 1])
		return false;
	for (size_t i = 0; i < key->depth; i++)
		if (key->calls[i] >> CALL_FILE_SHIFT > file_count)
			return false;
	return true;
}

static bool parse_reply(const struct profile_head *head, size_t size, struct profile_reply *reply)
{
	if (size < sizeof(*head) || head->file_count > MAX_CODE_FILES ||
	    head->site_count > MAX_SITES ||
	    size != sizeof(*head) + head->file_count * sizeof(*reply->files) +
			    head->site_count * sizeof(*reply->sites))
		return false;
	reply->head = head;
	reply->files = (const struct code_file *)(head + 1);
	reply->sites = (const struct site *)(reply->files + head->file_count);
	for (size_t i = 0; i < head->file_count; i++)
		if (reply->files[i].name[sizeof(reply->files->name) - 1])
			return false;
	for (size_t i = 0; i < head->site_count; i++)
		if (!is_sound(&reply->sites[i].key, head->file_count))
			return false;
	return true;
}

static void summarise(const struct profile_reply *reply)
{
	double total = 0, live = 0;

	for (size_t i = 0; i < reply->head->site_count; i++) {
		total += reply->sites[i].total.bytes;
		live += reply->sites[i].live.bytes;
	}
	if (total > 0)
		fprintf(stderr, "About %.1f MiB allocated in %.1f s, of which %.1f MiB is alive\n",
			total / MIB, (double)reply->head->duration_ns / NS_PER_SECOND, live / MIB);
	else
		warnx("the profile is empty: try more --seconds, or a smaller --sample");
	if (reply->head->unfollowed)
		warnx("%" PRIu64
		      " samples found no room, and never count as alive: use a larger --sample",
		      reply->head->unfollowed);
}

static void write_profile(const struct process *process, const char *path, uint64_t wait_ns,
			  size_t interval)
{
	FILE *file = save_begin(path);
	struct profile_reply profile;

	if (!wait_ns && !ask_sampler(process, SAMPLING_ASK, 0))
		wait_ns = DEFAULT_WAIT_NS;
	if (wait_ns)
		fprintf(stderr, "Sampling for %g s\n", (double)wait_ns / NS_PER_SECOND);

	struct reply reply = ask_for_reply(
		process, &(struct query){ QUERY_PROFILE, .numbers = { wait_ns, interval } });

	if (!parse_reply((const void *)reply.bytes, reply.size, &profile))
		refuse_reply(process);

	struct symbols *symbols = symbols_open(process);

	if (!pprof_write(fileno(file), &profile, symbols))
		err(EXIT_FAILURE, "cannot write");
	save_end(file);
	summarise(&profile);
	symbols_close(symbols);
	free(reply.bytes);
}

static size_t parse_interval(const char *text)
{
	struct options parsed = { 0 };
	char setting[64];

	if (snprintf(setting, sizeof(setting), "sample=%s", text) >= (int)sizeof(setting) ||
	    strchr(text, ',') || options_parse(&parsed, setting) || !parsed.sample)
		errx(EXIT_USAGE, "--sample must be a size from 1 to 1g, as in 64k, not \"%s\"",
		     text);
	return parsed.sample;
}

int profile_command(int argc, char **argv)
{
	int action = SAMPLING_ASK;
	const struct option known[] = { { "seconds", required_argument, NULL, 's' },
					{ "sample", required_argument, NULL, 'i' },
					{ "start", no_argument, &action, SAMPLING_START },
					{ "stop", no_argument, &action, SAMPLING_STOP },
					{ "help", no_argument, NULL, 'h' },
					{ 0 } };
	uint64_t wait_ns = 0;
	size_t interval = 0;

	for (int option; (option = next_option(argc, argv, "h", known, usage)) != -1;)
		if (option == 's')
			wait_ns = parse_duration("--seconds", optarg, NS_PER_SECOND);
		else if (option == 'i')
			interval = parse_interval(optarg);
	if (action == SAMPLING_ASK && argc - optind != 2)
		errx(EXIT_USAGE, "a PID and a FILE are needed\n%s", usage);
	if (action != SAMPLING_ASK && (argc - optind != 1 || wait_ns))
		errx(EXIT_USAGE, "--start and --stop take a PID, and no FILE or --seconds\n%s",
		     usage);

	struct process process = process_open(argv[optind]);

	if (action == SAMPLING_ASK)
		write_profile(&process, argv[optind + 1], wait_ns, interval);
	else if (action == SAMPLING_START)
		puts(ask_sampler(&process, action, interval) ? "It is sampling already" :
							       "Sampling has started");
	else if (!ask_sampler(&process, action, 0))
		puts("It was not sampling");
	else if (ask_sampler(&process, SAMPLING_ASK, 0))
		puts("Sampling will stop after the profile that is being taken");
	else
		puts("Sampling has stopped");
	return EXIT_SUCCESS;
}
