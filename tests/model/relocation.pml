/* SPDX-License-Identifier: MIT */
/*
 * The protocol of docs/internals/relocation.md. One object moves between two cells, again and again. Each cell
 * has a page, and so has each of two slots that may point to the object. A thread has one register,
 * which is its root.
 *
 * tests/model/check sets MUTANT to choose a mistake, or none.
 */
#define THREADS 2
#define SLOTS 2
#define NIL 0
#define CELL_A 2
#define CELL_B 3
#define PAGES 4
#define GARBAGE 2

#define SKIPS_HARVEST 1
#define SKIPS_RESCAN 2
#define EATS_CARDS 3
#define IGNORES_ROOTS 4
#define LEAVES_REFERRERS_OPEN 5
#define LEAVES_DESTINATION_OPEN 6
#define RESTORES_BEFORE_REPAIR 7
#define PAUSES_IN_ROUND 8
#define REVOKES_PINNED 9
#define REVOKES_WITHOUT_PRIVILEGE 10
#define TASK_IS_STOPPED 11

/* These stay false. They give the assertions their names. */
bit stale_pointer, wrong_contents, lost_io, efault;

byte mutant;

/* What a page holds: a slot's value, or the object's contents. */
byte word[PAGES];
bit revoked[PAGES], dirty[SLOTS];
byte root[THREADS];

/* What the program is entitled to see. */
byte home = CELL_A;
bit contents;

bit serves_system_calls, stopping;
byte waiting_in_kernel; /* they hold the stop signal back */
bit is_pinned[SLOTS]; /* a root points to an object on the page */

bit noted[SLOTS], listed[SLOTS], planned[SLOTS];
bit needs_repair[PAGES];

#define elsewhere (CELL_A + CELL_B - home)
#define in_round (needs_repair[0] || needs_repair[1] || needs_repair[CELL_A] || needs_repair[CELL_B])

inline access(page)
{
	if
	:: page < SLOTS ->
		root[me] = word[page];
		assert(root[me] == NIL || root[me] == home || stale_pointer)
	:: page < SLOTS -> word[page] = root[me]; dirty[page] = 1
	:: page >= SLOTS -> assert(word[page] == contents || wrong_contents)
	:: page >= SLOTS -> contents = 1 - contents; word[page] = contents
	fi
}

proctype mutator(byte me)
{
	byte page;

	do
	:: atomic { !stopping -> root[me] = NIL }
	:: d_step {
		!stopping && root[me] != NIL && root[1 - me] != NIL ->
		assert(root[me] == root[1 - me] || stale_pointer)
	   }
	/* A thread that waits for a page in its own code can be stopped, and then tries again. */
	:: atomic { !stopping && !revoked[0] -> access(0) }
	:: atomic { !stopping && !revoked[1] -> access(1) }
	:: atomic {
		!stopping && root[me] != NIL && !revoked[root[me]] ->
		page = root[me];
		access(page);
		page = 0
	   }
	/* A system call is like that, unless it meets a revoked page. */
	:: atomic {
		if
		:: !stopping && revoked[1] -> page = 1
		:: !stopping && root[me] != NIL && revoked[root[me]] -> page = root[me]
		fi;
		assert(serves_system_calls || efault);
		waiting_in_kernel++
	   };
	   atomic { !revoked[page] -> access(page); page = 0; waiting_in_kernel-- }
	/* I/O in a blocking region: the kernel holds the page through any number of pauses. */
	:: d_step { !stopping && me == 0 && root[me] == NIL && !revoked[0] -> is_pinned[0] = 1 };
	   d_step { assert(!revoked[0] || lost_io); is_pinned[0] = 0 }
	od
}

inline repair(page)
{
	if
	:: page < SLOTS && word[page] == elsewhere -> word[page] = home
	:: page == home -> word[home] = word[elsewhere]
	:: else
	fi
}

inline serve(page)
{
	d_step {
		needs_repair[page] && !(mutant == TASK_IS_STOPPED && stopping) ->
		if
		:: mutant == RESTORES_BEFORE_REPAIR -> revoked[page] = 0
		:: else -> repair(page)
		fi
	};
	d_step {
		if
		:: mutant == RESTORES_BEFORE_REPAIR -> repair(page)
		:: else -> revoked[page] = 0
		fi;
		needs_repair[page] = 0
	}
}

/* It takes the pages in any order, which covers serving the awaited ones first. */
proctype post_pause_task()
{
	do
	:: serve(0)
	:: serve(1)
	:: serve(CELL_A)
	:: serve(CELL_B)
	od
}

inline stop_world()
{
	d_step {
		!in_round || mutant == PAUSES_IN_ROUND || mutant == TASK_IS_STOPPED ->
		stopping = 1
	}
}

inline harvest(keeps)
{
	for (i : 0 .. SLOTS - 1) {
		noted[i] = noted[i] || (dirty[i] && keeps);
		dirty[i] = 0
	}
	i = 0
}

/* Any other pause. It may put something else wherever there is no object. */
inline other_pauses()
{
	do
	:: stop_world();
	   d_step {
		waiting_in_kernel == 0 ->
		harvest(mutant != EATS_CARDS);
		word[elsewhere] = GARBAGE;
		stopping = 0
	   }
	:: break
	od
}

/* The barrier may take any of the pages, or none. */
inline revoke_or_repair(page, is_forgotten)
{
	if
	:: serves_system_calls || mutant == REVOKES_WITHOUT_PRIVILEGE ->
		revoked[page] = !(is_forgotten);
		needs_repair[page] = 1
	:: repair(page)
	fi
}

inline relocate_start()
{
	if
	:: mutant != SKIPS_HARVEST -> harvest(1)
	:: else
	fi;
	if
	:: (root[0] == home || root[1] == home) && mutant != IGNORES_ROOTS
	:: else ->
		word[elsewhere] = GARBAGE;
		home = elsewhere;
		for (i : 0 .. SLOTS - 1) {
			if
			:: (noted[i] && mutant != SKIPS_RESCAN) ||
			   (planned[i] && is_pinned[i] && mutant != REVOKES_PINNED) -> repair(i)
			:: else ->
				if
				:: planned[i] -> revoke_or_repair(i, mutant == LEAVES_REFERRERS_OPEN)
				:: else
				fi
			fi
		}
		revoke_or_repair(home, mutant == LEAVES_DESTINATION_OPEN)
	fi
}

/* The object's new region becomes the next set, for which every card is noted. */
inline choose_set()
{
	for (i : 0 .. SLOTS - 1) {
		noted[i] = 1;
		planned[i] = 0
	}
	i = 0
}

/* Beside the program, a page at a time: first the remembered set, and then the plan. */
inline remember(page)
{
	d_step { !in_round -> listed[page] = noted[page] && word[page] == home; noted[page] = 0 }
}

inline plan(page)
{
	d_step { planned[page] = listed[page] && word[page] == home; listed[page] = 0 }
}

proctype collector()
{
	byte i;

	d_step { choose_set() };
	do
	:: other_pauses();
	   remember(0);
	   remember(1);
	   plan(0);
	   plan(1);
	   other_pauses();
	   stop_world();
	   atomic { waiting_in_kernel == 0 -> relocate_start(); choose_set(); stopping = 0 }
	od
}

init
{
	atomic {
		c_code { now.mutant = atoi(getenv("MUTANT")); };
		if
		:: serves_system_calls = 1
		:: skip
		fi;
		word[0] = CELL_A;
		run mutator(0);
		run mutator(1);
		run post_pause_task();
		run collector()
	}
}
