# SPDX-License-Identifier: MIT
$(O)/tests/races/test_shadow: LDLIBS += -Wl,--wrap=pgc_barrier_harvest,--wrap=pgc_barrier_awaited
