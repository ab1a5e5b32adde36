// SPDX-License-Identifier: MIT
/* The Lisp and addresses.c from docs/examples, run as a user would run them. */
#include "support/command.h"

#define LISP "'" BUILD_DIR "/examples/lisp'"
#define ADDRESSES "'" BUILD_DIR "/examples/addresses'"

/* One process runs them all, under a limit that files.lisp exceeds many times. */
static void run_samples(const char *options, const char *names)
{
	command_output(0,
		       "cp -r '" PROGRAMS_DIR "'/. . && printf '%%s.out\\n' %s | xargs cat >wanted",
		       names);
	for (const char *const *collector = each_collector; *collector; collector++) {
		const char *difference = command_output(
			0,
			"(ulimit -n 40; PAGEGC_OPTIONS=%s,%s " LISP
			" $(printf '%%s.lisp ' %s) || echo status $?) 2>&1 | diff wanted - || true",
			*collector, options, names);

		if (*difference)
			fail_msg("with %s,%s:\n%s", *collector, options, difference);
	}
}

#define SAMPLES "closures modules weak threads files errors"

static void samples_agree_on_each_collector(void **state)
{
	(void)state;
	skip_in_guest();
	run_samples("young-size=256k", SAMPLES);
}

/* One process is all that a guest has time for. There it runs on the module's barrier. */
static void a_sample_runs_from_any_directory(void **state)
{
	char expected[512];

	(void)state;
	snprintf(expected, sizeof(expected), "%s", file_text(PROGRAMS_DIR "/threads.out"));
	assert_string_equal(command_output(0,
					   "PAGEGC_OPTIONS=young-size=256k,verify=1 " LISP
					   " '%s/threads.lisp'",
					   PROGRAMS_DIR),
			    expected);
}

static void samples_agree_under_verify(void **state)
{
	(void)state;
	skip_in_guest();
	run_samples("young-size=256k,verify=1", SAMPLES);
}

static void samples_agree_under_stress(void **state)
{
	(void)state;
	skip_in_guest();
	run_samples("heap-max=16m,stress=499", "closures");
	run_samples("heap-max=16m,stress=61", "modules weak threads files errors");
}

static const char *run_source(int status, const char *options, const char *source)
{
	write_text("p", source);
	return command_output(status, "ulimit -n 40; PAGEGC_OPTIONS=%s " LISP " p", options);
}

static void errors_name_their_place_and_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "1\n(print\n1", "p:2: this ( is never closed" },
		{ "\n\n)", "p:3: unexpected )" },
		{ "'", "p:1: unexpected end of file" },
		{ "\"a\\", "p:1: this string is never closed" },
		{ "\"\\q\"", "p:1: only n, \" and \\ may follow a \\" },
		{ "'(a . b)", "p:1: there is no dotted notation: use cons" },
		{ "4611686018427387904", "p:1: this integer is too large" },
		{ "(begin\n(if))", "p:2: expected (if test then [else])" },
		{ "(lambda x x)", "p:1: the parameters must be a list" },
		{ "(lambda (x x) x)", "p:1: x is named twice" },
		{ "(define (1) 1)", "p:1: expected a name, not a value of type integer" },
		{ "(define a 1 2)", "p:1: expected (define name value)" },
		{ "(let loop (a) 1)", "p:1: expected bindings like ((name value) ...)" },
		{ "(let () (define-record a))",
		  "p:1: define-record belongs at the top of a module" },
		{ "(define (f) (+ 1 (f))) (f)", "p:1: recursion too deep: over 100000 calls" },
		{ "(define (f) (+ 1 2 3 4 (f))) (f)",
		  "p:1: recursion too deep: over 400000 operands" },
		{ "(define l (make-lock)) (define (f) (with-lock l f)) (join (spawn f))",
		  "p:1: recursion too deep, through try, load or with-lock" },
		{ "(make-vector -1 0)", "p:1: the length of a vector cannot be negative" },
		{ "(load \".\")", "p:1: cannot read .: Is a directory" },
		{ "(define f (open-output \"/dev/full\")) (write-line f 1) (close f)",
		  "p:1: cannot close /dev/full: No space left on device" },
		{ "(let hoard ((all '())) (hoard (cons (open-input \"p\") all)))",
		  "p:1: cannot open p: Too many open files" },
	};
	char expected[256];

	(void)state;
	skip_in_guest();
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		snprintf(expected, sizeof(expected), "lisp: %s\n", cases[i][1]);
		assert_string_equal(run_source(1, "", cases[i][0]), expected);
	}
	assert_holds(run_source(1, "", "(load \"p\")"), "too deep");
	assert_holds(run_source(1, "colour=1", ""), "colour");
	assert_holds(command_output(1, "printf '(%%.0s' $(seq 50000) >p; " LISP " p"),
		     "p:1: nested too deeply");
	assert_holds(command_output(1, LISP " " LISP), "is not text");
	assert_holds(command_output(1, "echo '(print)' >p; " LISP " p >/dev/full"), "cannot write");
	assert_string_equal(command_output(1, LISP " missing"),
			    "lisp: cannot open missing: No such file or directory\n");
}

static void a_program_outlives_a_full_heap(void **state)
{
	char options[256];

	(void)state;
	skip_in_guest();
	for (const char *const *collector = each_collector; *collector; collector++) {
		snprintf(options, sizeof(options), "%s,heap-max=4m", *collector);
		assert_lines(
			run_source(1, options,
				   "(define (hoard) (cons (make-vector 500 0) (hoard)))\n"
				   "(try hoard print)\n"
				   "(print (vector-ref (make-vector 100000 'recovered) 99999))\n"
				   "(let grow ((all '())) (grow (cons 1 all)))\n"),
			(const char *[]){ "p:1: out of memory: .*heap-max=4m", "recovered",
					  "lisp: p:4: out of memory: .*heap-max=4m", NULL });
	}
}

/* Far more than fits, and the program never asks for a collection. */
static void unloading_makes_room_for_more_modules(void **state)
{
	char options[256];

	(void)state;
	skip_in_guest();
	write_text("m", "(define-record r a b c) (make-r 1 2 3)");
	for (const char *const *collector = each_collector; *collector; collector++) {
		snprintf(options, sizeof(options), "%s,metaspace-max=1m", *collector);
		assert_string_equal(
			run_source(0, options, "(repeat 2000 (lambda (i) (load \"m\")))"), "");
	}
	assert_holds(
		run_source(1, options, "(let hoard ((all 0)) (hoard (cons (load \"m\") all)))"),
		"metaspace-max");
}

static void stress_exposes_misused_addresses(void **state)
{
	(void)state;
	skip_in_guest();
	command_output(0, "export PAGEGC_OPTIONS=collector=g1; " ADDRESSES
			  " sort-wrong && " ADDRESSES " hash-wrong");
	/* They are no mistakes where nothing moves. */
	command_output(0, "export PAGEGC_OPTIONS=stress=100,verify=1; " ADDRESSES
			  " sort-wrong && " ADDRESSES " hash-wrong");
	assert_holds(command_output(1, "PAGEGC_OPTIONS=collector=g1,stress=100 " ADDRESSES
				       " hash-wrong"),
		     "lost");
	assert_holds(
		command_output(
			0,
			"ulimit -c 0; ! PAGEGC_OPTIONS=collector=g1,stress=100,verify=1 " ADDRESSES
			" sort-wrong"),
		"is not the start of an object");
	for (const char *const *collector = each_collector; *collector; collector++)
		assert_string_equal(
			command_output(0,
				       "export PAGEGC_OPTIONS=%s,stress=100,verify=1; " ADDRESSES
				       " sort && " ADDRESSES " hash",
				       *collector),
			"0 of 200 names lost\n0 of 200 names lost\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(samples_agree_on_each_collector),
		scratch_test(a_sample_runs_from_any_directory),
		scratch_test(samples_agree_under_verify),
		scratch_test(samples_agree_under_stress),
		scratch_test(errors_name_their_place_and_cause),
		scratch_test(a_program_outlives_a_full_heap),
		scratch_test(unloading_makes_room_for_more_modules),
		scratch_test(stress_exposes_misused_addresses),
	};

	return run_suite(tests);
}
