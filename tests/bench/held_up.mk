# SPDX-License-Identifier: MIT
.PHONY: bench-held-up

$(O)/tests/bench/held_up: $(O)/tests/bench/held_up.o $(O)/libpagegc.so
	$(LINK) $< $(LINK_SHARED) -o $@

test-programs: $(O)/tests/bench/held_up

bench-held-up: export PAGEGC_OPTIONS ?= heap-max=8g
bench-held-up: $(O)/tests/bench/held_up $(O)/pagegc
	$< 4096 '$(O)/pagegc histo $$PPID'
	$< 4096 '$(O)/pagegc path $$PPID node'
	$< 4096 '$(O)/pagegc dump $$PPID /dev/null'
