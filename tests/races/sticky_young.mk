# SPDX-License-Identifier: MIT
$(O)/tests/races/test_sticky_young: LDLIBS += -Wl,--wrap=policy_short_pause_ns
