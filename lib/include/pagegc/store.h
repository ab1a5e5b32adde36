/* SPDX-License-Identifier: MIT */
/* PGC_STORE. Included by <pagegc.h>. */
#ifndef PAGEGC_STORE_H
#define PAGEGC_STORE_H

#define PGC_STORE(slot, value) ((slot) = (value))

#endif
