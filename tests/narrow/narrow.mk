# SPDX-License-Identifier: MIT
# One source in both widths, for the suites that mix them; and what compilers make of the macros.
$(O)/tests/narrow/nodes-narrow.o: tests/narrow/nodes.c
	@mkdir -p $(@D)
	$(COMPILE) -Itests -DPGC_NARROW -c $< -o $@

$(O)/tests/races/test_narrow_graphs: $(O)/tests/narrow/nodes.o $(O)/tests/narrow/nodes-narrow.o
$(O)/tests/races/test_narrow_graphs: LDLIBS += $(WRAP_UNDO)

.PHONY: test-narrow
ONE_CPU_TESTS += test-narrow

test-narrow:
	tests/narrow/check-compilers
