/* SPDX-License-Identifier: MIT */
#pragma once

/* Under the heap lock: a list of arrays, linked by their first slots. The others are handles. */
void **handle_chunks(void);
