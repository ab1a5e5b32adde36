// SPDX-License-Identifier: MIT
/*
 * cJSON parses a document again and again, with GC_malloc as its allocator, and the last few
 * results are kept. So nearly every object survives a young collection, and dies soon after. The
 * argument is the size, in percent.
 */
#include <cjson/cJSON.h>
#include <gc/gc.h>
#include <stdio.h>
#include <stdlib.h>

enum { RECORDS_PER_PERCENT = 100, PARSES = 300, KEPT = 16 };

static void free_nothing(void *object)
{
	(void)object;
}

static char *make_document(int records)
{
	cJSON *list = cJSON_CreateArray();

	for (int i = 0; i < records; i++) {
		cJSON *record = cJSON_CreateObject();
		char name[32];

		snprintf(name, sizeof(name), "user-%d", i);
		cJSON_AddNumberToObject(record, "id", i);
		cJSON_AddStringToObject(record, "name", name);
		cJSON_AddBoolToObject(record, "active", i % 3);
		cJSON_AddItemToObject(record, "scores",
				      cJSON_CreateIntArray((int[]){ i % 7, i % 11 }, 2));
		cJSON_AddItemToArray(list, record);
	}
	return cJSON_PrintUnformatted(list);
}

static unsigned long add_up(const cJSON *item, unsigned long sum)
{
	for (; item; item = item->next) {
		for (const char *text = item->valuestring; text && *text; text++)
			sum = sum * 31 + *text;
		sum = add_up(item->child, sum * 31 + item->valueint);
	}
	return sum;
}

int main(int argc, char **argv)
{
	cJSON *kept[KEPT] = { NULL };
	unsigned long sum = 0;

	if (argc != 2) {
		fprintf(stderr, "usage: %s PERCENT\n", argv[0]);
		return 2;
	}
	GC_INIT();
	cJSON_InitHooks(&(cJSON_Hooks){ GC_malloc, free_nothing });

	const char *document = make_document(RECORDS_PER_PERCENT * (int)strtol(argv[1], NULL, 10));

	for (int i = 0; i < PARSES; i++) {
		sum = add_up(kept[i % KEPT], sum);
		kept[i % KEPT] = cJSON_Parse(document);
		if (!kept[i % KEPT])
			return 1;
	}
	printf("checksum %lu\n", sum);
	return 0;
}
