// SPDX-License-Identifier: MIT
/*
 * held_up MIB COMMAND: for how long a command holds up a program with that much live data. The
 * shell runs COMMAND with this program's id in $PPID. Meanwhile the program stores into random
 * objects, allocates, and watches the clock.
 */
#include <pagegc.h>

#include <err.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct node {
	struct node *next;
	long values[5];
};

enum { LISTS = 1 << 16, STEPS_PER_LOOK = 64 };

static struct node **lists;

static double now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static struct node *new_node(const pgc_type *type, struct node *next)
{
	struct node *node = pgc_new(type);

	if (!node)
		errx(1, "%s", pgc_error());
	node->next = next;
	return node;
}

static void work_beside(pid_t command, const pgc_type *type)
{
	double began = now_ms(), last = began, longest = 0;
	unsigned int seed = 1;
	int status;

	while (waitpid(command, &status, WNOHANG) == 0)
		for (int i = 0; i < STEPS_PER_LOOK; i++) {
			struct node *node = new_node(type, lists[rand_r(&seed) % LISTS]);
			double now = now_ms();

			node->next->values[0]++;
			longest = now - last > longest ? now - last : longest;
			last = now;
		}
	if (status)
		errx(1, "the command has failed");
	printf("The command took %.0f ms; the longest gap was %.1f ms\n", last - began, longest);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: held_up MIB COMMAND");
	if (pgc_init(NULL) != 0 || !(lists = pgc_new_pointers(LISTS)))
		errx(1, "%s", pgc_error());

	const pgc_type *type = pgc_type_define("node", sizeof(struct node), (size_t[]){ 0 }, 1);
	size_t length = (strtoul(argv[1], NULL, 10) << 20) / sizeof(struct node) / LISTS + 1;
	pid_t command;

	for (size_t list = 0; list < LISTS; list++)
		for (size_t i = 0; i < length; i++)
			lists[list] = new_node(type, lists[list]);
	pgc_collect();
	if (posix_spawn(&command, "/bin/sh", NULL, NULL, (char *[]){ "sh", "-c", argv[2], NULL },
			environ))
		errx(1, "cannot start the shell");
	work_beside(command, type);
	return 0;
}
