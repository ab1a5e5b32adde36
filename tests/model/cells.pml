/* SPDX-License-Identifier: MIT */
/*
 * The protocol of lib/concurrent/cell_marker.h. Three cells have one slot each. Two share a block
 * and its card, and the third has its own. The program has two roots. Collections never end.
 *
 * It is built twice. Without CYCLES there are only young collections, and the program may run in the
 * middle of a card. With CYCLES it has the old marker too. For the sake of its size it then has no
 * claimed blocks and no lazy young sweep, and a slice is a card or a cell and what follows from it.
 *
 * The model does more than the library: its steps come in any order that their guards allow, and a
 * card is pending whether it is noted or queued. tests/model/check sets MUTANT to choose a mistake.
 */
#define CELLS 3
#define BLOCKS 2
#define NIL 0
#define STALE 4 /* what a dead cell holds, or one that has yet to be handed out */

#define block_of(cell) ((cell) / 3)
#define first_of(block) (1 + 2 * (block))
#define last_of(block) (2 + (block))

#define CLOSING_DROPS_CARDS 1
#define HARVEST_SKIPS_CLOSED 2
#define HARVEST_IS_NOT_REMEMBERED 3
#define REARMS_UNREPORTED 4
#define END_FORGETS_REMEMBERED 5
#define SKIPS_YOUNG_SOURCES 6
#define DEQUEUES_AFTER_SCAN 7
#define SCANS_CLAIMED 8
#define FORGETS_CLAIMED 9
#define CLAIMS_AFTER_USE 10
#define READS_CLAIM_FIRST 11
#define UNCLAIMS_EARLY 12
#define PAUSE_KEEPS_CLAIMS 13
#define DROPS_STACKS 14
#define REMARK_SKIPS_HARVEST 15
#define REMARK_SKIPS_ROOTS 16
#define REMARK_NEVER_FAILS 17
#define SWEEPS_YOUNG_TOO 18
#define HARVEST_SKIPS_CYCLE 19
#define CLOSING_DOES_NOT_SHARE 20
#define COVERING_DOES_NOT_SHARE 21
#define REMARK_IGNORES_YOUNG 22
#define RECORDS_AFTER_WHITENING 23
#define MARKS_WHILE_WHITENING 24
#define SCANS_DEAD 25

/* These stay false. They give the assertions their names. */
bit lost_object, reads_stale, broken_invariant;

byte mutant;

mtype = { FREE, YOUNG, CLOSED, OLD, WHITE, IDLE, WHITENS, MARKS, COVERS, SWEEPS };

mtype state[CELLS + 1];
byte word[CELLS + 1], root[2];
bit is_gray[CELLS + 1], is_claimed[BLOCKS];

/* A page is open if it has been written, or is not watched. A harvest reports it either way. */
bit is_open[BLOCKS], young_cards[BLOCKS], closed_cards[BLOCKS], cycle_cards[BLOCKS];

mtype young_step = IDLE, cycle_step = IDLE;
bit is_claiming; /* under the heap lock */

/* Scratch, within one step. */
hidden byte b, c, n, at;

#define any_cell(test) (test(1) || test(2) || test(3))
#define gray(cell) is_gray[cell]
#define closed(cell) (state[cell] == CLOSED)
#define white(cell) (state[cell] == WHITE)
#define unused(cell) (state[cell] == YOUNG && word[cell] == STALE)
#define has_free(block) (state[first_of(block)] == FREE || state[last_of(block)] == FREE)
#define has_unused(block) (unused(first_of(block)) || unused(last_of(block)))

#define may_pause (!is_claiming && !any_cell(gray))
#define cycle_marks (cycle_step == MARKS || cycle_step == COVERS)
#define cycle_records (cycle_marks || (cycle_step == WHITENS && mutant != RECORDS_AFTER_WHITENING))

/* The program */

#define held(cell) (root[0] == cell || root[1] == cell)
#define leads_to(from, cell) \
	(from != NIL && (word[from] == cell || (word[from] != STALE && word[word[from]] == cell)))
#define is_reachable(cell) (held(cell) || leads_to(root[0], cell) || leads_to(root[1], cell))

/* A pointer in garbage can only make the marker reach a cell, which it may do at any time. */
inline forget_garbage()
{
	for (c : 1 .. CELLS) {
		word[c] = (is_reachable(c) || word[c] == STALE -> word[c] : NIL)
	}
	skip
}

/* The two are alike, so they are kept in order, and hold no cell twice. */
inline set_root(which, cell)
{
	n = cell;
	at = (root[1 - (which)] == n -> NIL : root[1 - (which)]);
	root[0] = (n < at -> n : at);
	root[1] = (n < at -> at : n);
	forget_garbage()
}

inline store(cell, value)
{
	word[cell] = value;
	is_open[block_of(cell)] = 1
}

inline use_free_cells(block)
{
	for (c : first_of(block) .. last_of(block)) {
		state[c] = (state[c] == FREE -> YOUNG : state[c])
	}
}

inline claim(block)
{
	d_step {
		has_free(block) && !is_claimed[block] && !is_claiming ->
		is_claiming = 1;
		if
		:: mutant == CLAIMS_AFTER_USE -> use_free_cells(block)
		:: else -> is_claimed[block] = 1
		fi;
		skip
	};
	d_step { use_free_cells(block); is_claimed[block] = 1; is_claiming = 0 }
}

inline unclaim(block)
{
	d_step {
		is_claimed[block] && (!has_unused(block) || mutant == UNCLAIMS_EARLY) ->
		is_claimed[block] = 0
	}
}

#define ROOT_STEPS(me) \
	:: d_step { root[me] != NIL -> set_root(me, NIL) } \
	:: d_step { root[me] != NIL -> set_root(me, word[root[me]]) } \
	:: d_step { root[me] != NIL -> set_root(1 - me, word[root[me]]) } \
	:: d_step { root[me] != NIL -> store(root[me], root[1 - me]); forget_garbage() }

#ifdef CYCLES
#define is_available(cell) (state[cell] == FREE)
#else
#define is_available(cell) unused(cell)
#endif

#define ALLOCATION(cell) \
	:: d_step { \
		is_available(cell) && root[0] == NIL -> \
		state[cell] = YOUNG; store(cell, NIL); set_root(0, cell) \
	   }

/* Each step touches one word of the heap, so this stands for two threads as well as for one. */
proctype program()
{
	do
	ROOT_STEPS(0)
	ROOT_STEPS(1)
	ALLOCATION(1)
	ALLOCATION(2)
	ALLOCATION(3)
#ifndef CYCLES
	:: claim(0)
	:: claim(1)
	:: unclaim(0)
	:: unclaim(1)
#endif
	od
}

/* Cards */

inline harvest(block, rearms)
{
	if
	:: is_open[block] ->
		young_cards[block] = young_cards[block] ||
			!(mutant == HARVEST_IS_NOT_REMEMBERED && young_step == MARKS);
		closed_cards[block] = closed_cards[block] ||
			(young_step == MARKS && mutant != HARVEST_SKIPS_CLOSED);
		cycle_cards[block] = cycle_cards[block] ||
			(cycle_records && !(mutant == HARVEST_SKIPS_CYCLE && young_step == MARKS));
		is_open[block] = !(rearms)
	:: else
	fi
}

inline share_remembered(forgets)
{
	for (b : 0 .. BLOCKS - 1) {
		cycle_cards[b] = cycle_cards[b] || (young_cards[b] && cycle_records && !(forgets))
	}
}

/* Marking. A trace is named by the state of the cells that it has not reached. */

#define is_source(cell, unreached) \
	(state[cell] == OLD || \
	 (state[cell] == WHITE && unreached == CLOSED && (cycle_step != SWEEPS || mutant == SCANS_DEAD)) || \
	 (state[cell] == YOUNG && (unreached == CLOSED -> mutant != SKIPS_YOUNG_SOURCES : cycle_step == COVERS)))
#define is_pending(block, unreached) (unreached == CLOSED -> closed_cards[block] : cycle_cards[block])

inline set_pending(block, unreached, value)
{
	if
	:: unreached == CLOSED -> closed_cards[block] = value
	:: else -> cycle_cards[block] = value
	fi
}

inline reach(cell, unreached)
{
	assert(cell != STALE || reads_stale);
	if
	:: cell != STALE && state[cell] == unreached -> is_gray[cell] = 1; state[cell] = OLD
	:: else
	fi
}

inline scan_source(cell, is_unreadable, unreached)
{
	if
	:: is_unreadable && mutant == FORGETS_CLAIMED
	:: is_unreadable && mutant != FORGETS_CLAIMED -> set_pending(block_of(cell), unreached, 1)
	:: else -> reach(word[cell], unreached)
	fi
}

inline scan_card_at_once(block, unreached, in_pause)
{
	set_pending(block, unreached, 0);
	for (c : first_of(block) .. last_of(block)) {
		if
		:: is_source(c, unreached) ->
			scan_source(c, (!in_pause && state[c] == YOUNG && is_claimed[block]), unreached)
		:: else
		fi
	}
}

#define running (young_step == MARKS -> CLOSED : WHITE)
#define may_mark_white (cycle_marks || (cycle_step == WHITENS && mutant == MARKS_WHILE_WHITENING))
#define may_mark (young_step == MARKS || (young_step == IDLE && may_mark_white))

inline follow(cell, unreached)
{
	is_gray[cell] = 0;
	reach(word[cell], unreached)
}

/* A slice that must yield, or a pause that is out of time. */
inline leave(cell, unreached)
{
	is_gray[cell] = 0;
	if
	:: mutant != DROPS_STACKS -> set_pending(block_of(cell), unreached, 1)
	:: else
	fi
}

inline drain(unreached, leaves)
{
	do
	:: any_cell(gray) ->
		c = (is_gray[1] -> 1 : (is_gray[2] -> 2 : 3));
		if
		:: leaves -> leave(c, unreached)
		:: else -> follow(c, unreached)
		fi
	:: else -> break
	od;
	skip
}

#ifdef CYCLES
#define MARKING_STEP(guard, work) \
	:: d_step { guard -> work; drain(running, 0) } \
	:: d_step { guard -> work; drain(running, 1) }

#define SCANNING_STEPS(block) \
	MARKING_STEP(may_mark && is_pending(block, running), scan_card_at_once(block, running, 0))
#else
/* The order of the loads is that of sources() and readable() in lib/trace/cell_scan.c. */
inline begin_cell(cell)
{
	saw_claim = mutant == READS_CLAIM_FIRST && is_claimed[block_of(cell)];
	saw_source = mutant != READS_CLAIM_FIRST && is_source(cell, CLOSED)
}

inline end_cell(cell)
{
	if
	:: mutant == READS_CLAIM_FIRST -> saw_source = is_source(cell, CLOSED)
	:: else -> saw_claim = is_claimed[block_of(cell)] && mutant != SCANS_CLAIMED
	fi;
	if
	:: saw_source -> scan_source(cell, (saw_claim && state[cell] == YOUNG), CLOSED)
	:: else
	fi;
	saw_source = 0;
	saw_claim = 0
}

inline scan_card(block)
{
	d_step {
		closed_cards[block] ->
		closed_cards[block] = 0;
		scanned = first_of(block);
		begin_cell(scanned)
	};
	do
	:: d_step { scanned < last_of(block) -> end_cell(scanned); scanned++; begin_cell(scanned) }
	:: d_step {
		scanned == last_of(block) ->
		end_cell(scanned);
		closed_cards[block] = closed_cards[block] && mutant != DEQUEUES_AFTER_SCAN;
		scanned = NIL
	   };
	   break
	od
}

#define MARKING_STEP(guard, work) :: d_step { guard -> work }
#define SCANNING_STEPS(block) :: scan_card(block)
#endif

/* Pauses */

#define holds(cell, target, pending) \
	(word[cell] == STALE || state[word[cell]] != target || is_open[block_of(cell)] || pending[block_of(cell)])
#define is_old(cell) (state[cell] == OLD || state[cell] == WHITE)
#define breaks_first(cell) (is_old(cell) && !holds(cell, YOUNG, young_cards))
#define breaks_second(cell) ((is_old(cell) || state[cell] == YOUNG) && !holds(cell, CLOSED, closed_cards))
#define breaks_third(cell) \
	((state[cell] == OLD || (state[cell] == YOUNG && cycle_step == COVERS)) && cycle_marks && \
	 !holds(cell, WHITE, cycle_cards))

/* A mutant must go on to do harm, so only the protocol itself is held to the invariants. */
inline begin_pause()
{
	assert(mutant || !(any_cell(breaks_first) || any_cell(breaks_second) || any_cell(breaks_third)) ||
	       broken_invariant);
	for (c : 1 .. CELLS) {
		if
		:: mutant != PAUSE_KEEPS_CLAIMS ->
			state[c] = (unused(c) -> FREE : state[c]);
			is_claimed[block_of(c)] = 0
		:: else
		fi
	}
}

inline mark_roots(unreached)
{
	reach(root[0], unreached);
	reach(root[1], unreached)
}

inline close_nursery()
{
	share_remembered(mutant == CLOSING_DOES_NOT_SHARE);
	for (c : 1 .. CELLS) {
		state[c] = (state[c] == YOUNG -> CLOSED : state[c])
	}
	for (b : 0 .. BLOCKS - 1) {
		closed_cards[b] = young_cards[b] && mutant != CLOSING_DROPS_CARDS;
		young_cards[b] = 0
	}
	young_step = MARKS
}

inline pause_young()
{
	begin_pause();
	close_nursery();
	mark_roots(CLOSED)
}

/* A last pause that stops here has failed. The marker's steps are what it had the time for. */
inline begin_remark(unreached)
{
	for (b : 0 .. BLOCKS - 1) {
		if
		:: mutant != REMARK_SKIPS_HARVEST -> harvest(b, 0)
		:: else
		fi
	}
	if
	:: mutant != REMARK_SKIPS_ROOTS -> mark_roots(unreached)
	:: else
	fi
}

#define lost(cell) (is_reachable(cell) && word[cell] == STALE)

inline end_marking(unreached)
{
	for (b : 0 .. BLOCKS - 1) {
		if
		:: is_pending(b, unreached) -> scan_card_at_once(b, unreached, 1)
		:: else
		fi
	}
	drain(unreached, (mutant == REMARK_NEVER_FAILS));
	for (c : 1 .. CELLS) {
		word[c] = (state[c] == unreached -> STALE : word[c])
	}
	assert(!any_cell(lost) || lost_object)
}

inline sweep(block, dead)
{
	for (c : first_of(block) .. last_of(block)) {
		if
		:: state[c] == dead || (state[c] == YOUNG && mutant == SWEEPS_YOUNG_TOO) ->
			state[c] = FREE;
			word[c] = STALE
		:: else
		fi
	}
	assert(!any_cell(lost) || lost_object)
}

inline end_young_marking()
{
	end_marking(CLOSED);
	for (b : 0 .. BLOCKS - 1) {
		young_cards[b] = young_cards[b] && mutant != END_FORGETS_REMEMBERED
	}
#ifdef CYCLES
	sweep(0, CLOSED);
	sweep(1, CLOSED);
	young_step = IDLE
#else
	young_step = SWEEPS
#endif
}

inline begin_cycle_remark()
{
	begin_pause();
	if
	:: cycle_step == MARKS && mutant != REMARK_IGNORES_YOUNG ->
		close_nursery();
		begin_remark(CLOSED);
		end_young_marking()
	:: else
	fi;
	begin_remark(WHITE)
}

#define has(block, what) (state[first_of(block)] == what || state[last_of(block)] == what)

#define BLOCK_STEPS(block) \
	:: d_step { is_open[block] -> harvest(block, 1) } \
	:: d_step { is_open[block] -> harvest(block, 0) } \
	:: d_step { closed_cards[block] && mutant == REARMS_UNREPORTED -> is_open[block] = 0 } \
	SCANNING_STEPS(block) \
	:: d_step { young_step == SWEEPS && !is_claiming && has(block, CLOSED) -> sweep(block, CLOSED); skip } \
	:: d_step { cycle_step == SWEEPS && young_step != MARKS && has(block, WHITE) -> sweep(block, WHITE); skip }

/* The first stands for ambiguous words, and for pointers in garbage. */
#define CELL_STEPS(cell) \
	MARKING_STEP(may_mark && state[cell] == running, reach(cell, running)) \
	:: d_step { is_gray[cell] -> follow(cell, running) } \
	:: d_step { is_gray[cell] -> leave(cell, running) }

proctype collector()
{
	bit saw_source, saw_claim;
	byte scanned; /* the cell that those are about */
	byte whitened; /* blocks */

	do
	BLOCK_STEPS(0)
	BLOCK_STEPS(1)
	CELL_STEPS(1)
	CELL_STEPS(2)
	CELL_STEPS(3)
	/* The closing pause need not harvest. If it does, that is a step just before it. */
	MARKING_STEP(may_pause && young_step == IDLE, pause_young())
	MARKING_STEP(may_pause && young_step == MARKS, begin_pause(); begin_remark(CLOSED))
	:: d_step { may_pause && young_step == MARKS -> begin_pause(); begin_remark(CLOSED); end_young_marking() }
	:: d_step { young_step == SWEEPS && !any_cell(closed) -> young_step = IDLE }
#ifdef CYCLES
	/* A cycle begins in a closing pause, and then waits for that collection. */
	MARKING_STEP(may_pause && young_step == IDLE && cycle_step == IDLE,
		     pause_young(); cycle_step = WHITENS)
	:: d_step {
		young_step == IDLE && cycle_step == WHITENS && whitened < BLOCKS ->
		for (c : first_of(whitened) .. last_of(whitened)) {
			state[c] = (state[c] == OLD -> WHITE : state[c])
		}
		whitened++
	   }
	MARKING_STEP(may_pause && young_step == IDLE && whitened == BLOCKS,
		     begin_pause(); mark_roots(WHITE); whitened = 0; cycle_step = MARKS)
	:: d_step {
		young_step == IDLE && cycle_step == MARKS ->
		share_remembered(mutant == COVERING_DOES_NOT_SHARE);
		cycle_step = COVERS
	   }
	MARKING_STEP(may_pause && young_step == IDLE && cycle_marks, begin_cycle_remark())
	:: d_step {
		may_pause && young_step == IDLE && cycle_marks ->
		begin_cycle_remark();
		end_marking(WHITE);
		cycle_step = SWEEPS
	   }
	:: d_step { young_step == IDLE && cycle_step == SWEEPS && !any_cell(white) -> cycle_step = IDLE }
#endif
	od
}

init
{
	atomic {
		c_code { now.mutant = atoi(getenv("MUTANT")); };
		for (c : 1 .. CELLS) {
			state[c] = FREE;
			word[c] = STALE
		}
		run program();
		run collector()
	}
}
