// SPDX-License-Identifier: MIT
/*
 * A ring of text in which free bytes are zero. A producer reserves its bytes by advancing `head`,
 * and stores the first of them last: a line is whole once its first byte is not zero.
 */
#include "event/log_queue.h"

#include "os/os.h"

static char *ring;
static uint64_t head, tail;

static char *byte_at(uint64_t position)
{
	return &ring[position % LOG_QUEUE_SIZE];
}

bool log_queue_reset(void)
{
	head = tail = 0;
	if (ring)
		os_discard(ring, LOG_QUEUE_SIZE);
	else
		ring = os_map(LOG_QUEUE_SIZE);
	return ring != NULL;
}

bool log_queue_put(const char *line, size_t length)
{
	uint64_t start = READ_ONCE(head);

	do {
		/* Acquire: the consumer has zeroed every byte before the tail. */
		if (start + length > load_acquire(tail) + LOG_QUEUE_SIZE)
			return false;
	} while (!compare_exchange(head, &start, start + length, __ATOMIC_RELAXED));
	for (size_t i = 1; i < length; i++)
		*byte_at(start + i) = line[i];
	store_release(*byte_at(start), line[0]);
	return true;
}

size_t log_queue_length(void)
{
	uint64_t taken = load_acquire(tail);

	return READ_ONCE(head) - taken;
}

bool log_queue_has_line(void)
{
	return load_acquire(*byte_at(tail)) != '\0';
}

size_t log_queue_take(char *to, size_t room)
{
	size_t taken = 0;

	while (log_queue_has_line()) {
		size_t length = 1;

		while (*byte_at(tail + length - 1) != '\n')
			length++;
		if (length > room - taken)
			break;
		for (size_t i = 0; i < length; i++) {
			to[taken++] = *byte_at(tail + i);
			*byte_at(tail + i) = '\0';
		}
		store_release(tail, tail + length);
	}
	return taken;
}
