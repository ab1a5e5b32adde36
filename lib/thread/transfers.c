// SPDX-License-Identifier: MIT
/* What the kernel does with the heap and the roots for a thread that is in a call. */
#include "barrier/page_watch.h"
#include "heap/heap.h"
#include "os/os.h"
#include "os/peek.h"
#include "os/system_call.h"
#include "thread/waits.h"

#include <limits.h>
#include <sys/socket.h>

enum { VECTOR_BATCH = 16 };

static void walk_buffer(struct transfer_walk *walk, uintptr_t start, size_t size)
{
	size = min_size(size, walk->bytes_left);
	walk->bytes_left -= walk->bytes_left == SIZE_MAX ? 0 : size;
	if (size && walk->visit_outside && !range_contains(heap_range(), start))
		walk->visit_outside((struct range){ start, start + size });
	if (!size || !range_contains(heap_range(), start))
		return;
	walk->buffer = (struct range){ start, start + min_size(size, heap_range().end - start) };
	walk->visit(walk);
}

/* It peeks, since the program may have passed a bad address and expect EFAULT. */
static void walk_vector(struct transfer_walk *walk, uintptr_t vector, size_t count)
{
	struct iovec batch[VECTOR_BATCH];
	size_t size = min_size(count, IOV_MAX) * sizeof(*batch);

	for (size_t done = 0; done < size; done += sizeof(batch)) {
		size_t copied = os_peek(batch, vector + done, min_size(size - done, sizeof(batch)));

		for (size_t i = 0; i < copied / sizeof(*batch); i++)
			walk_buffer(walk, (uintptr_t)batch[i].iov_base, batch[i].iov_len);
	}
}

static void walk_messages(struct transfer_walk *walk, uintptr_t address, size_t count)
{
	struct msghdr message;

	for (count = min_size(count, IOV_MAX);
	     count-- && os_peek(&message, address, sizeof(message)) == sizeof(message);
	     address += sizeof(struct mmsghdr)) {
		walk_vector(walk, (uintptr_t)message.msg_iov, message.msg_iovlen);
		walk_buffer(walk, (uintptr_t)message.msg_iov, 1);
		walk_buffer(walk, (uintptr_t)message.msg_name, message.msg_namelen);
		walk_buffer(walk, (uintptr_t)message.msg_control, message.msg_controllen);
	}
}

void transfer_walk(struct transfer_walk *walk, const struct transfer *transfer, size_t count)
{
	if (transfer->form == TRANSFER_VECTOR)
		walk_vector(walk, transfer->address, count);
	else if (transfer->form == TRANSFER_MESSAGE || transfer->form == TRANSFER_MESSAGES)
		walk_messages(walk, transfer->address, count);
	else
		walk_buffer(walk, transfer->address, count);
}

static void redirty(struct transfer_walk *walk)
{
	for (uintptr_t at = walk->buffer.start; at < walk->buffer.end;
	     at = align_up(at + 1, OS_PAGE_SIZE))
		os_rewrite_byte(at);
}

/*
 * A barrier may forget what is written during a pause, and a program may send itself a pointer
 * through a pipe. Something else keeps that object until the call returns, so now is soon enough.
 * A harvest misses a call that has pinned its buffer, as a read from FUSE or 9p may without
 * O_DIRECT.
 */
void transfer_redirty(const struct transfer *transfer, long result)
{
	/* Some calls return an int, and none transfers over INT_MAX bytes. */
	int received = (int)result;
	bool counts_bytes = transfer->form == TRANSFER_BYTES || transfer->form == TRANSFER_VECTOR ||
			    transfer->form == TRANSFER_MESSAGE;
	struct transfer_walk walk = { redirty,
				      .bytes_left = counts_bytes ? (size_t)received : SIZE_MAX };
	size_t count = transfer->form == TRANSFER_MESSAGES ? (size_t)received : transfer->count;

	KEEP_ERRNO;
	if (counts_bytes)
		walk.visit_outside = page_watch_redirty;
	if (transfer->is_incoming && received >= 0)
		transfer_walk(&walk, transfer, count);
}
