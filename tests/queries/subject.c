// SPDX-License-Identifier: MIT
/*
 * A process to ask. It builds a known graph, and then does what each line of its input says, with
 * a line in reply. It ends with its input.
 */
#include <pagegc.h>
#include <pagegc/references.h>
#include <pagegc/runtime.h>

#include <dlfcn.h>
#include <err.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

struct pair {
	void *first, *second;
};

static const pgc_type *session_type;
/* Volatile, or the compiler would drop those that are only written. */
static void *volatile sessions, *volatile tree, *volatile ring, *volatile maze;
static void *volatile table[1000], *volatile cache, *volatile keys, *volatile entries;
static void *volatile oddity, *volatile cursor;
static volatile sig_atomic_t power_failures;

static const pgc_type *pair_type(const char *name)
{
	return pgc_type_define(name, sizeof(struct pair), (size_t[]){ 0, sizeof(void *) }, 2);
}

static struct pair *pair(const pgc_type *type, void *first, void *second)
{
	struct pair *pair = pgc_new(type);

	*pair = (struct pair){ first, second };
	return pair;
}

static void grow(void)
{
	for (int i = 0; i < 1000; i++)
		sessions = pair(session_type, sessions, pgc_new_bytes(100));
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void *subtree(const pgc_type *type, int depth)
{
	return depth ? pair(type, subtree(type, depth - 1), subtree(type, depth - 1)) : NULL;
}

static void build_shapes(void)
{
	const pgc_type *link = pair_type("link"), *box = pair_type("box"),
		       *bead = pair_type("bead");
	const pgc_type *user = pair_type("user"),
		       *garbage = pgc_type_define("garbage", 200, NULL, 0);

	tree = subtree(pair_type("node"), 10);
	for (int i = 0; i < 500; i++)
		ring = pair(link, pair(box, ring, pair(bead, NULL, NULL)), NULL);
	for (int i = 0; i < 1000; i++) {
		pgc_new(garbage);
		table[i] = pair(user, NULL, NULL);
	}
	for (int i = 0; i < 7; i++)
		pgc_handle_new(pair(user, NULL, NULL));
	maze = pair(pair_type("treasure"), NULL, NULL);
	for (int i = 0; i < 100; i++) {
		char name[16];

		snprintf(name, sizeof(name), "turn %d", i);
		maze = pair(pair_type(name), maze, NULL);
	}
}

static void build_references(void)
{
	void *key = pair(pair_type("key"), NULL, NULL);
	void *entry = pgc_ephemeron_new(key, pair(pair_type("value"), NULL, NULL), NULL, NULL);

	keys = key;
	/* Further from its root than the key is. */
	entries = pair(pair_type("entries"), entry, NULL);
	cursor = (char *)pgc_new(pgc_type_define("passed", 96, NULL, 0)) + 96;
	cache = pgc_soft_new(pair(pair_type("cached"), NULL, NULL), NULL, NULL);
	oddity = pair(pair_type("a\n\033[2J\\ b\xc3\xa9"), NULL, NULL);
}

static void *build(void *unused)
{
	session_type = pair_type("session");
	grow();
	build_shapes();
	build_references();
	return unused;
}

static void fork_child(void)
{
	if (fork() != 0) {
		pause();
		exit(1);
	}
	grow();
}

static void daemonize(void)
{
	sigset_t all;

	closefrom(STDERR_FILENO + 1);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
}

static void count_power_failure(int number)
{
	(void)number;
	power_failures++;
}

static void take_signal(void)
{
	signal(SIGPWR, count_power_failure);
}

/* Past the library, so that the signal would now kill. */
static void drop_handler(void)
{
	long (*call)(long, ...) = dlsym(dlopen(LIBC_SO, RTLD_NOW), "syscall");

	call(SYS_rt_sigaction, SIGPWR, (long[4]){ (long)SIG_DFL }, NULL, sizeof(long));
}

static void drop_privilege(void)
{
	if (setgid(65534) != 0 || setuid(65534) != 0)
		err(1, "setuid");
}

static void use_up_descriptors(void)
{
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 });
}

static void say(long number)
{
	printf("%ld\n", number);
	fflush(stdout);
}

/* These say that they have begun, and never end. */

static void churn_malloc(void)
{
	void *blocks[64] = { NULL };
	unsigned int seed = 1;

	say(0);
	for (;;) {
		void **block = &blocks[rand_r(&seed) % 64];

		free(*block);
		*block = malloc(2000 + rand_r(&seed) % 20000);
	}
}

static void collect_for_ever(void)
{
	for (int i = 0; i < 300; i++)
		grow();
	say(0);
	for (;;)
		pgc_collect();
}

static void spin(void)
{
	say(0);
	while (!power_failures)
		;
}

static void deadlock(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&mutex);
	say(0);
	pthread_mutex_lock(&mutex);
}

static void *outlive_main(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	say(0);
	pause();
	return NULL;
}

static void end_main_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, outlive_main, (void *)pthread_self());
	pthread_exit(NULL);
}

static void obey(const char *line)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} orders[] = {
		{ "grow\n", grow },
		{ "fork\n", fork_child },
		{ "daemonize\n", daemonize },
		{ "take signal\n", take_signal },
		{ "drop handler\n", drop_handler },
		{ "drop privilege\n", drop_privilege },
		{ "use up descriptors\n", use_up_descriptors },
		{ "churn malloc\n", churn_malloc },
		{ "collect for ever\n", collect_for_ever },
		{ "spin\n", spin },
		{ "deadlock\n", deadlock },
		{ "end main thread\n", end_main_thread },
	};
	struct pgc_stats stats;

	for (size_t i = 0; i < sizeof(orders) / sizeof(*orders); i++)
		if (!strcmp(line, orders[i].name))
			orders[i].run();
	pgc_get_stats(&stats);
	if (!strcmp(line, "full collections\n"))
		say((long)stats.full_collections);
	else
		say(!strcmp(line, "power failures\n") ? power_failures : getpid());
}

int main(void)
{
	pthread_t builder;
	char line[64];

	if (pgc_init(NULL) != 0)
		errx(1, "%s", pgc_error());
	/* On a thread that ends, so that no stale word keeps garbage. */
	pthread_create(&builder, NULL, build, NULL);
	pthread_join(builder, NULL);
	say(getpid());
	while (fgets(line, sizeof(line), stdin))
		obey(line);
	return 0;
}
