# SPDX-License-Identifier: MIT
$(O)/tests/unit/test_last_resort: LDLIBS += -Wl,--wrap=stale_slots_find
