// SPDX-License-Identifier: MIT
/* How the time for weak references, finalizers and chained ephemerons grows with their number. */
#include <pagegc/references.h>

#include "workloads/workload.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RUNS = 5, FEW = 100000, MANY = 1000000 };

static void **kept;
static size_t finalized;

static void require(bool condition)
{
	if (!condition)
		exit(1);
}

/* Half of the referents die. */
static void weak_references(size_t count)
{
	pgc_queue *queue = must(pgc_queue_new());
	size_t cleared = 0;

	for (size_t i = 0; i < count; i++)
		kept[i] = must(pgc_weak_new(kept[count + i] = must(pgc_new_bytes(8)), queue, NULL));
	for (size_t i = 0; i < count; i += 2)
		kept[count + i] = NULL;
	pgc_collect_concurrently();
	while (pgc_queue_take(queue, 0))
		cleared++;
	require(cleared > count / 2 - 100 && cleared <= count / 2);
}

static void count_call(void *object, void *data)
{
	(void)object;
	(void)data;
	finalized++;
}

static void finalizers(size_t count)
{
	for (size_t i = 0; i < count; i++)
		must(pgc_finalizer_new(kept[i] = must(pgc_new_bytes(8)), count_call, NULL));
	for (size_t i = 0; i < count; i++)
		kept[i] = NULL;
	pgc_collect_concurrently();
	pgc_run_finalizers();
	require(finalized > count - 100);
}

/* Each value is the next key, and the chain runs against the order in which it is made. */
static void ephemeron_chain(size_t count)
{
	void *key = must(pgc_new_bytes(8));

	for (size_t i = 0; i < count; i++) {
		void *value = key;

		key = must(pgc_new_bytes(8));
		kept[i] = must(pgc_ephemeron_new(key, value, NULL, NULL));
	}
	pgc_collect_concurrently();
	for (size_t i = count; i--; key = pgc_ephemeron_value(kept[i]))
		require(pgc_ref_get(kept[i]) == key);
}

/* A process has one heap, so each run is a child. Noise only adds time, so the fastest counts. */
static double fastest_ms(const char *collector, void (*work)(size_t), size_t count)
{
	double *best = mmap(NULL, sizeof(*best), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			    -1, 0);
	char options[64];
	int status;

	require(best != MAP_FAILED);
	snprintf(options, sizeof(options), "collector=%s,finalizer-thread=0", collector);
	for (int run = 0; run < RUNS; run++) {
		if (!fork()) {
			require(pgc_init(options) == 0);

			uint64_t started = now_ns();

			kept = must(pgc_new_pointers(2 * count));
			work(count);

			double ms = (double)(now_ns() - started) / 1e6;

			*best = !run || ms < *best ? ms : *best;
			_exit(0);
		}
		require(wait(&status) > 0 && !status);
	}
	return *best;
}

int main(void)
{
	static const char *const collectors[] = {
		"sticky", "serial", "parallel", "cms", "g1", "z"
	};
	static const struct {
		const char *name;
		void (*work)(size_t count);
	} cases[] = { { "weak references", weak_references },
		      { "finalizers", finalizers },
		      { "ephemeron chain", ephemeron_chain } };

	setbuf(stdout, NULL);
	printf("%-16s %-9s %12s %12s %7s\n", "case", "collector", "100,000 ms", "1,000,000 ms",
	       "growth");
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
		for (size_t k = 0; k < sizeof(collectors) / sizeof(collectors[0]); k++) {
			double few = fastest_ms(collectors[k], cases[i].work, FEW);
			double many = fastest_ms(collectors[k], cases[i].work, MANY);

			printf("%-16s %-9s %12.1f %12.1f %6.1fx\n", cases[i].name, collectors[k],
			       few, many, many / few);
		}
	return 0;
}
