# SPDX-License-Identifier: MIT
$(O)/tests/races/test_root_pins $(O)/tests/races/test_root_mappings: LDLIBS += -Wl,--wrap=os_system_call
