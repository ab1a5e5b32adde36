/* SPDX-License-Identifier: MIT */
/*
 * Narrow references that are no aligned half of any word: a copy has shifted one by some bytes, or
 * cut it in two, or it is half decoded. These calls are for a narrow process only.
 */
#pragma once
#include "roots/hidden/pieces.h"

/* As pieces_join. */
bool narrow_pieces_join(const struct pieces *pieces, uintptr_t first, uintptr_t second);
/* Those in aligned `memory`. */
void narrow_pieces_scan(const struct pieces *pieces, struct range memory);
/* Before pieces_end_group. Unless the group's code `may_cut` one, its words are not joined. */
void narrow_pieces_scan_group(const struct pieces *pieces, struct range memory, bool may_cut);
