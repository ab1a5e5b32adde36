# SPDX-License-Identifier: MIT
.PHONY: bench-fibers

$(O)/tests/bench/fiber_cost: %: %.o $(O)/tests/support.a $(O)/internal.a
	$(LINK) $^ $(LIBRARY_LIBS) -lcmocka -o $@

test-programs: $(O)/tests/bench/fiber_cost

bench-fibers: $(O)/tests/bench/fiber_cost
	$<
