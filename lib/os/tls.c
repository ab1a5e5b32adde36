// SPDX-License-Identifier: MIT
#include "os/tls.h"

#include "os/loader.h"
#include "os/peek.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>

/* Beyond any real count of modules, and below any address that free() leaves in its place. */
enum { MAX_MODULES = 1 << 20 };

/* Offsets are from the thread pointer, and the same in every thread. */
static struct {
	size_t static_size; /* the blocks lie below the descriptor, which the pointer leads to */
	/* The C library's block is in every vector, which tells a vector from other memory. */
	size_t libc_module;
	ptrdiff_t libc_block;
	ptrdiff_t key_blocks; /* an array of pointers */
	size_t key_block_size;
	size_t cancel_flags; /* from the descriptor; 0 until it is known */
} layout;

struct range tls_static_range(uintptr_t thread)
{
	return (struct range){ thread - layout.static_size, thread };
}

struct range tls_key_block(uintptr_t thread, size_t index)
{
	uintptr_t block = load_acquire(((uintptr_t *)(thread + layout.key_blocks))[index]);

	return (struct range){ block, block ? block + layout.key_block_size : 0 };
}

uintptr_t tls_vector(uintptr_t thread)
{
	/* The descriptor's second word points to the vector's second entry. */
	return load_acquire(((uintptr_t *)thread)[1]) - sizeof(struct dtv_entry);
}

size_t tls_vector_length(uintptr_t thread, uintptr_t vector)
{
	if (os_peek_word(dtv_entry_address(vector, layout.libc_module)) !=
	    thread + layout.libc_block)
		return 0;

	size_t length = os_peek_word(vector);

	return length >= layout.libc_module && length < MAX_MODULES ? length : 0;
}

/* Stops at a block that the loader reports and the vector lacks. */
static int check_module(struct dl_phdr_info *object, size_t size, void *unused)
{
	uintptr_t thread = (uintptr_t)__builtin_thread_pointer();
	uintptr_t block = (uintptr_t)object->dlpi_tls_data;

	(void)size;
	(void)unused;
	if (!block)
		return 0;
	if ((uintptr_t)&errno - block < range_size(loader_segment(object, PT_TLS, 0))) {
		layout.libc_module = object->dlpi_tls_modid;
		layout.libc_block = block - thread;
	}
	return os_peek_word(dtv_entry_address(tls_vector(thread), object->dlpi_tls_modid)) != block;
}

/* glibc exports this function and the descriptor's size for debuggers and sanitizers. */
size_t tls_static_size(void)
{
	void (*get_static_info)(size_t *, size_t *) =
		dlsym(RTLD_DEFAULT, "_dl_get_tls_static_info");
	size_t size = 0, alignment;

	if (get_static_info)
		get_static_info(&size, &alignment);
	return size;
}

/* How glibc describes a field to debuggers. */
struct field {
	uint32_t bits, count, offset;
};

static bool find_key_blocks(uintptr_t thread)
{
	const struct field *blocks = dlsym(RTLD_DEFAULT, "_thread_db_pthread_specific");
	const uint32_t *size = dlsym(RTLD_DEFAULT, "_thread_db_sizeof_pthread_key_data_level2");

	if (!blocks || !size ||
	    (size_t)blocks->bits * blocks->count != TLS_KEY_BLOCKS * sizeof(void *) * CHAR_BIT)
		return false;
	layout.key_blocks = (ptrdiff_t)(pthread_self() + blocks->offset - thread);
	layout.key_block_size = *size;
	return true;
}

bool tls_cancellation_is_due(void)
{
	enum { DISABLED = 0x01, CANCELLED = 0x08, EXITING = 0x10 };
	const size_t offset = READ_ONCE(layout.cancel_flags);
	const int flags = offset ? READ_ONCE(*(int *)(pthread_self() + offset)) : 0;

	return (flags & (DISABLED | CANCELLED | EXITING)) == CANCELLED;
}

int tls_init(void)
{
	const struct field *cancel = dlsym(RTLD_DEFAULT, "_thread_db_pthread_cancelhandling");
	const uint32_t *descriptor_size = dlsym(RTLD_DEFAULT, "_thread_db_sizeof_pthread");
	uintptr_t thread = (uintptr_t)__builtin_thread_pointer();
	size_t size = tls_static_size();

	if (!size || !descriptor_size || !cancel || !find_key_blocks(thread))
		return fail(ENOTSUP, "this C library does not say where its thread-locals are");
	layout.static_size = size - *descriptor_size;
	WRITE_ONCE(layout.cancel_flags, cancel->offset);
	if (dl_iterate_phdr(check_module, NULL) || !tls_vector_length(thread, tls_vector(thread)) ||
	    !range_contains(tls_static_range(thread), (uintptr_t)&errno) ||
	    !range_contains(tls_static_range(thread), thread + layout.libc_block) ||
	    !os_is_mapped(tls_static_range(thread)))
		return fail(ENOTSUP, "this C library lays out thread-locals in an unknown way");
	return 0;
}
