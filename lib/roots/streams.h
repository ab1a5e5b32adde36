/* SPDX-License-Identifier: MIT */
#pragma once

/* Makes stdio wait as read and write do. Where the C library is laid out otherwise, it stays as is.
 */
void streams_park_in_waits(void);
