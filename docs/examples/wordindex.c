// SPDX-License-Identifier: MIT
/*
 * Indexes the words of some files, and prints the commonest. Usage: wordindex [FILE | DIRECTORY]...
 *
 * This is ordinary C, except that nothing is freed. The collector learns where each struct keeps
 * its pointers, finds the roots by itself, and sees every store through the MMU.
 */
#include <pagegc.h>

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN = 10 };

/* How often a word occurs in one file. */
struct posting {
	struct posting *next;
	const char *file;
	size_t count;
};

struct word {
	struct word *next; /* in its bucket */
	struct posting *postings; /* the latest file first */
	const char *text;
	size_t count;
};

static const pgc_type *posting_type, *word_type;
static struct word **buckets; /* a root, like any static variable */
static size_t bucket_count, distinct_words, total_words, total_files;

static void *must(void *object)
{
	if (!object)
		errx(1, "%s", pgc_error());
	return object;
}

static void start_heap(void)
{
	if (pgc_init(NULL) != 0)
		errx(1, "%s", pgc_error());
	posting_type = PGC_TYPE(struct posting, next, file);
	word_type = PGC_TYPE(struct word, next, postings, text);
	if (!posting_type || !word_type)
		errx(1, "%s", pgc_error());
}

/* New objects are zeroed, which ends the string. */
static char *new_string(const char *text, size_t length)
{
	return memcpy(must(pgc_new_bytes(length + 1)), text, length);
}

static struct word **bucket_of(const char *text)
{
	size_t hash = 0;

	while (*text)
		hash = hash * 131 + (unsigned char)*text++;
	return &buckets[hash % bucket_count];
}

static void insert(struct word *word)
{
	struct word **bucket = bucket_of(word->text);

	word->next = *bucket;
	*bucket = word;
}

static void grow_table(void)
{
	struct word **old = buckets, *next;
	size_t old_count = bucket_count;

	bucket_count = 2 * old_count + 1;
	buckets = must(pgc_new_pointers(bucket_count));
	for (size_t i = 0; i < old_count; i++)
		for (struct word *word = old[i]; word; word = next) {
			next = word->next;
			insert(word);
		}
}

/* Most words are known already, so most of the strings given here die young. */
static struct word *intern(const char *text)
{
	struct word *word;

	for (word = *bucket_of(text); word; word = word->next)
		if (strcmp(word->text, text) == 0)
			return word;
	if (++distinct_words > bucket_count)
		grow_table();
	word = must(pgc_new(word_type));
	word->text = text;
	insert(word);
	return word;
}

static void count(struct word *word, const char *file)
{
	if (!word->postings || word->postings->file != file) {
		struct posting *posting = must(pgc_new(posting_type));

		posting->file = file;
		posting->next = word->postings;
		word->postings = posting; /* an old object may now point to a young one */
	}
	word->postings->count++;
	word->count++;
	total_words++;
}

/* A word is a run of ASCII letters, digits and underscores that does not start with a digit. */
static void index_line(const char *line, size_t length, const char *file)
{
	for (size_t start = 0, end; start < length; start = end + 1) {
		for (end = start; isalnum((unsigned char)line[end]) || line[end] == '_'; end++)
			;
		if (end > start && !isdigit((unsigned char)line[start]))
			count(intern(new_string(line + start, end - start)), file);
	}
}

static void index_file(const char *path, const char *name)
{
	FILE *stream = fopen(path, "r");
	char *line = NULL; /* getline's, from malloc: both heaps can serve one program */
	size_t size = 0;
	ssize_t length;

	if (!stream)
		err(1, "%s", name);
	while ((length = getline(&line, &size, stream)) >= 0)
		index_line(line, length, name);
	if (!feof(stream))
		err(1, "%s", name);
	free(line);
	fclose(stream);
	total_files++;
}

/* A file's name must not drive the terminal. */
static const char *printable(const char *path)
{
	char *name = new_string(path, strlen(path));

	for (char *c = name; *c; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
	return name;
}

/* Reads whatever is named, and the regular files inside directories. */
static void index_paths(char **paths)
{
	FTS *walk = fts_open(paths, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	FTSENT *entry;

	if (!walk)
		err(1, "cannot read the files");
	while ((errno = 0, entry = fts_read(walk))) {
		const char *name = printable(entry->fts_path);
		int kind = entry->fts_info;

		if (kind == FTS_NS || kind == FTS_DNR || kind == FTS_ERR)
			errx(1, "%s: %s", name, strerror(entry->fts_errno));
		if (kind == FTS_F || (entry->fts_level == 0 && kind != FTS_D && kind != FTS_DP))
			index_file(entry->fts_path, name);
	}
	if (errno)
		err(1, "cannot read the files");
	fts_close(walk);
}

static int outranks(const struct word *a, const struct word *b)
{
	return !b || a->count > b->count || (a->count == b->count && strcmp(a->text, b->text) < 0);
}

static void print_word(const struct word *word)
{
	const struct posting *most = word->postings;
	size_t files = 1;

	for (const struct posting *posting = most->next; posting; posting = posting->next, files++)
		if (posting->count > most->count)
			most = posting;
	printf("%10zu %7zu  %-16s %s\n", word->count, files, word->text, most->file);
}

static void print_commonest(void)
{
	const struct word *top[SHOWN + 1] = { NULL };

	for (size_t i = 0; i < bucket_count; i++)
		for (const struct word *word = buckets[i]; word; word = word->next) {
			int rank = SHOWN;

			for (; rank > 0 && outranks(word, top[rank - 1]); rank--)
				top[rank] = top[rank - 1];
			top[rank] = word;
		}
	printf("Files: %zu, words: %zu, distinct: %zu\n\n", total_files, total_words,
	       distinct_words);
	printf("%10s %7s  %-16s %s\n", "Count", "Files", "Word", "Most often in");
	for (int rank = 0; rank < SHOWN && top[rank]; rank++)
		print_word(top[rank]);
}

static void print_pauses(void)
{
	struct pgc_stats stats;

	pgc_get_stats(&stats);
	printf("\nCollector: %s, barrier: %s\n", stats.collector, stats.barrier);
	printf("Collections: %" PRIu64 " young, %" PRIu64 " full\n", stats.young_collections,
	       stats.full_collections);
	printf("Pauses: %" PRIu64 ", %.1f ms in all, the longest %.1f ms, in a run of %.0f ms\n",
	       stats.pauses, stats.pause_total_ns / 1e6, stats.pause_max_ns / 1e6,
	       stats.uptime_ns / 1e6);
}

int main(int argc, char **argv)
{
	char *system_headers[] = { "/usr/include", NULL };

	start_heap();
	grow_table();
	index_paths(argc > 1 ? argv + 1 : system_headers);
	print_commonest();
	print_pauses();
	if (fflush(stdout) != 0)
		err(1, "cannot print the answer");
	return 0;
}
