# SPDX-License-Identifier: MIT
# Groups of libgc's calls, on Debian's libgc and on ours.
CALLS := $(O)/tests/bench/calls/calls
COMPARE_CALLS = tests/bench/calls/compare '$(CALLS)' '$(O)/pagegc-libgc'

.PHONY: bench-libgc test-bench-libgc

$(CALLS): $(call objects_of,$(wildcard tests/bench/calls/*.c))
	$(LINK) $^ -lgc -pthread -o $@

test-programs: $(CALLS)
TESTS += test-bench-libgc

test-bench-libgc: $(CALLS) $(LIBGC)
	$(COMPARE_CALLS) --runs 1 --size 20

# make bench-libgc ARGS='finalizers links --runs 5'
bench-libgc: $(CALLS) $(LIBGC)
	$(COMPARE_CALLS) $(ARGS)
