# SPDX-License-Identifier: MIT
$(O)/tests/api/test_profile: LDLIBS += -lm
