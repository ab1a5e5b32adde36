// SPDX-License-Identifier: MIT
/* pagegc histo: what fills a running process's heap, and what has grown. */
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/reply.h"
#include "os/os.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

static const char usage[] =
	"usage: pagegc histo [-n ROWS] PID [INTERVAL]\n"
	"       pagegc histo [-n ROWS] --since FILE PID\n"
	"\n"
	"Counts the live objects of a running process by type, most bytes first. Those without\n"
	"a type go by kind and size, as in (bytes:112). The program is paused only for a fork.\n"
	"\n"
	"  INTERVAL         count twice, this far apart, and show what has grown: 10s, 5m, 1h\n"
	"  --since FILE     show what has grown since FILE, the saved output of an earlier count\n"
	"  -n, --rows ROWS  print no more rows than this";

/* A type in two samples. */
struct change {
	const char *name;
	int64_t objects, bytes; /* in the later one */
	int64_t more_objects, more_bytes;
};

/* Editors add and remove blanks at the ends of a name, so they are no part of it. */
static void trim_names(struct named_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++) {
		char *name = rows->items[i].name;
		const char *start = name + strspn(name, BLANKS);
		size_t length = strlen(start);

		while (length && strchr(BLANKS, start[length - 1]))
			length--;
		memmove(name, start, length);
		name[length] = '\0';
	}
}

static struct named_rows take_sample(const struct process *process)
{
	struct reply reply = ask_for_reply(process, &(struct query){ .kind = QUERY_HISTOGRAM });
	struct named_rows rows = reply_take_rows(&reply);

	free(reply.bytes);
	trim_names(&rows);
	return rows;
}

/* Takes a row as print_changes writes it. A figure may have 18 digits. */
static bool parse_row(const char *line, bool has_growth, struct named_row *row)
{
	int start = 0, end = 0;

	if (has_growth)
		(void)sscanf(line, " %*[-+0-9] %*[-+0-9]%n", &start);
	line += start;
	if (sscanf(line, "%18" SCNd64 "%*[ \t]%18" SCNd64 "%n", &row->objects, &row->bytes, &end) !=
		    2 ||
	    row->objects < 0 || row->bytes < 0 || !strchr(BLANKS, line[end]))
		return false;
	row->name = strdup(line + end);
	return true;
}

static bool is_header(const char *line)
{
	const char *titles = strstr(line, "Objects");
	int end = 0;

	if (titles)
		(void)sscanf(titles,
			     strchr(line, '+') ? "Objects +Bytes Objects Bytes Type%n" :
						 "Objects Bytes Type%n",
			     &end);
	return end;
}

/* Notes may stand above and below the table. Its total shows whether it is whole. */
static struct named_rows read_sample(const char *path)
{
	FILE *file = strcmp(path, "-") != 0 ? fopen(path, "r") : stdin;
	enum { ABOVE, INSIDE, BELOW } place = ABOVE;
	struct named_row row, total = { 0 };
	struct named_rows rows = { 0 };
	uint64_t objects = 0, bytes = 0;
	bool has_growth = false;
	char *line = NULL;
	size_t size = 0;

	for (size_t number = 1; file && getline(&line, &size, file) > 0; number++) {
		if (place != INSIDE && is_header(line)) {
			if (place == BELOW)
				errx(EXIT_FAILURE, "%s:%zu: a second count begins; keep only one",
				     path, number);
			place = INSIDE;
			has_growth = strchr(line, '+');
		} else if (place != INSIDE || !line[strspn(line, BLANKS)]) {
			continue;
		} else if (parse_row(line, has_growth, &row)) {
			named_rows_add(&rows, row);
			objects += row.objects;
			bytes += row.bytes;
		} else if (sscanf(line, " Total: %18" SCNd64 " objects, %18" SCNd64, &total.objects,
				  &total.bytes) == 2) {
			place = BELOW;
		} else {
			errx(EXIT_FAILURE, "%s:%zu: this is not a row as pagegc histo prints it",
			     path, number);
		}
	}
	if (!file || ferror(file))
		err(EXIT_FAILURE, "cannot read %s", path);
	if (place != BELOW)
		errx(EXIT_FAILURE, "%s is not the output of pagegc histo, or not all of it", path);
	if (objects != (uint64_t)total.objects || bytes != (uint64_t)total.bytes)
		errx(EXIT_FAILURE,
		     "%s lacks some rows, or its figures were changed: save it whole, without -n",
		     path);
	free(line);
	fclose(file);
	trim_names(&rows);
	return rows;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct change *)a)->name, ((const struct change *)b)->name);
}

static int compare_figures(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

static int by_growth(const void *a, const void *b)
{
	const struct change *first = a, *second = b;

	return compare_figures(second->more_bytes, first->more_bytes) ?:
		       compare_figures(second->bytes, first->bytes)   ?:
									by_name(a, b);
}

static void add_change(struct change *to, const struct change *change)
{
	to->objects += change->objects;
	to->bytes += change->bytes;
	to->more_objects += change->more_objects;
	to->more_bytes += change->more_bytes;
}

/* One for each name, most growth first. Types of different loaders may share a name. */
static struct change *compare_samples(const struct named_rows *before,
				      const struct named_rows *after, size_t *count)
{
	size_t total = before->count + after->count;
	struct change *changes = calloc(total + 1, sizeof(*changes)), *next = changes;

	if (!changes)
		err(EXIT_FAILURE, "cannot keep the rows");
	for (const struct named_row *row = before->items; next < changes + before->count; row++)
		*next++ = (struct change){ row->name, 0, 0, -row->objects, -row->bytes };
	for (const struct named_row *row = after->items; next < changes + total; row++)
		*next++ = (struct change){ row->name, row->objects, row->bytes, row->objects,
					   row->bytes };
	qsort(changes, total, sizeof(*changes), by_name);
	*count = 0;
	for (size_t i = 0; i < total; i++)
		if (*count && !by_name(&changes[*count - 1], &changes[i]))
			add_change(&changes[*count - 1], &changes[i]);
		else
			changes[(*count)++] = changes[i];
	qsort(changes, *count, sizeof(*changes), by_growth);
	return changes;
}

static void print_changes(const struct change *changes, size_t count, size_t max_rows,
			  bool has_growth)
{
	struct change total = { 0 };
	size_t types = 0;

	if (has_growth)
		printf("%12s %14s ", "+Objects", "+Bytes");
	printf("%12s %14s  Type\n", "Objects", "Bytes");
	for (size_t i = 0; i < count; i++) {
		const struct change *row = &changes[i];

		add_change(&total, row);
		types += row->objects != 0;
		if (i >= max_rows)
			continue;
		if (has_growth)
			printf("%+12" PRId64 " %+14" PRId64 " ", row->more_objects,
			       row->more_bytes);
		printf("%12" PRId64 " %14" PRId64 "  %s\n", row->objects, row->bytes, row->name);
	}
	printf("Total: %" PRId64 " objects, %" PRId64 " bytes, %zu types\n", total.objects,
	       total.bytes, types);
	if (has_growth)
		printf("Growth: %+" PRId64 " objects, %+" PRId64 " bytes\n", total.more_objects,
		       total.more_bytes);
}

static void show(const struct process *process, const char *since, uint64_t interval_ns,
		 size_t max_rows)
{
	struct named_rows before = { 0 };
	uint64_t due_ns = os_now_ns() + interval_ns;
	size_t count;

	if (since || interval_ns)
		before = since ? read_sample(since) : take_sample(process);
	while (os_now_ns() < due_ns)
		os_sleep(left_of(due_ns, os_now_ns()));

	struct named_rows after = take_sample(process);
	struct change *changes = compare_samples(&before, &after, &count);

	print_changes(changes, count, max_rows, since || interval_ns);
	free(changes);
	named_rows_free(&before);
	named_rows_free(&after);
}

int histo_command(int argc, char **argv)
{
	static const struct option options[] = { { "rows", required_argument, NULL, 'n' },
						 { "since", required_argument, NULL, 's' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	const char *since = NULL;
	size_t max_rows = SIZE_MAX;

	for (int option; (option = next_option(argc, argv, "n:h", options, usage)) != -1;)
		if (option == 'n')
			max_rows = parse_count("ROWS", optarg);
		else
			since = optarg;
	if (optind == argc || argc - optind > (since ? 1 : 2))
		errx(EXIT_USAGE, "%s\n%s",
		     optind == argc ? "a PID is needed" : "too many arguments", usage);

	uint64_t interval_ns =
		optind + 1 < argc ? parse_duration("INTERVAL", argv[optind + 1], NS_PER_SECOND) : 0;
	struct process process = process_open(argv[optind]);

	show(&process, since, interval_ns, max_rows);
	return EXIT_SUCCESS;
}
