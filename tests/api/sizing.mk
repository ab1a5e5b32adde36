# SPDX-License-Identifier: MIT
$(O)/tests/api/test_sizing: LDLIBS += -Wl,--wrap=event_stall_begin \
	-Wl,--wrap=overhead_is_suspected,--wrap=overhead_judge
