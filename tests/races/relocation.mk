# SPDX-License-Identifier: MIT
$(O)/tests/races/test_relocation: LDLIBS += -Wl,--wrap=pgc_barrier_revoke,--wrap=pgc_barrier_awaited
$(O)/tests/races/test_z: LDLIBS += -Wl,--wrap=tenure_in_place,--wrap=os_spawn,--wrap=event_slowdown_begin
