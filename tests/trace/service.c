// SPDX-License-Identifier: MIT
/*
 * service CAUSE...: a real program whose requests are each slow for the cause that names them. At
 * the end it prints what the library has counted.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <pagegc.h>
#include <pagegc/request.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 200, WORDS_PER_PAGE = PAGE / sizeof(void *) };
enum { LISTS = 1000, NODES = 200, MARKS = 200000 };

static void **table, **lists;

static void write_heap(void)
{
	for (size_t page = 0; page < PAGES; page++)
		((void *volatile *)table)[page * WORDS_PER_PAGE] = NULL;
}

static void read_into_heap(void)
{
	int zeros = open("/dev/zero", O_RDONLY);

	for (size_t page = 0; page < PAGES; page++)
		if (read(zeros, table + page * WORDS_PER_PAGE, sizeof(void *)) < 0)
			abort();
	close(zeros);
}

/* A read maps the page of zeros, and so the write finds its page protected. */
static void write_elsewhere(void)
{
	volatile char *memory = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t page = 0; page < PAGES; page++)
		memory[page * PAGE] += 1;
}

/* All of it lives for a while, until the collector has been outrun. */
static void outrun(void)
{
	struct pgc_stats stats;

	for (size_t i = 0; pgc_get_stats(&stats) == 0 && stats.stalls < 3; i++) {
		lists[i % LISTS] = NULL;
		for (size_t j = 0; j < NODES; j++) {
			void **node = pgc_new_pointers(8);

			node[0] = lists[i % LISTS];
			lists[i % LISTS] = node;
		}
	}
}

static void time_marks(void)
{
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (size_t i = 0; i < MARKS; i++) {
		pgc_request_begin("empty");
		pgc_request_end();
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("ns=%.2f\n",
	       ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / MARKS);
}

static void serve(const char *cause)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} causes[] = {
		{ "collect", pgc_collect }, { "write", write_heap },
		{ "read", read_into_heap }, { "elsewhere", write_elsewhere },
		{ "outrun", outrun },	    { "marks", time_marks },
	};

	for (size_t i = 0; i < sizeof(causes) / sizeof(*causes); i++) {
		if (strcmp(causes[i].name, cause) != 0)
			continue;
		pgc_request_begin(cause);
		causes[i].run();
		pgc_request_end();
	}
}

int main(int count, char **words)
{
	struct pgc_stats stats;

	if (pgc_init("heap-max=48m")) {
		fprintf(stderr, "%s\n", pgc_error());
		return 1;
	}
	table = pgc_new_pointers(PAGES * WORDS_PER_PAGE);
	lists = pgc_new_pointers(LISTS);
	write_heap();
	for (int i = 1; i < count; i++)
		serve(words[i]);
	pgc_get_stats(&stats);
	printf("barrier=%s stalls=%" PRIu64 " stall_ns=%" PRIu64 "\n", stats.barrier, stats.stalls,
	       stats.stall_ns);
	return 0;
}
