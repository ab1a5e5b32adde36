# SPDX-License-Identifier: MIT
# The calls of the library that each suite watches or replaces.
$(O)/tests/races/test_relocation: LDLIBS += -Wl,--wrap=pgc_barrier_revoke,--wrap=pgc_barrier_awaited
$(O)/tests/races/test_z: LDLIBS += -Wl,--wrap=tenure_in_place,--wrap=os_spawn,--wrap=event_stall_begin
$(O)/tests/races/test_undo: LDLIBS += $(WRAP_UNDO)
$(O)/tests/races/test_refine: LDLIBS += -Wl,--wrap=cards_rearm_next,--wrap=policy_has_brief_pause
$(O)/tests/races/test_partial_cycles: LDLIBS += -Wl,--wrap=recent_hand_over \
	-Wl,--wrap=policy_tenures_in_place,--wrap=policy_wants_cycle,--wrap=policy_choose_extent
$(O)/tests/races/test_z_choices: LDLIBS += -Wl,--wrap=recent_hand_over,--wrap=evacuate_undo \
	-Wl,--wrap=policy_tenures_in_place,--wrap=policy_wants_cycle,--wrap=policy_choose_extent \
	-Wl,--wrap=policy_copying_ns,--wrap=policy_least_copying,--wrap=policy_has_brief_pause
$(O)/tests/races/test_root_pins $(O)/tests/races/test_root_mappings: LDLIBS += -Wl,--wrap=os_system_call
$(O)/tests/races/test_shadow: LDLIBS += -Wl,--wrap=pgc_barrier_harvest,--wrap=pgc_barrier_awaited
$(O)/tests/races/test_sticky_young: LDLIBS += -Wl,--wrap=policy_short_pause_ns
