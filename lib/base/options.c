// SPDX-License-Identifier: MIT
#include "base/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct options options;

enum option_kind { OPTION_FLAG, OPTION_COUNT, OPTION_SIZE, OPTION_TIME, OPTION_WORD, OPTION_PATH };

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order of the table below */
struct option {
	const char *key;
	size_t offset;
	enum option_kind kind;
	const char *takes; /* for OPTION_WORD also the choices, separated by ", " */
	size_t low, high;
	bool power_of_two;
	const char *preset; /* parsed like a user's value; NULL leaves the field 0 */
	const char *otherwise; /* what a missing preset means */
	const char *help;
};

#define FIELD(key, name) key, offsetof(struct options, name)
#define FLAG OPTION_FLAG, "0 or 1"
#define COUNT(from, to) OPTION_COUNT, "a number from " #from " to " #to, from, to
#define SIZE(from, to, words) OPTION_SIZE, words, from, to

static const struct option table[] = {
	{ FIELD("collector", collector), OPTION_WORD, "sticky, serial, parallel, cms, g1, z",
	  .preset = "sticky", .help = "The collector. All but sticky move objects." },
	{ FIELD("heap-min", heap_min), SIZE(MIB, 16 * TIB, "a size from 1m to 16t"),
	  .otherwise = "16m", .help = "The heap is never made to work in less." },
	{ FIELD("heap-max", heap_max), SIZE(MIB, 16 * TIB, "a size from 1m to 16t"),
	  .otherwise = "half of the cgroup's limit, or a quarter of RAM; if narrow, 12g at most",
	  .help = "Allocation fails when the live data outgrows it." },
	{ FIELD("heap-slack", heap_slack), COUNT(10, 1000),
	  .otherwise = "100 for sticky, 30 for g1 and cms, else 150",
	  .help = "The room beside the live data, in percent of it. Under a moving collector, costly collections may double it." },
	{ FIELD("moving", moving), FLAG, .preset = "1",
	  .help = "0: sticky, with the threads that the named collector would have." },
	{ FIELD("narrow", narrow), FLAG, .otherwise = "1 if a file was built with -DPGC_NARROW",
	  .help = "1: the heap takes narrow references, as a plug-in that is loaded later may need." },
	{ FIELD("workers", workers), COUNT(1, 256),
	  .otherwise = "the usable CPUs up to 8, and 5/8 of the rest",
	  .help = "Threads that share the work of a pause. The serial collector has one." },
	{ FIELD("concurrent-workers", concurrent_workers), COUNT(1, 256),
	  .otherwise = "a quarter of the workers",
	  .help = "How many of the workers mark beside the program." },
	{ FIELD("concurrent-young", concurrent_young), OPTION_WORD, "auto, always, never",
	  .preset = "auto",
	  .help = "Whether a young collection goes on beside the program. auto: if that pays." },
	{ FIELD("pause-target", pause_target), OPTION_TIME,
	  "a time from 100us to 60s, with its unit", 100 * NS_PER_US, 60 * NS_PER_SECOND,
	  .otherwise = "10ms for sticky, 1ms for z, else 20ms",
	  .help = "The length that sticky, g1 and z keep their pauses under, and cms its remark." },
	{ FIELD("relocation", relocation), OPTION_WORD, "auto, concurrent, pauses",
	  .preset = "auto",
	  .help = "Where z moves old objects. concurrent: even if system calls may get EFAULT." },
	{ FIELD("relocation-limit", relocation_limit), COUNT(0, 100), .preset = "25",
	  .help = "z empties the regions that are at most this percent full, and sweeps the rest." },
	{ FIELD("marking-trigger", marking_trigger), COUNT(1, 100),
	  .otherwise = "by occupancy and allocation rate",
	  .help = "A cycle starts when the old generation holds this percentage of heap-max." },
	{ FIELD("cms-compact", cms_compact), FLAG, .preset = "1",
	  .help = "0: a full collection of cms only sweeps, unless allocation would fail." },
	{ FIELD("cms-fulls-before-compaction", cms_fulls_before_compaction), COUNT(0, 1000000),
	  .preset = "0",
	  .help = "How many full collections of cms only sweep before one compacts." },
	{ FIELD("young-size", young_size), SIZE(256 * KIB, 16 * TIB, "a size from 256k to 16t"),
	  .otherwise = "by young-ratio",
	  .help = "Eden, with both survivor spaces if the collector moves objects." },
	{ FIELD("young-ratio", young_ratio), COUNT(1, 100), .preset = "2",
	  .help = "The old generation's size, in young generations." },
	{ FIELD("survivor-ratio", survivor_ratio), COUNT(1, 100), .otherwise = "8, then adaptive",
	  .help = "Eden's size, in survivor spaces. Not for sticky." },
	{ FIELD("tenuring-threshold", tenuring_threshold), COUNT(0, 15), .preset = "15",
	  .help = "The most young collections that an object stays young for. Not for sticky." },
	{ FIELD("adaptive", adaptive), FLAG, .preset = "1",
	  .help = "Sizes follow what collections measure. The serial collector ignores it." },
	{ FIELD("large-object", large_object), SIZE(KIB, 16 * MIB, "a size from 1k to 16m"),
	  .otherwise = "256k for z, else half a region, which is also its limit",
	  .help = "Larger objects start in the old generation. Not for sticky." },
	{ FIELD("region-size", region_size),
	  SIZE(64 * KIB, 16 * MIB, "a power of two from 64k to 16m"), .power_of_two = true,
	  .otherwise = "2m, less if heap-max is under 96m; for z, 8m from 1g on",
	  .help = "The unit in which the heap is divided among its spaces." },
	{ FIELD("metaspace-max", metaspace_max), SIZE(4 * KIB, 16 * TIB, "a size from 4k to 16t"),
	  .otherwise = "no limit", .help = "Types and the metadata of loaders, together." },
	{ FIELD("soft-ms-per-mib", soft_ms_per_mib), COUNT(0, 1000000), .preset = "1000",
	  .help = "How long a soft reference may go unread, for each MiB that the heap has left." },
	{ FIELD("finalizer-thread", finalizer_thread), FLAG, .preset = "1",
	  .help = "0: finalizers and unload callbacks run only in pgc_run_finalizers." },
	{ FIELD("stop-signal", stop_signal), COUNT(1, 64),
	  .otherwise = "30 (SIGPWR), or 61 if the program handles that",
	  .help = "The signal that stops threads." },

	{ FIELD("barrier", barrier), OPTION_WORD,
	  "auto, kmod, uffd, softdirty, none, kmod-wp, mprotect, software, plugin:PATH",
	  .preset = "auto", .help = "How writes to old objects are noticed." },
	{ FIELD("hot-pages", hot_pages), FLAG, .preset = "1",
	  .help = "0: the plain barrier, which watches every old page again after each collection." },
	{ FIELD("root-cards", root_cards), FLAG, .preset = "1",
	  .help = "0: roots outside the heap are never write-protected, but read in every pause." },
	{ FIELD("audit", audit), FLAG, .preset = "0",
	  .help = "Check each harvest of cards against checksums of the memory." },

	{ FIELD("log", log), OPTION_PATH, "off, stderr, stdout or a path", .otherwise = "off",
	  .help = "Where each pause is logged. In a path, %p stands for the process id." },
	{ FIELD("log-detail", log_detail), OPTION_WORD, "basic, phases, all", .preset = "basic",
	  .help = "A line a pause; also its phases, spaces and CPU time; also ages and workers." },
	{ FIELD("log-names", log_names), OPTION_WORD, "pagegc, hotspot", .preset = "pagegc",
	  .help = "hotspot: each pause and cause gets a name that GCViewer and GCToolKit know." },
	{ FIELD("log-file-size", log_file_size), SIZE(4 * KIB, TIB, "a size from 4k to 1t"),
	  .preset = "20m", .help = "A log file is rotated before it outgrows this." },
	{ FIELD("log-files", log_files), COUNT(0, 1000), .preset = "5",
	  .help = "How many rotated log files are kept. 0: the file is never rotated." },

	{ FIELD("sample", sample), SIZE(0, MAX_SAMPLE_INTERVAL, "a size from 0 to 1g"),
	  .preset = "0",
	  .help = "Record an allocation's stack once in about so many bytes, for pagegc profile. 512k suits production." },
	{ FIELD("dump-on-oom", dump_on_oom), OPTION_PATH,
	  "off, or the path of a file or a directory", .otherwise = "off",
	  .help = "Where a heap dump goes when allocation first fails. %p stands for the process id." },
	{ FIELD("verify", verify), FLAG, .preset = "0",
	  .help = "Check the whole heap before and after each collection." },
	{ FIELD("stress", stress), COUNT(0, 1000000000), .preset = "0",
	  .help = "Collect at every Nth allocation of a thread, and poison what is freed." },
};

/* What the text after a number multiplies it by; 0 if it is no unit of this kind. */
static size_t parse_unit(const char *text, enum option_kind kind)
{
	static const char prefixes[] = "kmgt";
	const char *prefix = *text ? strchr(prefixes, tolower((unsigned char)*text)) : NULL;

	if (kind == OPTION_COUNT)
		return !*text;
	if (kind == OPTION_TIME)
		return !strcasecmp(text, "us") ? NS_PER_US :
		       !strcasecmp(text, "ms") ? NS_PER_MS :
		       !strcasecmp(text, "s")  ? NS_PER_SECOND :
						 0;
	if (prefix)
		text += strcasecmp(text + 1, "ib") ? 1 : 2;
	if (*text && strcasecmp(text, "b") != 0)
		return 0;
	return prefix ? (size_t)1 << 10 * (prefix - prefixes + 1) : 1;
}

/* Reads "512m", "1.5 G", "64KiB", "10 ms" and the like. By hand: strtod follows the locale. */
static bool parse_number(const char *text, enum option_kind kind, size_t *value)
{
	unsigned __int128 number = 0, divisor = 1;
	bool fraction = false;
	int digits = 0;

	for (; isdigit((unsigned char)*text) || (*text == '.' && kind != OPTION_COUNT && !fraction);
	     text++) {
		if (*text == '.') {
			fraction = true;
			continue;
		}
		if (++digits > 19)
			return false;
		number = number * 10 + (*text - '0');
		divisor *= fraction ? 10 : 1;
	}

	size_t unit = parse_unit(text + strspn(text, " \t"), kind);

	number = number * unit / divisor;
	*value = (size_t)number;
	return digits && unit && number <= SIZE_MAX;
}

/* A choice such as "plugin:PATH" takes any path, and needs a `word` of PATH_MAX bytes. */
static bool parse_word(const char *text, const char *choices, char *word)
{
	while (*choices) {
		size_t length = strcspn(choices, ","), prefix = strcspn(choices, ":,") + 1;

		if (prefix < length && !strncasecmp(text, choices, prefix))
			return text[prefix] && snprintf(word, PATH_MAX, "%.*s%s", (int)prefix,
							choices, text + prefix) < PATH_MAX;
		if (strlen(text) == length && !strncasecmp(text, choices, length)) {
			snprintf(word, OPTION_WORD_SIZE, "%.*s", (int)length, choices);
			return true;
		}
		choices += length + strspn(choices + length, ", ");
	}
	return false;
}

static bool parse_value(const struct option *option, const char *text, struct options *into)
{
	void *field = (char *)into + option->offset;
	size_t *number = field;
	char word[OPTION_WORD_SIZE];

	switch (option->kind) {
	case OPTION_FLAG:
		*number = parse_word(text, "1, on, yes, true", word);
		return *number || parse_word(text, "0, off, no, false", word);
	case OPTION_WORD:
		return parse_word(text, option->takes, field);
	case OPTION_PATH:
		return *text && snprintf(field, PATH_MAX, "%s", text) < PATH_MAX;
	default:
		return parse_number(text, option->kind, number) && *number >= option->low &&
		       *number <= option->high &&
		       (!option->power_of_two || is_power_of_two(*number));
	}
}

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static int parse_setting(char *setting, struct options *into)
{
	char *key = trim(strsep(&setting, "="));
	const char *value = setting ? trim(setting) : "";

	if (!*key && !setting)
		return 0;
	for (char *underscore = key; (underscore = strchr(underscore, '_'));)
		*underscore = '-';
	for (const struct option *option = table; option < table + ARRAY_SIZE(table); option++) {
		if (strcasecmp(key, option->key) != 0)
			continue;
		if (parse_value(option, value, into))
			return 0;
		return fail(EINVAL, "option %s takes %s%s, not \"%.80s\"", option->key,
			    option->kind == OPTION_WORD ? "one of " : "", option->takes, value);
	}
	return fail(EINVAL, "unknown option \"%.80s\"; \"pagegc options\" lists them", key);
}

void options_reset(struct options *into)
{
	memset(into, 0, sizeof(*into));
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (table[i].preset && !parse_value(&table[i], table[i].preset, into))
			fatal("option %s has a bad default", table[i].key);
}

int options_parse(struct options *into, const char *text)
{
	char *copy = strdup(text ? text : ""), *rest = copy;
	int result = 0;

	if (!copy)
		return fail(ENOMEM, "no memory to read the options");
	while (rest && !result)
		result = parse_setting(strsep(&rest, ","), into);
	free(copy);
	return result;
}

void options_describe(FILE *to, bool markdown)
{
	if (markdown)
		fputs("| Key | Takes | Default | Meaning |\n|---|---|---|---|\n", to);
	for (const struct option *option = table; option < table + ARRAY_SIZE(table); option++) {
		const char *preset = option->preset ? option->preset : option->otherwise;

		fprintf(to,
			markdown ? "| `%s` | %s | %s | %s |\n" : "%s: %s (default: %s)\n    %s\n",
			option->key, option->takes, preset, option->help);
	}
}
