# SPDX-License-Identifier: MIT
.PHONY: bench-references
test-programs: $(O)/bench/references

$(O)/bench/references: tests/bench/references.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(COMPILE) $< $(LINK_SHARED) -o $@

bench-references: $(O)/bench/references
	$<
