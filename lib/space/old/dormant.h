/* SPDX-License-Identifier: MIT */
/*
 * A few objects that cannot move hold a whole region, and enough such regions leave none for a
 * large object. A dormant region is an old one whose free pages went back to the kernel: nothing is
 * allocated in it, and those pages do not count against heap-max.
 */
#pragma once

/*
 * At the end of a full collection: every region that is mostly free pages goes dormant, and
 * so do the unused ends of large objects' regions.
 */
void dormant_make(void);

/* After marking: as many as heap-max has room for become ordinary regions again. */
void dormant_wake(void);
