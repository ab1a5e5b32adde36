# SPDX-License-Identifier: MIT
# The log against models of the tools that read HotSpot's; see docs/reference/log.md.
.PHONY: test-log-readers

$(O)/tests/log/workload: $(O)/tests/log/workload.o $(O)/libpagegc.so
	$(LINK) $< $(LINK_SHARED) -o $@

test-programs: $(O)/tests/log/workload
ONE_CPU_TESTS += test-log-readers

test-log-readers: $(O)/tests/log/workload
	tests/log/test_readers.py $<
