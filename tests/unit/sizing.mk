# SPDX-License-Identifier: MIT
$(O)/tests/unit/test_sizing: LDLIBS += -Wl,--wrap=event_slowdown_begin
