// SPDX-License-Identifier: MIT
#include "os/sanitizer.h"

/* NULL unless the program has that sanitizer's runtime. */
#define OPTIONAL __attribute__((weak, visibility("default")))

OPTIONAL void *__asan_get_current_fake_stack(void);
OPTIONAL void *__asan_addr_is_in_fake_stack(void *stack, void *address, void **start, void **end);
OPTIONAL void __lsan_register_root_region(const void *start, size_t size);
OPTIONAL void __tsan_acquire(void *address);
OPTIONAL void __msan_unpoison(const volatile void *start, size_t size);

bool sanitizer_checks_addresses(void)
{
	return __asan_get_current_fake_stack;
}

bool sanitizer_checks_leaks(void)
{
	return __lsan_register_root_region;
}

int sanitizer_check_support(void)
{
	/* A build for ThreadSanitizer is for the library's own tests, which stop no thread. */
#ifndef __SANITIZE_THREAD__
	if (__tsan_acquire || __msan_unpoison)
		return fail(
			ENOTSUP,
			"a program built with -fsanitize=%s cannot use the heap: its shadow memory would outlast the objects that are freed or moved; -fsanitize=address works",
			__tsan_acquire ? "thread" : "memory");
#endif
	return 0;
}

void *sanitizer_fake_stack(void)
{
	return unlikely(__asan_get_current_fake_stack) ? __asan_get_current_fake_stack() : NULL;
}

struct range sanitizer_fake_frame(void *fake_stack, uintptr_t address)
{
	void *start, *end;

	if (!fake_stack || !__asan_addr_is_in_fake_stack(fake_stack, (void *)address, &start, &end))
		return (struct range){ 0 };
	return (struct range){ (uintptr_t)start, (uintptr_t)end };
}

void sanitizer_add_leak_roots(struct range range)
{
	__lsan_register_root_region((void *)range.start, range_size(range));
}
