// SPDX-License-Identifier: MIT
/*
 * libFuzzer's entry to the option parser. The oracle is a second parser, made of regular
 * expressions and of the table as the manual prints it. The two must accept the same texts and
 * give the same values, and a refusal must name the first bad key.
 */
#include "base/options.h"

#include <ctype.h>
#include <errno.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define SPACE "[[:space:]]*"
#define DECIMAL "^([0-9]*)\\.?([0-9]*)[ \t]*"

enum { MOST_KEYS = 128, MOST_DIGITS = 19 };

typedef unsigned __int128 wide;

static struct key {
	char name[64], takes[128];
	size_t offset; /* found by seeing what a value changes */
	wide low, high;
} keys[MOST_KEYS];

static size_t key_count;
static regex_t setting_form, size_form, time_form, count_form;

static void copy_match(char *to, const char *text, regmatch_t match)
{
	*stpncpy(to, text + match.rm_so, match.rm_eo - match.rm_so) = '\0';
}

static bool read_number(const char *takes, const char *text, wide *value)
{
	bool is_time = strstr(takes, "a time"), is_count = strstr(takes, "a number");
	regmatch_t part[4];

	if (regexec(is_time ? &time_form : is_count ? &count_form : &size_form, text, 4, part, 0))
		return false;

	int decimals = part[2].rm_eo - part[2].rm_so, digits = part[1].rm_eo + decimals;
	int unit = tolower(text[part[3].rm_so]);

	if (!digits || digits > MOST_DIGITS)
		return false;
	*value = 0;
	for (const char *c = text; c < text + part[2].rm_eo; c++)
		if (*c != '.')
			*value = *value * 10 + (*c - '0');
	if (is_time)
		*value *= unit == 'u' ? 1000 : unit == 'm' ? 1000000 : 1000000000;
	else
		*value <<= unit == 'k' ? 10 :
			   unit == 'm' ? 20 :
			   unit == 'g' ? 30 :
			   unit == 't' ? 40 :
					 0;
	while (decimals--)
		*value /= 10;
	return true;
}

/* Its place among the choices, or -1. */
static int find_word(const char *choices, const char *word)
{
	char list[128], *rest = list;

	snprintf(list, sizeof(list), "%s", choices);
	for (int place = 0; rest; place++)
		if (!strcasecmp(strsep(&rest, ",") + !!place, word))
			return place;
	return -1;
}

static bool apply(const struct key *key, char *value, struct options *into)
{
	char *field = (char *)into + key->offset;
	wide number;

	if (key->high) {
		if (!read_number(key->takes, value, &number) || number < key->low ||
		    number > key->high || (strstr(key->takes, "power") && number & (number - 1)))
			return false;
		*(size_t *)field = number;
		return true;
	}
	if (!strcmp(key->takes, "0 or 1")) {
		*(size_t *)field = find_word("1, on, yes, true", value) >= 0;
		return *(size_t *)field || find_word("0, off, no, false", value) >= 0;
	}

	bool is_path = strstr(key->takes, " path");

	if (strstr(key->takes, "plugin:PATH") && !strncasecmp(value, "plugin:", 7) && value[7]) {
		memcpy(value, "plugin", 6); /* NOLINT(bugprone-not-null-terminated-result) */
		is_path = true;
	}
	if (is_path ? !*value || strlen(value) >= PATH_MAX : find_word(key->takes, value) < 0)
		return false;
	do
		*field++ = is_path ? *value : (char)tolower(*value);
	while (*value++);
	return true;
}

/* Returns NULL, or what the error must hold. */
static const char *model_parse(struct options *into, char *text)
{
	while (text) {
		char *setting = strsep(&text, ","), name[strlen(setting) + 1], value[sizeof(name)];
		const struct key *key = keys;
		regmatch_t part[5];

		if (!setting[strspn(setting, " \t\n\v\f\r")])
			continue;
		if (regexec(&setting_form, setting, 5, part, 0))
			return "unknown option";
		copy_match(name, setting, part[1]);
		copy_match(value, setting, part[3].rm_so < 0 ? (regmatch_t){ 0 } : part[3]);
		for (char *c = name; *c; c++)
			*c = *c == '_' ? '-' : (char)tolower(*c);
		while (key < keys + key_count && strcmp(key->name, name) != 0)
			key++;
		if (key == keys + key_count)
			return "unknown option";
		if (!apply(key, value, into))
			return key->name;
	}
	return NULL;
}

static void learn_key(struct key *key)
{
	char low[32], high[32], setting[256];
	const char *range = strstr(key->takes, "from ");
	struct options probe;

	if (range) {
		ASSERT(sscanf(range, "from %31s to %31[^,]", low, high) == 2);
		ASSERT(read_number(key->takes, low, &key->low));
		ASSERT(read_number(key->takes, high, &key->high));
	} else {
		ASSERT(sscanf(key->takes, "%31[^, ]", low) == 1);
	}
	snprintf(setting, sizeof(setting), "%s=%s", key->name, low);
	memset(&probe, 0xff, sizeof(probe));
	ASSERT(options_parse(&probe, setting) == 0);
	while (((unsigned char *)&probe)[key->offset] == 0xff)
		key->offset++;
	for (const struct key *other = keys; other < key; other++)
		ASSERT(other->offset != key->offset);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
	const int flags = REG_EXTENDED | REG_ICASE;
	char *table, *rest;
	size_t size;
	FILE *manual = open_memstream(&table, &size);

	(void)count;
	(void)arguments;
	ASSERT(!regcomp(&setting_form,
			"^" SPACE "([-_a-z]+)" SPACE "(=" SPACE "(.*[^[:space:]])?" SPACE ")?$",
			flags));
	ASSERT(!regcomp(&size_form, DECIMAL "([kmgt]i?b|[kmgt]|b|)$", flags));
	ASSERT(!regcomp(&time_form, DECIMAL "(us|ms|s)$", flags));
	ASSERT(!regcomp(&count_form, "^([0-9]+)()()$", flags));
	options_describe(manual, true);
	fclose(manual);
	for (rest = table; rest;) {
		struct key *key = &keys[key_count];

		if (sscanf(strsep(&rest, "\n"), "| `%63[^`]` | %127[^|]", key->name, key->takes) !=
		    2)
			continue;
		key->takes[strlen(key->takes) - 1] = '\0';
		learn_key(key);
		ASSERT(++key_count < MOST_KEYS);
	}
	free(table);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct options parsed, expected;

	options_reset(&parsed);
	expected = parsed;

	int result = options_parse(&parsed, text), error = errno;
	const char *complaint = model_parse(&expected, text);

	if (complaint)
		ASSERT(result == -1 && error == EINVAL && strstr(last_failure(), complaint));
	else
		ASSERT(result == 0 && !memcmp(&parsed, &expected, sizeof(parsed)));
	free(text);
	return 0;
}
