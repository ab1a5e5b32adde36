/* SPDX-License-Identifier: MIT */
/* Memory and time. All of it may be called in a pause or from a signal handler. */
#pragma once
#include "os/wait.h"

#define OS_PAGE_SHIFT 12
#define OS_PAGE_SIZE ((size_t)1 << OS_PAGE_SHIFT)
#define OS_HUGE_PAGE_SIZE (2 * MIB)

/* Zeroed private memory that costs nothing until it is touched. NULL with errno on failure. */
void *os_map(size_t size);
void *os_map_aligned(size_t size, size_t alignment);
/* The same at a given place. It fails with EEXIST if any of that is taken. */
bool os_map_at(struct range range);
/* Like realloc, for memory from os_map. NULL leaves the old mapping as it was. */
void *os_remap(void *memory, size_t old_size, size_t new_size);
void os_unmap(void *memory, size_t size);
/* Zeroes private memory, by giving its whole pages back to the kernel. */
void os_discard(void *memory, size_t size);
/* Has the kernel back the memory now, if it will. Other threads may be using it. */
void os_populate(void *memory, size_t size);
void os_prefer_huge_pages(void *memory, size_t size);
void os_avoid_huge_pages(void *memory, size_t size);

/* CLOCK_MONOTONIC. */
uint64_t os_now_ns(void);
/* What all threads of the process have used. It takes a system call. */
uint64_t os_cpu_ns(void);
