// SPDX-License-Identifier: MIT
/* What the kernel does with the heap for a thread that is parked in a call. */
#include "heap/heap.h"
#include "os/os.h"
#include "os/peek.h"
#include "os/system_call.h"
#include "thread/scan.h"
#include "thread/waits.h"

#include <limits.h>
#include <sys/socket.h>

/* Old requests of ioctl do not state their size. Their structs are smaller than this. */
enum { UNSIZED_REQUEST = 256 };

/* The program may have passed a bad address, and expect EFAULT. */
static void scan_if_in_heap(uintptr_t address, size_t size, struct root_visitor *visitor)
{
	/* Any other place is a root already, or not the collector's to update. */
	if (range_contains(heap_range(), address))
		scan_words_warily((struct range){ address, address + size }, visitor);
}

static void scan_vector(uintptr_t vector, size_t count, struct root_visitor *visitor)
{
	scan_if_in_heap(vector, min_size(count, IOV_MAX) * sizeof(struct iovec), visitor);
}

static void scan_messages(uintptr_t address, size_t count, struct root_visitor *visitor)
{
	struct msghdr message;

	for (count = min_size(count, IOV_MAX);
	     count-- && os_peek(&message, address, sizeof(message)) == sizeof(message);
	     address += sizeof(struct mmsghdr)) {
		const uintptr_t buffers[] = { (uintptr_t)message.msg_name,
					      (uintptr_t)message.msg_iov,
					      (uintptr_t)message.msg_control };

		scan_values(buffers, ARRAY_SIZE(buffers), visitor);
		scan_vector((uintptr_t)message.msg_iov, message.msg_iovlen, visitor);
	}
}

/* The kernel copies these addresses as the call begins, and would not see them updated. */
void scan_transfer(const struct transfer *transfer, struct root_visitor *visitor)
{
	switch (transfer->form) {
	case TRANSFER_REQUEST:
		scan_if_in_heap(transfer->address, max_size(transfer->count, UNSIZED_REQUEST),
				visitor);
		break;
	case TRANSFER_VECTOR:
		scan_vector(transfer->address, transfer->count, visitor);
		break;
	case TRANSFER_MESSAGE:
	case TRANSFER_MESSAGES:
		scan_messages(transfer->address, transfer->count, visitor);
		break;
	default:
		break;
	}
}

static void redirty(uintptr_t address, size_t size)
{
	if (!range_contains(heap_range(), address))
		return;
	for (uintptr_t at = address; at - address < size && at < heap_range().end;
	     at = align_up(at + 1, OS_PAGE_SIZE))
		os_rewrite_byte(at);
}

static void redirty_vector(const struct iovec *vector, size_t count, size_t received)
{
	for (size_t i = 0; i < count && received; i++) {
		size_t size = min_size(vector[i].iov_len, received);

		redirty((uintptr_t)vector[i].iov_base, size);
		received -= size;
	}
}

/*
 * A barrier may forget what is written during a pause, and a program may send itself a pointer
 * through a pipe. Something else keeps that object until the call returns, so now is soon enough.
 */
void transfer_redirty(const struct transfer *transfer, long result)
{
	const struct mmsghdr *messages = (const void *)transfer->address;

	/* Some calls return an int, and none transfers over INT_MAX bytes. */
	if (!transfer->is_incoming || (int)result < 0)
		return;

	size_t received = (int)result;

	switch (transfer->form) {
	case TRANSFER_BYTES:
		redirty(transfer->address, min_size(transfer->count, received));
		break;
	case TRANSFER_VECTOR:
		redirty_vector((const void *)transfer->address, transfer->count, received);
		break;
	case TRANSFER_MESSAGE:
		redirty_vector(messages->msg_hdr.msg_iov, messages->msg_hdr.msg_iovlen, received);
		break;
	case TRANSFER_MESSAGES:
		for (size_t i = 0; i < received; i++)
			redirty_vector(messages[i].msg_hdr.msg_iov, messages[i].msg_hdr.msg_iovlen,
				       messages[i].msg_len);
		break;
	default:
		redirty(transfer->address, transfer->count);
	}
}
