# SPDX-License-Identifier: MIT
# A pause cannot call these libraries, which allocate. They judge the code that it calls instead.
$(O)/tests/unit/test_unwinder: LDLIBS += -ldw -lelf
$(O)/tests/unit/test_decoder: LDLIBS += -lZydis
