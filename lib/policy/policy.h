/* SPDX-License-Identifier: MIT */
/*
 * The sizing and pacing model: how large the heap and its spaces are, when a cycle starts, and how
 * much a thread is slowed. It is pure. Its answers follow from a collector's traits, the settings,
 * the measurements that are passed in, and what it has been told before. cycle/sizing.h connects
 * it to the heap.
 *
 * Calls must not overlap, but for the hints at the end.
 */
#pragma once
#include "base/options.h"
#include "os/limits.h"
#include "policy/costs.h"
#include "policy/traits.h"

/* The heap at one moment, in bytes. */
struct measurements {
	uint64_t now_ns;
	size_t old_used;
	size_t live; /* just after a full collection: exactly what it found, without any gap */
	size_t old_footprint; /* that, and the holes that promotion cannot fill */
	size_t promotion_holes, listed_holes; /* those that it can, and of them the listed ones */
	size_t medium_holes; /* of the footprint: those that medium objects can fill */
	size_t old_regions, used_regions, available_regions;
	size_t eden_used, survivor_used, young_residents;
	size_t inferred; /* that only inferred pointers kept in the last full collection */
	double weight; /* if live data was just counted: what a byte of it costs, from 0 to 1 */
	uint64_t procedures_ns; /* that mark procedures of old objects take in each young pause */
	unsigned int workers;
	bool can_overlap; /* collector and barrier let a young collection run beside the program */
	bool needs_whole_pauses; /* the interface does not */
	bool has_candidates; /* for mixed collections */
	uint64_t fault_ns, scan_ns; /* of one store to a watched page, and of scanning all pages */
};

struct bounds {
	size_t min, max;
	size_t comfortable; /* under a cgroup's limit, only live data takes the heap beyond this */
	size_t slack_percent; /* unless heap-slack is set */
};

/* The decisions that stand until the model is told more. */
struct sizes {
	size_t capacity, young_size, eden_size;
	size_t retained; /* memory that is worth keeping, though the capacity may be less for now */
	size_t young_room; /* that the capacity has for it, if pauses set no bound */
	size_t survivor_size, survivor_limit; /* the second is larger if they may overflow */
	unsigned int tenuring_threshold;
	/* For which a young pause may trace, before the rest goes on beside the program. */
	uint64_t young_pause_ns; /* 0, a short time, or UINT64_MAX */
	double young_budget_ns; /* what a young collection in one pause plans for */
	size_t overlap; /* that the program may allocate meanwhile, before it has to help */
	size_t traced; /* the live data that the last marking or full collection found */
	size_t old_limit; /* a larger footprint takes a collection first */
	size_t overdraft; /* beyond heap-max: see policy_overdraw */
	size_t expected_promotion; /* of the next young collection */
	size_t old_goal; /* a cycle should end before the old generation is larger */
	size_t soft_limit, soft_stretch; /* where it is late, and what is left of the plan there */
};

/* The decisions for one moment. */
struct outlook {
	size_t reserve; /* the old generation may grow by less, and leave young collections room */
	size_t free; /* in free regions, up to the heap's limit */
	uint64_t soft_lifetime_ms; /* for which a soft reference may go unread */
	bool promotion_fits;
	bool needs_check; /* so much was allocated that the figure for the live data may be stale */
	bool is_tiny; /* marking all of it takes no longer than a young pause may */
	bool is_past_plan; /* of the running cycle, and haste would free some */
	bool is_crowded_by_holes; /* those that promotion cannot fill leave eden little room */
	bool holds_idle_memory; /* just after a marking: its regions are far more than it needs */
	bool prefers_scans; /* of unwatched pages in pauses, to faults between them */
};

struct policy {
	/* Fixed at the start. */
	struct traits traits;
	const struct options *settings;
	struct bounds first_bounds;
	size_t region_size, reserved;
	size_t ceiling; /* that no overdraft passes */
	uint64_t pause_target;
	double pause_budget; /* what a pause plans for */

	struct bounds bounds;
	struct sizes sizes;

	/* Its history. Each part has the file of its name. */
	struct costs costs;
	struct {
		size_t planned; /* for the live data, when that was last measured */
		size_t peak; /* the largest since then */
		double weight;
		size_t allocated, patience; /* since then; see capacity_needs_check */
		struct forecast promoted; /* by each young collection */
		/* Promoted since the last marking, and between the two before. */
		size_t tenured, tenured_last_cycle;
		size_t prepared_at; /* old regions, for policy_growth_to_prepare */
		size_t old_at_marking, old_at_overdraft;
		size_t last_freed; /* by the last cycle */
		bool is_growing; /* the last cycle found next to no garbage */
	} capacity;
	struct {
		size_t least, most;
		bool tenures_in_place; /* the next young pause */
		unsigned int in_place_in_a_row;
	} eden;
	struct {
		size_t run, left; /* bytes that become old unmarked, and the rest of those */
	} tenuring;
	struct {
		struct forecast work_ns_per_byte,
			added_ns; /* the second by faults, less the pause */
		bool is_long; /* the last one's tracing */
		double credit_ns; /* what it has saved the program lately */
		uint64_t retry_ns; /* it is not tried before, after a loss at this pace: */
		double losing_ns_per_byte;
		uint64_t last_ns;
	} overlap;
	struct {
		double growth; /* multiplies the room that live data gets; 1 at least */
		size_t eden_wanted; /* eden leaves the rest of its share unused */
		double survivor_share; /* of the young generation, for each survivor space */
		uint64_t since_ns, paused_ns; /* from the last full collection or marking on */
		uint64_t last_young_ns; /* when the last young collection ended */
		struct forecast young_share;
		unsigned int retry_in, retry_interval; /* young collections until ageing resumes */
	} adaptive;
	struct {
		struct forecast bytes_per_ns; /* by which the old generation grows */
		struct forecast marking_ns;
		uint64_t marking_began_ns, patience_ns;
		uint64_t measured_ns; /* when the live data last was */
		uint64_t sampled_ns; /* 0 if memory has been freed since */
		size_t footprint; /* as of then */
		unsigned int whole_cycles_due, last_whole_cycles; /* before the next partial one */
		size_t floor; /* below this a cycle would find too little that the last did not */
	} pacing;
};

/* The option heap-max, or its default. */
size_t policy_heap_max(const struct limits *limits, const struct options *settings);
/* Derives the bounds. The settings must stay. Returns 0, or -1 through fail(). */
int policy_init(struct policy *policy, const struct traits *traits, const struct options *settings,
		const struct limits *limits);

/* Each of these changes `sizes`. `wanted` is what an allocation waits for in the old generation. */
void policy_start(struct policy *policy, const struct measurements *now);
void policy_after_young(struct policy *policy, const struct measurements *now,
			const struct young_sample *sample, size_t wanted);
/* `traced` is `old_live` without what became old during the marking. */
void policy_after_marking(struct policy *policy, const struct measurements *now, size_t traced,
			  size_t old_live);
void policy_after_full(struct policy *policy, const struct measurements *now, size_t wanted,
		       bool was_asked_for, uint64_t pause_ns);
/* For a program that has wishes later. The first bounds only narrow. */
void policy_rebound(struct policy *policy, const struct measurements *now, struct bounds wish);
/*
 * A hidden pointer is only inferred, and most inferences are false. What they alone keep cannot be
 * freed, but must not take the program's room, so the heap may pass its limit by that much. This
 * comes before an allocation fails, after a full collection. Returns whether it made room.
 */
bool policy_overdraw(struct policy *policy, const struct measurements *now, size_t wanted);
/* Before memory is claimed: takes back what may no longer be due. */
void policy_repay(struct policy *policy, size_t old_used);

/* After a young collection: for how many more old bytes the memory should be touched ahead. */
size_t policy_growth_to_prepare(struct policy *policy, const struct measurements *now);

struct outlook policy_outlook(const struct policy *policy, const struct measurements *now);
/* Before each young collection, if traits say overlaps_young: sizes.young_pause_ns, up to date. */
uint64_t policy_young_pause_ns(struct policy *policy, const struct measurements *now);
/* At each young collection, if it can tenure in place. `may` is the collector's consent. */
bool policy_tenures_in_place(struct policy *policy, bool may);
/* Whether the young collection with which the last pause of a cycle of cells begins does so. */
bool policy_tenures_at_remark(const struct policy *policy, const struct measurements *now);
/*
 * If it consents and the pause copies: after how long that gives up and tenures in place, or 0 for
 * never. It does not before the second has been copied, and always at the third.
 */
uint64_t policy_copying_ns(const struct policy *policy, const struct measurements *now);
size_t policy_least_copying(const struct policy *policy);
size_t policy_most_copying(const struct policy *policy);
/* Whether the program has time to spare, so that extra work is worth a briefer young pause. */
bool policy_has_brief_pause(const struct policy *policy, const struct measurements *now);
/* Before each: the time that the program has since spent on what the last one left to it. */
void policy_after_refining(struct policy *policy, uint64_t ns);

/*
 * A cycle starts in time to end before the old generation reaches its goal. Ask at each young
 * collection at which one could start. The second answers so whatever marking-trigger says.
 */
bool policy_wants_cycle(struct policy *policy, const struct measurements *now, size_t wanted);
bool policy_needs_cycle(struct policy *policy, const struct measurements *now, size_t wanted);
/* When one is due: what it should mark, if `recent` bytes were tenured in place since the last. */
enum cycle_extent { EXTENT_NOT_YET, EXTENT_RECENT, EXTENT_WHOLE };
enum cycle_extent policy_choose_extent(struct policy *policy, const struct measurements *now,
				       size_t recent);
/* In place of policy_after_marking, if it marked only those. */
void policy_after_partial_marking(struct policy *policy, size_t recent, size_t traced);
void policy_cycle_begins(struct policy *policy, const struct measurements *now);
/*
 * For how long the program helps the marker of cells before a young collection; and how much longer
 * a pause that has taken `spent_ns` may mark, to end the marking of cells, or that of old regions,
 * where `rescanned` bytes of cards change all the time.
 * The time grows with each try of a cycle, so that every cycle ends.
 */
uint64_t policy_assist_ns(struct policy *policy);
uint64_t policy_cell_remark_ns(struct policy *policy, uint64_t spent_ns);
uint64_t policy_remark_ns(const struct policy *policy, uint64_t spent_ns, size_t rescanned,
			  unsigned int failed_tries);

/* The same for a pause that follows rounds of cards, the last of which took `round_ns`. */
uint64_t policy_short_pause_ns(const struct policy *policy, uint64_t round_ns,
			       unsigned int failed_tries);
/* A thread that outruns a young collection helps so long, and may then take so much of `room`. */
#define POLICY_HELP_NS (400 * NS_PER_US)
size_t policy_bytes_per_help(const struct policy *policy, size_t room, unsigned int earlier_helps);
/* For which a pause may whiten or sweep, before that goes on beside the program. */
uint64_t policy_table_work_ns(const struct policy *policy);

/* The rest are hints that any thread may ask for. `footprint` is the old generation's. */

/* How far that may grow before young collections lack room. */
size_t policy_headroom(const struct policy *policy, size_t footprint);
/* The end of the headroom, in which THROTTLE_NEAR_LIMIT acts. */
size_t policy_last_stretch(const struct policy *policy);
/* What a thread owes for taking so many bytes in a cycle, and the most that it sleeps at once. */
double policy_delay_ns(const struct policy *policy, size_t footprint, size_t bytes,
		       bool starts_old);
double policy_longest_delay_ns(const struct policy *policy, size_t footprint);
/* Whether the last marking is so long ago that data may have died unnoticed. */
bool policy_is_overdue(const struct policy *policy, size_t footprint, uint64_t now_ns);
