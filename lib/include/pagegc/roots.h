/* SPDX-License-Identifier: MIT */
/*
 * Roots that the collector cannot find by itself: the stacks of fibers, and a VM's own frames.
 *
 * As in every root, a word keeps the object that it points into alive and in place. The bits above
 * the address (47 on x86-64, 48 elsewhere) are ignored, so a NaN-boxed pointer counts.
 */
#ifndef PAGEGC_ROOTS_H
#define PAGEGC_ROOTS_H
#include <pagegc/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct pgc_stack pgc_stack;

/*
 * Makes a fiber's stack a root, until it is removed by the same start. It lies outside the heap,
 * overlaps no other fiber's, and may begin with guard pages. Any attached thread may run on it.
 *
 * That is enough for swapcontext, and for a switch that pushes the registers on the stack that it
 * leaves. But each pause then reads the whole stack, and may have to move nothing.
 */
pgc_stack *pgc_stack_add(void *start, size_t size);
int pgc_stack_remove(void *start);

/*
 * Calls switch_away(argument), which moves the thread to another stack by any means, and returns
 * when this one is resumed. `stack` is the one that the caller is on, or NULL for the thread's own.
 * Meanwhile its roots are just `argument`, and the registers and frames of this call's callers.
 *
 * If switch_away never returns, remove the stack and add it again before anything else runs on it.
 * Returns 0, or -1 without having called it.
 */
int pgc_stack_park(pgc_stack *stack, void (*switch_away)(void *argument), void *argument);

/*
 * A scanner reports roots through the two calls below. `data` itself is no root.
 *
 * It runs in a pause, perhaps several times, on any thread, one call at a time. Other threads are
 * stopped at any instruction outside PGC_WITHOUT_PAUSE, so use that for each change to what it
 * reads: PGC_WITHOUT_PAUSE(vm->values[vm->count++] = value), and likewise to pop or to link a
 * frame.
 *
 * It may read memory outside the heap, write its own, and call async-signal-safe functions. It must
 * return, and must not touch objects, take a lock, or call malloc, stdio or the rest of pagegc.
 */
typedef struct pgc_scan pgc_scan;
typedef void pgc_scanner(pgc_scan *scan, void *data);

/* A pair can be added once. When pgc_scanner_remove returns, it is not running and never will. */
int pgc_scanner_add(pgc_scanner *scanner, void *data);
int pgc_scanner_remove(pgc_scanner *scanner, void *data);

/*
 * Each aligned word of readable memory, and each narrow reference if the process has those. Words
 * that are stale, or no pointers, do no harm.
 */
void pgc_scan_range(pgc_scan *scan, const void *start, size_t size);
/* One word, such as a pointer that the scanner has decoded. */
void pgc_scan_value(pgc_scan *scan, uintptr_t value);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
