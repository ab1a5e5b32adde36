# SPDX-License-Identifier: MIT
.PHONY: bench-z bench-pauses
test-programs: $(O)/bench/pauses

$(O)/bench/pauses: tests/bench/pauses.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(COMPILE) $< $(LINK_SHARED) -o $@

# make bench-pauses ARGS='--parts history latency --runs 5'
bench-z: PAUSES_OF := z
bench-pauses: PAUSES_OF := sticky
bench-z bench-pauses: $(O)/bench/pauses $(O)/bench/cache $(O)/bench/history $(O)/pagegc
	tests/bench/pause-table --build $(O) --collector $(PAUSES_OF) $(ARGS)
