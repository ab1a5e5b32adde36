// SPDX-License-Identifier: MIT
#include "module/heap.h"

enum { HANG_SECONDS = 200 };

int device;
bool write_protect;

void check_failed(const char *file, int line, const char *condition)
{
	dprintf(STDERR_FILENO, "%s:%d: failed: %s (errno: %m)\n", file, line, condition);
	_exit(1);
}

static void run_case(void **state)
{
	const struct test_case *test = *state;
	pid_t child = fork_checked();

	if (!child) {
		signal(SIGSEGV, SIG_DFL);
		signal(SIGBUS, SIG_DFL);
		alarm(HANG_SECONDS);
		write_protect = test->write_protect;
		device = open(PAGEGC_DEVICE, O_RDWR | O_CLOEXEC);
		CHECK(device >= 0);
		test->body();
		exit(0);
	}
	assert_int_equal(outcome_of(child), 0);
}

int run_cases(const struct test_case *cases, size_t count, const char *pattern)
{
	struct CMUnitTest tests[count];

	for (size_t i = 0; i < count; i++)
		tests[i] = (struct CMUnitTest){ .name = cases[i].name,
						.test_func = run_case,
						.initial_state = (void *)&cases[i] };
	if (pattern)
		cmocka_set_test_filter(pattern);
	return _cmocka_run_group_tests("module", tests, count, NULL, NULL);
}

char *reserve(size_t pages)
{
	size_t table = TABLE_PAGES * PAGE;
	char *memory = mmap(NULL, pages * PAGE + table, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory + -(uintptr_t)memory % table;
}

static size_t bitmap_words(size_t pages)
{
	return (pages + 63) / 64;
}

static struct heap with_bitmap(char *start, size_t pages)
{
	uint64_t *bitmap = mmap(NULL, bitmap_words(pages) * 8, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(bitmap != MAP_FAILED);
	return (struct heap){ start, pages, bitmap };
}

struct heap heap_at(char *start, size_t pages)
{
	struct pagegc_create create = { { (uintptr_t)start, pages * PAGE },
					write_protect ? PAGEGC_CREATE_WRITE_PROTECT : 0 };
	struct heap heap = with_bitmap(start, pages);

	CHECK(ioctl(device, PAGEGC_IOC_CREATE, &create) == 0);
	return heap;
}

struct heap heap_with_huge_pages(char *start, size_t pages)
{
	struct heap heap = with_bitmap(start, pages);
	struct pagegc_reserve first = { page_range(heap, 0, pages), 0,
					page_range(heap, 0, TABLE_PAGES) };
	struct pagegc_pages rest = { (uintptr_t)start, PAGEGC_EXTEND_HUGE,
				     page_range(heap, TABLE_PAGES, pages - TABLE_PAGES) };

	CHECK(ioctl(device, PAGEGC_IOC_RESERVE, &first) == 0);
	CHECK(ioctl(device, PAGEGC_IOC_EXTEND, &rest) == 0);
	return heap;
}

struct heap heap_new(size_t pages)
{
	return heap_at(reserve(pages), pages);
}

void heap_free(struct heap heap)
{
	CHECK(munmap((void *)(uintptr_t)status_of(heap).spare, PAGE) == 0);
	CHECK(munmap(heap.start, heap.pages * PAGE) == 0);
	CHECK(munmap(heap.bitmap, bitmap_words(heap.pages) * 8) == 0);
}

void fill(struct heap heap, uint64_t base)
{
	for (size_t page = 0; page < heap.pages; page++)
		*word(heap, page) = base + page;
}

bool is_filled(struct heap heap, uint64_t base)
{
	for (size_t page = 0; page < heap.pages; page++) {
		if (*word(heap, page) != base + page)
			return false;
	}
	return true;
}

struct pagegc_harvest harvest_call(struct heap heap, const struct pagegc_range *ranges,
				   size_t count)
{
	return (struct pagegc_harvest){ .heap = (uintptr_t)heap.start,
					.ranges = (uintptr_t)ranges,
					.range_count = count,
					.bitmap = (uintptr_t)heap.bitmap,
					.bitmap_words = bitmap_words(heap.pages) };
}

int try_harvest(struct heap heap, size_t first, size_t count, uint64_t flags)
{
	struct pagegc_range range = page_range(heap, first, count);
	struct pagegc_harvest call = harvest_call(heap, &range, 1);

	call.flags = flags;
	memset(heap.bitmap, 0, call.bitmap_words * 8);
	return ioctl(device, PAGEGC_IOC_HARVEST, &call);
}

int on_pages(unsigned long request, struct heap heap, size_t first, size_t count)
{
	struct pagegc_pages call = { (uintptr_t)heap.start, 0, page_range(heap, first, count) };

	return ioctl(device, request, &call);
}

int adopt(struct heap heap)
{
	return ioctl(device, PAGEGC_IOC_ADOPT, &(struct pagegc_adopt){ (uintptr_t)heap.start, 0 });
}

size_t count_reported(struct heap heap)
{
	size_t count = 0;

	for (size_t i = 0; i < bitmap_words(heap.pages); i++)
		count += __builtin_popcountll(heap.bitmap[i]);
	return count;
}

size_t harvest(struct heap heap)
{
	CHECK(try_harvest(heap, 0, heap.pages, 0) == 0);
	return count_reported(heap);
}

struct pagegc_status status_of(struct heap heap)
{
	struct pagegc_status status = { .heap = (uintptr_t)heap.start };

	CHECK(ioctl(device, PAGEGC_IOC_STATUS, &status) == 0);
	return status;
}

long faults_taken(void)
{
	struct rusage usage;

	CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
	return usage.ru_minflt + usage.ru_majflt;
}

int pin_in_pipe(struct heap heap, size_t first, size_t count)
{
	struct iovec pages = { heap.start + first * PAGE, count * PAGE };
	int ends[2];

	CHECK(pipe2(ends, O_CLOEXEC) == 0);
	CHECK(fcntl(ends[1], F_SETPIPE_SZ, (int)pages.iov_len) > 0);
	CHECK(vmsplice(ends[1], &pages, 1, 0) == (ssize_t)pages.iov_len);
	close(ends[1]);
	return ends[0];
}

void move_to_cpu(int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
}

pid_t fork_checked(void)
{
	fflush(NULL);

	pid_t child = fork();

	CHECK(child >= 0);
	return child;
}

pthread_t start_thread(void *(*body)(void *), void *argument)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, body, argument) == 0);
	return thread;
}

int outcome_of(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int signal_from_reading(const volatile void *address)
{
	pid_t child = fork_checked();

	if (!child) {
		(void)*(const volatile char *)address;
		_exit(0);
	}
	return -outcome_of(child);
}

void write_file(const char *path, const char *text)
{
	int file = open(path, O_WRONLY);

	CHECK(file >= 0);
	CHECK(write(file, text, strlen(text)) == (ssize_t)strlen(text));
	close(file);
}

void join_cgroup(const char *memory_max)
{
	write_file(LIMITED "/memory.max", memory_max);
	write_file(LIMITED "/cgroup.procs", "0");
}

size_t figure_in(const char *path, const char *label)
{
	int file = open(path, O_RDONLY);
	char text[4096] = "";

	CHECK(read(file, text, sizeof(text) - 1) > 0 && strstr(text, label));
	close(file);
	return strtoull(strstr(text, label) + strlen(label), NULL, 10);
}

uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005u + 1442695040888963407u;
	return *state >> 24;
}
