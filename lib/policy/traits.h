/* SPDX-License-Identifier: MIT */
/* How a collector differs from the others, for sizing and pacing. */
#pragma once
#include "base/base.h"

/* What bounds eden, besides its share of the heap. */
enum eden_rule {
	EDEN_UNBOUNDED,
	EDEN_FITS_PAUSE,
	/* The same, but pauses stretch if they come too often, and may tenure eden in place. */
	EDEN_FOR_LATENCY,
};

enum survivor_spaces {
	SURVIVORS_FIXED,
	SURVIVORS_ELASTIC, /* if sizes adapt, they may outgrow their space at the expense of eden */
	SURVIVORS_NONE, /* what survives one collection is old */
};

/* What becomes of a thread that outruns the cycle. */
enum throttle {
	THROTTLE_NEVER,
	THROTTLE_NEAR_CAPACITY, /* it is slowed, but never stopped for good */
	THROTTLE_NEAR_LIMIT, /* and at last it waits for a cycle, in place of a full collection */
};

struct traits {
	/* Unless an option says otherwise. */
	uint64_t pause_target;
	size_t slack_percent;
	size_t small_object; /* if set, larger objects start old, in regions of their own kind */
	size_t medium_object; /* regions are made to fit this, if the heap has enough of them */
	bool adapts; /* its sizes follow what it measures */

	double planned_share; /* of pause-target: no prediction knows of a busy machine */
	uint64_t worth_sharing_ns; /* for less work, a pause that is not full wakes no helper */

	enum eden_rule eden_rule;
	enum survivor_spaces survivors;
	bool overlaps_young; /* a young collection can go on beside the program */
	bool has_eden_floor; /* the heap grows for an eden that pays for its pauses */

	bool grows_on_demand; /* the capacity follows the old generation between its collections */
	bool sweeps_before_sizing; /* a cycle reports its live data when all else is free */
	bool marks_cheaply; /* so time in pauses earns the heap no more room */
	bool trusts_growth; /* one cycle that finds next to no garbage is enough to plan for more */
	bool checks_small_heaps; /* even those are marked now and then, for old finalizers' sake */
	bool prefaults_at_start;
	bool tenures_in_place; /* young regions may become old where they are */

	enum throttle throttle;
};
