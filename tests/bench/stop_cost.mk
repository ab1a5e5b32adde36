# SPDX-License-Identifier: MIT
.PHONY: bench-stop

$(O)/tests/bench/stop_cost: $(O)/tests/bench/stop_cost.o $(O)/internal.a
	$(LINK) $^ $(LIBRARY_LIBS) -o $@

test-programs: $(O)/tests/bench/stop_cost

bench-stop: $(O)/tests/bench/stop_cost
	$<
