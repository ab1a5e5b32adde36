/* SPDX-License-Identifier: MIT */
/* Units, arithmetic and assertions that every layer uses. */
#pragma once
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define TIB ((size_t)1 << 40)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

#define CACHE_LINE 64

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define force_inline inline __attribute__((always_inline))
#define no_inline __attribute__((noinline))
/* For code that reads whole stacks and static data, and so the gaps between variables. */
#define reads_any_memory __attribute__((no_sanitize_address, no_sanitize_thread))
#define cache_aligned __attribute__((aligned(CACHE_LINE)))
#define EXPORT __attribute__((visibility("default")))
/* For an interposer of a name that a program, or an archive that it links, may define too. */
#define WEAK_EXPORT EXPORT __attribute__((weak))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Relaxed accesses: whole words, no ordering. */
#define READ_ONCE(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define WRITE_ONCE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELAXED)
#define load_acquire(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define store_release(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
/* A failure orders nothing, and leaves the value that it found in *expected. */
#define compare_exchange(place, expected, value, order) \
	__atomic_compare_exchange_n(&(place), expected, value, false, order, __ATOMIC_RELAXED)

static inline void restore_errno(const int *saved)
{
	errno = *saved;
}

/* Whichever way the block is left, errno is again what it is here. */
#define KEEP_ERRNO const int kept_errno __attribute__((cleanup(restore_errno), unused)) = errno

/* Takes any address. gcc drops a call of a function that only prefetches, hence the asm. */
static force_inline void prefetch(uintptr_t address)
{
	__builtin_prefetch((const void *)address);
	__asm__ volatile("");
}

/* The addresses from start up to, and without, end. */
struct range {
	uintptr_t start, end;
};

static inline size_t range_size(struct range range)
{
	return range.end - range.start;
}

static inline bool range_contains(struct range range, uintptr_t address)
{
	return address - range.start < range.end - range.start;
}

/* The bits above a user address may hold a tag, as in a NaN-boxed pointer. */
#define ADDRESS_MASK ((UINT64_C(1) << 47) - 1)

static inline uintptr_t address_of(uintptr_t value)
{
	return value & ADDRESS_MASK;
}

/* A narrow reference is an address, shifted so far that it has 32 bits. */
#define NARROW_SHIFT 3
#define NARROW_REACH (32 * GIB)

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* It ends before it starts, or where it starts, if the two have nothing in common. */
static inline struct range range_overlap(struct range a, struct range b)
{
	return (struct range){ max_size(a.start, b.start), min_size(a.end, b.end) };
}

static inline size_t left_of(size_t total, size_t taken)
{
	return total - min_size(total, taken);
}

/* The upper bound wins if the two conflict. */
static inline size_t clamp_size(size_t value, size_t low, size_t high)
{
	return min_size(max_size(value, low), high);
}

static inline double clamp_double(double value, double low, double high)
{
	return value < low ? low : value > high ? high : value;
}

static inline uintptr_t align_down(uintptr_t value, size_t power_of_two)
{
	return value & ~(uintptr_t)(power_of_two - 1);
}

static inline uintptr_t align_up(uintptr_t value, size_t power_of_two)
{
	return align_down(value + power_of_two - 1, power_of_two);
}

static inline bool is_power_of_two(size_t value)
{
	return value && !(value & (value - 1));
}

/*
 * Returns `actual`. Where that is mostly the `guess`, what follows need not wait for it: in a
 * trace, each link of a list or tree would otherwise add a whole look-up to the time.
 */
static force_inline size_t predicted(size_t guess, size_t actual)
{
	size_t difference = guess ^ actual;

	__asm__("" : "+r"(difference));
	if (likely(!difference))
		return guess;
	__asm__ volatile("");
	return actual;
}

/* The value must not be 0. */
static inline unsigned int floor_log2(size_t value)
{
	return 63 - __builtin_clzll(value);
}

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* A hash of 1 to 64 bits. */
static inline size_t hash_word(uint64_t word, unsigned int bits)
{
	return word * GOLDEN_RATIO >> (64 - bits);
}

/* A bijection that mixes all bits, in which only 0 gives 0. */
static inline uint64_t scramble(uint64_t value)
{
	value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
	value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ value >> 32;
}

/* Both print "pagegc: ..." without taking a lock. The second aborts. */
__attribute__((cold, format(printf, 1, 2))) void print_notice(const char *format, ...);
#define fatal(...) (print_notice(__VA_ARGS__), __builtin_abort())

/* Stays on in production: a broken invariant must stop the program before it loses an object. */
#define ASSERT(condition) \
	(likely(condition) ? (void)0 : fatal("%s:%d: broken: %s", __FILE__, __LINE__, #condition))

/* Sets errno and the calling thread's pgc_error(). Returns -1. It may quote the old text. */
__attribute__((cold, format(printf, 2, 3))) int fail(int error_number, const char *format, ...);
const char *last_failure(void);
