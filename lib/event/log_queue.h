/* SPDX-License-Identifier: MIT */
/*
 * A bounded queue of lines, with many producers and one consumer. A producer that is stopped
 * halfway holds up the consumer, and no other producer.
 */
#pragma once
#include "base/base.h"

#define LOG_QUEUE_SIZE MIB

/* Empties the queue, which nobody may be using. Returns false if there is no memory for it. */
bool log_queue_reset(void);

/* The line ends in its only newline, and holds no zero. Returns false if there is no room. */
bool log_queue_put(const char *line, size_t length);

/* Bytes that were put, or are being put, and are not taken yet. */
size_t log_queue_length(void);
bool log_queue_has_line(void);
/* Moves out as many whole lines as fit, and returns their length. */
size_t log_queue_take(char *to, size_t room);
