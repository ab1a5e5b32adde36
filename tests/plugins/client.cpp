// SPDX-License-Identifier: MIT
/* A fortified C++ program, whose threads another library starts. It aborts if a check fails. */
#include <pagegc.h>

#include <atomic>
#include <cassert>
#include <csignal>
#include <cstring>
#include <poll.h>
#include <thread>
#include <unistd.h>

static const char greeting[] = "still here";
static std::atomic<int> step;
static std::atomic<char *> passed;
static volatile nfds_t file_count = 1; /* unknown to the compiler, which so calls __ppoll_chk */

static char *new_greeting()
{
	char *text = static_cast<char *>(pgc_new_bytes(sizeof(greeting)));

	assert(text);
	return static_cast<char *>(memcpy(text, greeting, sizeof(greeting)));
}

static void collect()
{
	pgc_collect_young();
	pgc_collect();
	for (int i = 0; i < 20000; i++)
		memset(pgc_new_bytes(sizeof(greeting)), 0xdd, sizeof(greeting));
}

struct farewell {
	~farewell()
	{
		char *text = new_greeting();

		collect();
		assert(!strcmp(text, greeting));
		step = 3;
	}
};

/* It starts before pgc_init, and does not call the library until it ends. */
static void read_only()
{
	thread_local farewell at_exit;
	struct pollfd files[1] = { { -1, 0, 0 } };
	const struct timespec millisecond = { 0, 1000000 };
	sigset_t all;
	char *text;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, nullptr);
	while (!(text = passed.exchange(nullptr)))
		usleep(100);
	step = 1;
	while (step < 2)
		assert(ppoll(files, file_count, &millisecond, &all) == 0);
	assert(!strcmp(text, greeting));
}

int main()
{
	std::thread reader(read_only);

	assert(pgc_init("heap-max=24m,verify=1") == 0);
	std::thread([] { passed = new_greeting(); }).join();
	while (step < 1)
		usleep(100);
	try {
		pgc_blocking([](void *) -> void * { throw 1; }, nullptr);
	} catch (int) {
		collect();
	}
	for (step++; step < 3; usleep(100))
		pgc_collect_young();
	reader.join();
}
