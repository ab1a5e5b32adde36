// SPDX-License-Identifier: MIT
/* Bad calls are refused with the documented error, and disturb no good ones. */
#include "module/heap.h"

#define KERNEL_ADDRESS UINT64_C(0xffff888000000000)

static const unsigned long requests[] = {
	PAGEGC_IOC_CREATE,    PAGEGC_IOC_HARVEST, PAGEGC_IOC_RELEASE, PAGEGC_IOC_ADOPT,
	PAGEGC_IOC_UNPROTECT, PAGEGC_IOC_STATUS,  PAGEGC_IOC_VIEW,    PAGEGC_IOC_PREPARE,
	PAGEGC_IOC_REVOKE,    PAGEGC_IOC_SERVE,	  PAGEGC_IOC_RESTORE, PAGEGC_IOC_EXTEND
};

/* The numbers encode the sizes of the structures: a change here is a new ABI. */
static void the_abi_is_version_one(void)
{
	CHECK(ioctl(device, PAGEGC_IOC_VERSION, 0UL) == 1);
	CHECK(PAGEGC_IOC_CREATE == 0x4018b941 && PAGEGC_IOC_HARVEST == 0x4030b942);
	CHECK(PAGEGC_IOC_RELEASE == 0x4020b943 && PAGEGC_IOC_UNPROTECT == 0x4020b944);
	CHECK(PAGEGC_IOC_ADOPT == 0x4010b945 && PAGEGC_IOC_STATUS == 0xc060b946);
	CHECK(PAGEGC_IOC_VIEW == 0xc020b947 && PAGEGC_IOC_PREPARE == 0x4020b948);
	CHECK(PAGEGC_IOC_REVOKE == 0x4020b949 && PAGEGC_IOC_SERVE == 0x4010b94a);
	CHECK(PAGEGC_IOC_RESTORE == 0x4020b94b && PAGEGC_IOC_RESERVE == 0x4028b94c);
	CHECK(PAGEGC_IOC_EXTEND == 0x4020b94d && PAGEGC_IOC_ALLOWANCE == 0x8008b94e);
	CHECK_ERRNO(ioctl(device, PAGEGC_IOC_VERSION, 1UL), EINVAL);
	CHECK_ERRNO(ioctl(device, PAGEGC_IOC_RESERVE, KERNEL_ADDRESS), EFAULT);
	CHECK_ERRNO(ioctl(device, PAGEGC_IOC_ALLOWANCE, KERNEL_ADDRESS), EFAULT);
	for (size_t i = 0; i < COUNT(requests); i++) {
		CHECK_ERRNO(ioctl(device, requests[i], NULL), EFAULT);
		CHECK_ERRNO(ioctl(device, requests[i], KERNEL_ADDRESS), EFAULT);
		CHECK_ERRNO(ioctl(device, requests[i] + (8 << _IOC_SIZESHIFT), NULL), ENOTTY);
	}
}

static void the_most_ranges_work_in_one_call(void)
{
	static struct pagegc_range ranges[PAGEGC_MAX_RANGES + 1];
	struct heap heap = heap_new(2 * COUNT(ranges));
	struct pagegc_harvest call = harvest_call(heap, ranges, COUNT(ranges));

	for (size_t i = 0; i < COUNT(ranges); i++)
		ranges[i] = page_range(heap, 2 * i, 1);
	fill(heap, 1);
	CHECK_ERRNO(ioctl(device, PAGEGC_IOC_HARVEST, &call), EINVAL);
	call.range_count--;
	CHECK(ioctl(device, PAGEGC_IOC_HARVEST, &call) == 0);
	CHECK(count_reported(heap) == PAGEGC_MAX_RANGES);
}

enum { CALLS = 100000, THREADS = 2, SHARE = 700, SCRATCH_PAGES = 32 };

/* Each thread models its own share of one heap. The shares meet inside a page table. */
struct fuzzer {
	struct heap heap;
	uint64_t random;
	size_t first;
	uint64_t contents[SHARE];
	bool dirty[SHARE], maybe_dirty[SHARE];
	size_t valid, invalid;
};

/* Both threads create, harvest and release here with no regard for each other. */
static char *scratch;

static uint64_t below(struct fuzzer *fuzzer, uint64_t bound)
{
	return next_random(&fuzzer->random) % bound;
}

static void valid_harvest(struct fuzzer *fuzzer, size_t from, size_t count)
{
	bool peek = !below(fuzzer, 4);
	size_t found = 0;

	CHECK(!try_harvest(fuzzer->heap, fuzzer->first + from, count, peek * PAGEGC_HARVEST_PEEK));
	for (size_t i = from; i < from + count; i++) {
		bool seen = reported(fuzzer->heap, fuzzer->first + i);

		CHECK(seen == fuzzer->dirty[i] || (seen && fuzzer->maybe_dirty[i]));
		found += seen;
		if (!peek)
			fuzzer->dirty[i] = fuzzer->maybe_dirty[i] = false;
	}
	CHECK(count_reported(fuzzer->heap) == found);
}

static void valid_call(struct fuzzer *fuzzer)
{
	size_t from = below(fuzzer, SHARE), count = 1 + below(fuzzer, SHARE - from);
	volatile uint64_t *place = word(fuzzer->heap, fuzzer->first + from);

	CHECK(*place == fuzzer->contents[from]);
	*place = fuzzer->contents[from] = fuzzer->random;
	fuzzer->dirty[from] = true;
	switch (below(fuzzer, 8)) {
	case 0:
		count = count % 4 + 1 < count ? count % 4 + 1 : count;
		CHECK(!on_pages(PAGEGC_IOC_RELEASE, fuzzer->heap, fuzzer->first + from, count));
		memset(&fuzzer->contents[from], 0, count * sizeof(uint64_t));
		memset(&fuzzer->dirty[from], 0, count);
		break;
	case 1:
		CHECK(!on_pages(PAGEGC_IOC_UNPROTECT, fuzzer->heap, fuzzer->first + from, count));
		memset(&fuzzer->maybe_dirty[from], write_protect, count);
		break;
	case 2:
		CHECK(adopt(fuzzer->heap) == 0);
		break;
	case 3:
	case 4:
		CHECK(status_of(fuzzer->heap).range.size == fuzzer->heap.pages * PAGE);
		break;
	default:
		valid_harvest(fuzzer, from, count);
	}
	fuzzer->valid++;
}

/* The first seven are wrong for any heap, and the rest lie outside this one. */
static struct pagegc_range bad_range(struct fuzzer *fuzzer, bool for_create)
{
	uint64_t start = (uintptr_t)fuzzer->heap.start, size = fuzzer->heap.pages * PAGE;
	struct pagegc_range ranges[] = {
		{ start, 0 },
		{ start + 1 + below(fuzzer, PAGE - 1), PAGE },
		{ start, 1 + below(fuzzer, PAGE - 1) },
		{ start, -start + below(fuzzer, 9) * PAGE },
		{ start, UINT64_C(1) << (57 + below(fuzzer, 7)) },
		{ KERNEL_ADDRESS, PAGE },
		{ 0, PAGE },
		{ start - PAGE, 2 * PAGE },
		{ start + size, PAGE },
		{ start, size + PAGE },
	};

	return ranges[below(fuzzer, for_create ? 7 : COUNT(ranges))];
}

/* Spoils one field of a good call, and returns the error that this must cause. */
static int spoil_harvest(struct fuzzer *fuzzer, struct pagegc_harvest *call,
			 struct pagegc_range *ranges)
{
	switch (below(fuzzer, 9)) {
	case 0:
		call->flags = UINT64_C(2) << below(fuzzer, 63);
		return EINVAL;
	case 1:
		call->range_count = below(fuzzer, 2) << (13 + below(fuzzer, 51));
		return EINVAL;
	case 2:
		call->bitmap += 1 + below(fuzzer, 7);
		return EINVAL;
	case 3:
		call->bitmap_words = below(fuzzer, call->bitmap_words);
		return EINVAL;
	case 4:
		ranges[0].size = ranges[1].start + PAGE - ranges[0].start;
		return EINVAL;
	case 5:
		ranges[below(fuzzer, 2)] = bad_range(fuzzer, false);
		return EINVAL;
	case 6:
		call->ranges = below(fuzzer, 2) * KERNEL_ADDRESS;
		return EFAULT;
	case 7:
		call->bitmap = KERNEL_ADDRESS;
		return EFAULT;
	default:
		call->heap = below(fuzzer, 2) ? (uintptr_t)call : KERNEL_ADDRESS;
		return ENOENT;
	}
}

static bool takes_a_range(unsigned long request)
{
	return request == PAGEGC_IOC_RELEASE || request == PAGEGC_IOC_UNPROTECT ||
	       request == PAGEGC_IOC_PREPARE || request == PAGEGC_IOC_RESTORE ||
	       request == PAGEGC_IOC_EXTEND;
}

static void invalid_call(struct fuzzer *fuzzer)
{
	struct heap heap = fuzzer->heap;
	unsigned long request = requests[below(fuzzer, COUNT(requests))];
	uint64_t bad_flag = UINT64_C(2) << below(fuzzer, 63), fault = below(fuzzer, 3);

	if (request == PAGEGC_IOC_HARVEST) {
		struct pagegc_range ranges[] = { page_range(heap, 0, 9),
						 page_range(heap, 9, heap.pages - 9) };
		struct pagegc_harvest call = harvest_call(heap, ranges, 2);
		int error = spoil_harvest(fuzzer, &call, ranges);

		CHECK_ERRNO(ioctl(device, request, &call), error);
	} else if (request == PAGEGC_IOC_CREATE) {
		struct pagegc_create call = { bad_range(fuzzer, true), 0 };

		if (!fault)
			call = (struct pagegc_create){ page_range(heap, 0, 1), bad_flag };
		CHECK_ERRNO(ioctl(device, request, &call), EINVAL);
	} else {
		/* The other structures all begin as this one does, and are no longer. */
		struct pagegc_status call = { .heap = (uintptr_t)heap.start,
					      .range = page_range(heap, 0, heap.pages) };

		if (!fault)
			call.heap = (uintptr_t)&call;
		else if (fault == 1 || !takes_a_range(request))
			call.flags = bad_flag >> below(fuzzer, 2);
		else
			call.range = bad_range(fuzzer, false);
		CHECK_ERRNO(ioctl(device, request, &call), fault ? EINVAL : ENOENT);
	}
	fuzzer->invalid++;
}

/* The outcome depends on the other thread. The bitmap lies in the heaps that it describes. */
static void wild_call(struct fuzzer *fuzzer)
{
	struct heap part = { scratch + below(fuzzer, SCRATCH_PAGES / 2) * PAGE,
			     1 + below(fuzzer, SCRATCH_PAGES / 2), (uint64_t *)scratch };
	struct pagegc_create create = { page_range(part, 0, part.pages), below(fuzzer, 2) };
	uint64_t kind = below(fuzzer, 16);
	int result;

	*word(part, 0) = 1;
	if (kind == 0)
		result = ioctl(device, PAGEGC_IOC_CREATE, &create);
	else if (kind < 4)
		result = adopt(part);
	else if (kind < 10)
		result = on_pages(kind & 1 ? PAGEGC_IOC_RELEASE : PAGEGC_IOC_UNPROTECT, part, 0,
				  part.pages);
	else
		result = try_harvest(part, 0, part.pages, kind & 1);
	/* ESTALE: the other thread has not finished creating this heap. */
	CHECK(result == 0 || errno == EINVAL || errno == ENOENT || errno == ESTALE);
}

static void *fuzz(void *argument)
{
	struct fuzzer *fuzzer = argument;

	for (int i = 0; i < CALLS / THREADS; i++) {
		uint64_t kind = below(fuzzer, 10);

		if (kind < 4)
			valid_call(fuzzer);
		else if (kind < 9)
			invalid_call(fuzzer);
		else
			wild_call(fuzzer);
	}
	valid_harvest(fuzzer, 0, SHARE);
	for (size_t i = 0; i < SHARE; i++)
		CHECK(*word(fuzzer->heap, fuzzer->first + i) == fuzzer->contents[i]);
	return NULL;
}

static void random_calls_from_two_threads_match_a_model(void)
{
	static struct fuzzer fuzzers[THREADS];
	static uint64_t bitmaps[THREADS][THREADS * SHARE / 64 + 1];
	struct heap heap = heap_new((size_t)THREADS * SHARE);
	const char *seed = getenv("PAGEGC_SEED");
	pthread_t threads[THREADS];

	scratch = reserve(SCRATCH_PAGES);
	for (size_t i = 0; i < THREADS; i++) {
		fuzzers[i].heap = (struct heap){ heap.start, heap.pages, bitmaps[i] };
		fuzzers[i].random = (seed ? strtoull(seed, NULL, 0) : 1) * THREADS + i;
		fuzzers[i].first = i * SHARE;
		threads[i] = start_thread(fuzz, &fuzzers[i]);
	}
	for (size_t i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		CHECK(fuzzers[i].valid > CALLS / 6 && fuzzers[i].invalid > CALLS / 6);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		DIRTY_BITS(the_abi_is_version_one),
		BOTH_MODES(the_most_ranges_work_in_one_call),
		BOTH_MODES(random_calls_from_two_threads_match_a_model),
	};

	return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL);
}
