# SPDX-License-Identifier: MIT
.PHONY: bench-hidden

$(O)/tests/bench/scan_cost: %: %.o $(LIBRARY_OBJECTS)
	$(LINK) $^ $(LIBRARY_LIBS) -o $@

test-programs: $(O)/tests/bench/scan_cost

bench-hidden: $(O)/tests/bench/scan_cost
	$<
