/* SPDX-License-Identifier: MIT */
/*
 * Stores for barrier=software, and for narrow slots. Included by <pagegc.h>.
 *
 * PGC_STORE(slot, value) is the assignment slot = value, and PGC_COPY(to, from, count) is a memmove
 * of `count` slots. Each evaluates its arguments once. The value may allocate, and the slot may
 * be anywhere. Under -DPGC_SOFTWARE_CARDS they also mark cards, and two more macros count:
 *
 *   -DPGC_CARD_SIZE=N         a power of two from 64 to 4096 (512)
 *   -DPGC_CONDITIONAL_CARDS   read the card first, and write it only if it is clean
 *
 * Under -DPGC_STORE_HEADER='"FILE"' they tell a barrier plug-in instead, which the program links
 * with. FILE defines void pgc_after_store(const void *slot), which follows each PGC_STORE.
 */
#ifndef PAGEGC_STORE_H
#define PAGEGC_STORE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Programs use none of these names. The table has a card for every address, in the heap or not. */
extern struct pgc_card_table {
	/* Integers, and cards of bool, so that neither a store nor a mark forces a reload. */
	uintptr_t base, mask;
} pgc_card_table;

struct pgc_backend;

#ifdef PGC_STORE_HEADER
extern const struct pgc_backend pgc_plugin;
#endif

void pgc_stores_start(const struct pgc_backend *backend);
void pgc_card_table_start(size_t card_size, bool conditional);
void pgc_copy_and_mark(void *to, const void *from, size_t count);
void pgc_narrow_copy_and_mark(void *to, const void *from, size_t count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#if defined(PGC_STORE_HEADER) && defined(PGC_SOFTWARE_CARDS)

#error "-DPGC_STORE_HEADER and -DPGC_SOFTWARE_CARDS exclude each other"

#elif defined(PGC_STORE_HEADER)

#include PGC_STORE_HEADER

#define PGC_MARK(slot) pgc_after_store((const void *)(slot))

/* So the library's stores reach the same plug-in, and no other copy of it can be the barrier. */
static __attribute__((constructor(101))) void pgc_announce_stores(void)
{
	pgc_stores_start(&pgc_plugin);
}

#elif defined(PGC_SOFTWARE_CARDS)

#define PGC_MARK(slot) pgc_mark_card((uintptr_t)(slot))

#ifndef PGC_CARD_SIZE
#define PGC_CARD_SIZE 512
#endif
#if PGC_CARD_SIZE < 64 || PGC_CARD_SIZE > 4096 || (PGC_CARD_SIZE & (PGC_CARD_SIZE - 1))
#error "PGC_CARD_SIZE takes a power of two from 64 to 4096"
#endif

#ifdef PGC_CONDITIONAL_CARDS
#define PGC_CARDS_ARE_CONDITIONAL true
#else
#define PGC_CARDS_ARE_CONDITIONAL false
#endif

/* Ahead of the program's own constructors, so the table never changes under a running thread. */
static __attribute__((constructor(101))) void pgc_announce_cards(void)
{
	pgc_card_table_start(PGC_CARD_SIZE, PGC_CARDS_ARE_CONDITIONAL);
}

static inline __attribute__((always_inline)) void pgc_mark_card(uintptr_t address)
{
	volatile bool *card =
		(bool *)pgc_card_table.base + (address / PGC_CARD_SIZE & pgc_card_table.mask);

#ifndef __x86_64__
	/* A harvest that sees the mark must see the store. x86-64 keeps stores in order. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
#endif
	if (!PGC_CARDS_ARE_CONDITIONAL || __builtin_expect(!*card, 0))
		*card = true;
}

#endif

/* <pagegc/narrow.h> makes PGC_STORE and PGC_COPY of these, for slots of either width. */
#ifndef PGC_MARK

#define PGC_ASSIGN(slot, value) ((slot) = (value))
#define PGC_MOVE_WIDE(to, from, count) ((void)__builtin_memmove(to, from, (count) * sizeof(void *)))
#define PGC_MOVE_NARROW(to, from, count) \
	((void)__builtin_memmove(to, from, (count) * sizeof(uint32_t)))

#else

/*
 * A pause between the store and the mark misses the card. It does no harm while the slot's address
 * and the value are in registers, which pins both objects. The first asm stops the compiler from
 * deriving the two afresh, the second puts the store before the mark, and the third holds them.
 */
#define PGC_ASSIGN(slot, value)                                         \
	(__extension__({                                                \
		__typeof__(slot) pgc_value = (value);                   \
		__typeof__(pgc_value) *pgc_slot = &(slot);              \
                                                                        \
		__asm__("" : "+r"(pgc_slot), "+r"(pgc_value));          \
		*pgc_slot = pgc_value;                                  \
		__asm__ volatile("" : : "m"(*pgc_slot));                \
		PGC_MARK(pgc_slot);                                     \
		__asm__ volatile("" : : "r"(pgc_slot), "r"(pgc_value)); \
		pgc_value;                                              \
	}))

#define PGC_MOVE_WIDE(to, from, count) pgc_copy_and_mark(to, from, count)
#define PGC_MOVE_NARROW(to, from, count) pgc_narrow_copy_and_mark(to, from, count)

#endif
#endif
