// SPDX-License-Identifier: MIT
/* What the kernel does with the heap for a thread that is parked in a call. */
#include "heap/heap.h"
#include "heap/model.h"
#include "os/os.h"
#include "os/peek.h"
#include "os/system_call.h"
#include "roots/scan.h"
#include "thread/waits.h"

#include <errno.h>
#include <limits.h>
#include <sys/socket.h>

/* Old requests of ioctl do not state their size. Their structs are smaller than this. */
enum { UNSIZED_REQUEST = 256, VECTOR_BATCH = 16 };

struct walk {
	void (*visit)(struct walk *walk);
	struct range buffer; /* that is being visited; it begins in the heap */
	const struct transfer *transfer;
	struct root_visitor *visitor;
	size_t bytes_left;
};

static void walk_buffer(struct walk *walk, uintptr_t start, size_t size)
{
	size = min_size(size, walk->bytes_left);
	walk->bytes_left -= walk->bytes_left == SIZE_MAX ? 0 : size;
	if (!size || !range_contains(heap_range(), start))
		return;
	walk->buffer = (struct range){ start, start + min_size(size, heap_range().end - start) };
	walk->visit(walk);
}

/* It peeks, since the program may have passed a bad address and expect EFAULT. */
static void walk_vector(struct walk *walk, uintptr_t vector, size_t count)
{
	struct iovec batch[VECTOR_BATCH];
	size_t size = min_size(count, IOV_MAX) * sizeof(*batch);

	for (size_t done = 0; done < size; done += sizeof(batch)) {
		size_t copied = os_peek(batch, vector + done, min_size(size - done, sizeof(batch)));

		for (size_t i = 0; i < copied / sizeof(*batch); i++)
			walk_buffer(walk, (uintptr_t)batch[i].iov_base, batch[i].iov_len);
	}
}

static void walk_messages(struct walk *walk, uintptr_t address, size_t count)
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

static void walk_transfer(struct walk *walk, size_t count)
{
	const struct transfer *transfer = walk->transfer;

	if (transfer->form == TRANSFER_VECTOR)
		walk_vector(walk, transfer->address, count);
	else if (transfer->form == TRANSFER_MESSAGE || transfer->form == TRANSFER_MESSAGES)
		walk_messages(walk, transfer->address, count);
	else
		walk_buffer(walk, transfer->address, count);
}

/* To update a slot could undo the kernel's store, so what the slots hold must stay in place. */
static void pin_referents(uintptr_t object, void *argument)
{
	const struct walk *walk = argument;
	uintptr_t end = min_size(walk->buffer.end, object + object_model->size(object));

	if (object_model->header(object) & (HEADER_POINTERS | HEADER_LAYOUT))
		scan_words((struct range){ align_down(walk->buffer.start, sizeof(void *)),
					   align_up(end, sizeof(void *)) },
			   walk->visitor);
}

/* The kernel copied the buffer's address as the call began, and would not see it updated. */
static void pin(struct walk *walk)
{
	uintptr_t start = walk->buffer.start;

	scan_values(&start, 1, walk->visitor);
	if (walk->transfer->is_incoming)
		object_model->each_held((struct range){ start, start + 1 }, false, pin_referents,
					walk);
}

void scan_transfer(const struct transfer *transfer, struct root_visitor *visitor)
{
	struct walk walk = { pin, .transfer = transfer, .visitor = visitor,
			     .bytes_left = SIZE_MAX };
	size_t least = transfer->form == TRANSFER_REQUEST ? UNSIZED_REQUEST : 0;

	if (object_model && object_model->can_move)
		walk_transfer(&walk, max_size(transfer->count, least));
}

static void redirty(struct walk *walk)
{
	for (uintptr_t at = walk->buffer.start; at < walk->buffer.end;
	     at = align_up(at + 1, OS_PAGE_SIZE))
		os_rewrite_byte(at);
}

/*
 * A barrier may forget what is written during a pause, and a program may send itself a pointer
 * through a pipe. Something else keeps that object until the call returns, so now is soon enough.
 */
void transfer_redirty(const struct transfer *transfer, long result)
{
	/* Some calls return an int, and none transfers over INT_MAX bytes. */
	int received = (int)result;
	bool counts_bytes = transfer->form == TRANSFER_BYTES || transfer->form == TRANSFER_VECTOR ||
			    transfer->form == TRANSFER_MESSAGE;
	struct walk walk = { redirty, .transfer = transfer,
			     .bytes_left = counts_bytes ? (size_t)received : SIZE_MAX };
	int saved_errno = errno;

	if (transfer->is_incoming && received >= 0)
		walk_transfer(&walk, transfer->form == TRANSFER_MESSAGES ? (size_t)received :
									   transfer->count);
	errno = saved_errno;
}
