// SPDX-License-Identifier: MIT
/* The example that `make run` runs, against a count by grep, sort and awk. */
#include "support/command.h"

#include <stdlib.h>
#include <string.h>

#define WORDINDEX "'" BUILD_DIR "/examples/wordindex'"
#define HEADERS (in_guest() ? "/usr/include/std*.h" : "/usr/include/std*.h /usr/include/linux")

/* Prints the totals, and the ten commonest words as "count files word". */
static const char independent_count[] =
	"export LC_ALL=C; files=$(find %s -type f); "
	"grep -aoHE '\\w+' $files | awk -F: -v files=$(echo $files | wc -w) '"
	"$2 !~ /^[0-9]/ { total++; distinct += !count[$2]++; spread[$2] += !seen[$0]++ } END { "
	"print \"Files: \" files \", words: \" total \", distinct: \" distinct; "
	"for (word in count) print count[word], spread[word], word >\"counts\" }'; "
	"sort -k1,1nr -k3,3 counts | head";

static void the_answer_is_right_on_each_collector(void **state)
{
	char expected[1024];

	(void)state;
	snprintf(expected, sizeof(expected), "%s", command_output(0, independent_count, HEADERS));
	assert_int_equal(count_of("\n", expected), 11);
	for (const char *const *collector = each_collector; *collector; collector++) {
		command_output(0, "PAGEGC_OPTIONS=%s,young-size=256k " WORDINDEX " %s >answer",
			       *collector, HEADERS);
		assert_string_equal(
			command_output(0, "awk 'NR == 1; /^ +[0-9]/ { print $1, $2, $3 }' answer"),
			expected);

		const char *answer = file_text("answer");

		assert_holds(answer, in_guest() ? ", barrier: kmod\n" : ", barrier: ");
		assert_holds(answer, "\nPauses: ");
		assert_null(strstr(answer, "Collections: 0 young"));
	}
}

static void any_bytes_and_names_will_do(void **state)
{
	(void)state;
	write_text("empty", "");
	write_text("odd\033name", "b a\r\n9lives a\xff_c");
	assert_holds(command_output(0, WORDINDEX " empty"), "Files: 1, words: 0, distinct: 0\n");

	const char *text = command_output(0, "printf 'b\\0b b' | " WORDINDEX " . /dev/stdin");

	assert_holds(text, "Files: 3, words: 7, distinct: 3\n");
	assert_holds(text, " 4       2  b                /dev/stdin\n");
	assert_holds(text, " 2       1  a                ./odd?name\n");
}

static void errors_name_their_cause(void **state)
{
	(void)state;
	assert_string_equal(command_output(1, WORDINDEX " missing"),
			    "wordindex: missing: No such file or directory\n");
	assert_holds(command_output(1, "PAGEGC_OPTIONS=colour=1 " WORDINDEX), "colour");
	assert_holds(
		command_output(1, "seq -f w%%.0f 50000 >many; PAGEGC_OPTIONS=heap-max=1m " WORDINDEX
				  " many"),
		"heap-max=1m");
	assert_holds(command_output(1, WORDINDEX " /dev/null >/dev/full"), "No space left");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(the_answer_is_right_on_each_collector),
		scratch_test(any_bytes_and_names_will_do),
		scratch_test(errors_name_their_cause),
	};

	return run_suite(tests);
}
