// SPDX-License-Identifier: MIT
/* Each failure names its cause: in an exception, or else in the last words of the process. */
// build: g++ -O1 -std=c++14 -DPGC_SOFTWARE_CARDS
// build: clang++ -O0 -std=c++17 -DPGC_SOFTWARE_CARDS -fno-exceptions -fno-rtti
// on: default
#include <pagegc.hpp>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <vector>

#ifdef __cpp_exceptions
#define THROWN(type) type ": "

static void run(void (*work)())
{
	try {
		work();
	} catch (const std::bad_alloc &failure) {
		fprintf(stderr, "bad_alloc: %s\n", failure.what());
		abort();
	} catch (const pgc::error &failure) {
		fprintf(stderr, "error: %s\n", failure.what());
		abort();
	}
}
#else
#define THROWN(type) "pagegc: "

static void run(void (*work)())
{
	work();
}
#endif

static int wrong;

/* In a child, since a process has one heap. */
static void expect(const char *options, const char *message, void (*work)())
{
	const rlimit no_core = {};
	FILE *said = tmpfile();
	char line[400] = "";
	int status = 0;

	if (fork() == 0) {
		setrlimit(RLIMIT_CORE, &no_core);
		dup2(fileno(said), STDERR_FILENO);
		setenv("PAGEGC_OPTIONS", options, 1);
		run(work);
		_exit(0);
	}
	wait(&status);
	rewind(said);
	if (!fgets(line, sizeof(line), said) || strncmp(line, message, strlen(message)) != 0 ||
	    !WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT) {
		printf("wanted: %s\ngot status %d and: %s\n", message, status, line);
		wrong++;
	}
	fclose(said);
}

#define UNSEEN "the barrier software sees only PGC_STORE"

static void fill_the_heap()
{
	std::list<long, pgc::root_allocator<long>> numbers;

	for (;;)
		numbers.push_back(1);
}

static void *allocate(void * /* unused */)
{
	return pgc::make<int>();
}

int main()
{
	expect("barrier=software", THROWN("error") "pgc::make: " UNSEEN, [] {
		/* C's allocations work there, and leave room in the thread's cursor. */
		if (pgc_init(nullptr) == 0 && pgc_new_untyped(8))
			pgc::make<void *>();
	});
	expect("barrier=software,collector=g1", THROWN("error") "pgc::allocator: " UNSEEN,
	       [] { std::vector<void *, pgc::allocator<void *>> pointers(1); });
	expect("barrier=software", THROWN("error") "pgc::root_allocator: " UNSEEN, fill_the_heap);
	expect("colour=red", THROWN("error") "pgc::make_finalized: PAGEGC_OPTIONS: ", [] {
		pgc::make_finalized<int>();
	});
	expect("", THROWN("error") "pgc::make: a function run by pgc_blocking may not allocate",
	       [] {
		       allocate(nullptr);
		       pgc_blocking(allocate, nullptr);
	       });
	expect("heap-max=8m", THROWN("bad_alloc") "pgc::root_allocator: ", fill_the_heap);
	expect("", THROWN("bad_alloc") "pgc::allocator: the elements would not fit",
	       [] { pgc::allocator<long>().allocate(SIZE_MAX / 8 + 2); });
	expect("", "pagegc: a container gives back ", [] {
		static long outside[2];

		allocate(nullptr);
		pgc::allocator<long>().deallocate(outside, 2);
	});
	printf("%d wrong\n", wrong);
	return wrong;
}
