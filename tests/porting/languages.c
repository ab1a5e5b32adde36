// SPDX-License-Identifier: MIT
/*
 * languages requests|cache|search PERCENT: the program that docs/guide/porting.md ports, with
 * cJSON. It works on the list of languages from the package iso-codes, prints a hash of its
 * results, and reports its peak memory on stderr.
 */
#include <cjson/cJSON.h>

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LANGUAGES "/usr/share/iso-codes/json/iso_639-3.json"

enum { PAGE_LENGTH = 20 };

static char *whole_text;
static char **pages; /* each a document with PAGE_LENGTH languages */
static size_t page_count;
static cJSON **cache;
static uint64_t results;

static void *must(void *pointer)
{
	if (!pointer)
		errx(1, "bad JSON, or no memory");
	return pointer;
}

static void *new_table(size_t count)
{
	return must(calloc(count, sizeof(void *)));
}

static size_t random_below(size_t limit)
{
	static uint64_t state;

	state = state * 6364136223846793005 + 1442695040888963407;
	return (state >> 33) % limit;
}

static void note(const char *text)
{
	for (; *text; text++)
		results = results * 31 + (unsigned char)*text;
}

static void note_document(const cJSON *document)
{
	char *text = must(cJSON_PrintUnformatted(document));

	note(text);
	cJSON_free(text);
}

static char *text_of(const cJSON *language, const char *key)
{
	return must(cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(language, key)));
}

static cJSON *languages_in(const cJSON *document)
{
	return must(cJSON_GetObjectItemCaseSensitive(document, "639-3"));
}

static void read_pages(void)
{
	FILE *file = fopen(LANGUAGES, "r");

	if (!file || getdelim(&whole_text, &(size_t){ 0 }, '\0', file) < 0)
		err(1, LANGUAGES);
	fclose(file);

	cJSON *document = must(cJSON_Parse(whole_text)), *all = languages_in(document);

	page_count = cJSON_GetArraySize(all) / PAGE_LENGTH;
	pages = new_table(page_count);
	for (size_t i = 0; i < page_count; i++) {
		cJSON *page = must(cJSON_CreateArray());

		for (int j = 0; j < PAGE_LENGTH; j++)
			cJSON_AddItemToArray(page, cJSON_DetachItemFromArray(all, 0));
		pages[i] = must(cJSON_PrintUnformatted(page));
		cJSON_Delete(page);
	}
	cJSON_Delete(document);
}

static cJSON *parse_some_page(void)
{
	return must(cJSON_Parse(pages[random_below(page_count)]));
}

/* Nothing outlives its request. */
static void serve_requests(long percent)
{
	for (long i = 0; i < 400 * percent; i++) {
		cJSON *request = parse_some_page(), *reply = must(cJSON_CreateObject());
		cJSON *living = must(cJSON_AddArrayToObject(reply, "living")), *language;

		cJSON_AddItemToObjectCS(reply, "status", must(cJSON_CreateStringReference("ok")));
		cJSON_ArrayForEach(language, request)
			if (!strcmp(text_of(language, "type"), "L"))
				cJSON_AddItemToArray(living, must(cJSON_Duplicate(language, 1)));
		note_document(reply);
		cJSON_Delete(reply);
		cJSON_Delete(request);
	}
}

/* Each document lives until another takes its place, at random. */
static void churn_cache(long percent)
{
	size_t size = 50 * percent;

	cache = new_table(size);
	for (long i = 0; i < 400 * percent; i++) {
		cJSON **entry = &cache[random_below(size)];

		if (*entry)
			note_document(cJSON_GetArrayItem(*entry, (int)random_below(PAGE_LENGTH)));
		cJSON_Delete(*entry);
		*entry = parse_some_page();
	}
}

/* Everything stays alive, and is read again and again. */
static void load_and_search(long percent)
{
	cJSON *store = must(cJSON_CreateArray()), *document, *language;

	for (long i = 0; i < percent; i += 4)
		cJSON_AddItemToArray(store, must(cJSON_Parse(whole_text)));
	for (int letter = 'A'; letter <= 'Z'; letter++)
		cJSON_ArrayForEach(document, store) {
			cJSON *all = languages_in(document);

			cJSON_ArrayForEach(language, all)
				if (*text_of(language, "name") == letter)
					note(text_of(language, "alpha_3"));
		}
}

/* What wait4 reports would count the process that started this one too. */
static void report_peak_memory(void)
{
	FILE *status = must(fopen("/proc/self/status", "r"));

	for (char line[256]; fgets(line, sizeof(line), status);)
		if (!strncmp(line, "VmHWM:", strlen("VmHWM:")))
			fputs(line, stderr);
	fclose(status);
}

int main(int argc, char **argv)
{
	long percent = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

	if (percent < 1)
		errx(2, "usage: languages requests|cache|search PERCENT");
	read_pages();
	if (!strcmp(argv[1], "requests"))
		serve_requests(percent);
	else if (!strcmp(argv[1], "cache"))
		churn_cache(percent);
	else if (!strcmp(argv[1], "search"))
		load_and_search(percent);
	else
		errx(2, "there is no workload named %s", argv[1]);
	printf("%016llx\n", (unsigned long long)results);
	report_peak_memory();
}
