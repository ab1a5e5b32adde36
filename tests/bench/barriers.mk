# SPDX-License-Identifier: MIT
# `make bench-barriers [SWEEP='--heaps 1g --patterns random']`; see docs/reference/barriers.md.
CYCLES := $(O)/tests/bench/barriers
CYCLE_PROGRAMS := $(CYCLES)-plain $(CYCLES)-cards $(CYCLES)-conditional
ROUNDS := $(CYCLES)-rounds
QUICK := $(O)/bench-barriers-quick

.PHONY: bench-barriers test-bench-barriers

$(CYCLES)-cards: VARIANT := -DPGC_SOFTWARE_CARDS
$(CYCLES)-conditional: VARIANT := -DPGC_SOFTWARE_CARDS -DPGC_CONDITIONAL_CARDS

$(CYCLE_PROGRAMS): tests/bench/barriers_cycle.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(COMPILE) -O3 $(VARIANT) $< $(LINK_SHARED) -o $@

$(ROUNDS): tests/bench/barriers_rounds.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(COMPILE) $< $(LINK_SHARED) -o $@

bench-barriers: $(CYCLE_PROGRAMS) $(ROUNDS)
	tests/bench/barriers --build $(O) $(SWEEP)

test-programs: $(CYCLE_PROGRAMS) $(ROUNDS)
TESTS += test-bench-barriers

test-bench-barriers: $(CYCLE_PROGRAMS) $(ROUNDS)
	tests/bench/barriers --build $(O) --quick --out $(QUICK) >/dev/null
	grep -q '^skewed,2,100,mprotect,' $(QUICK)/results.csv
	grep -q '^mprotect,50,' $(QUICK)/reads.csv
	python3 -c 'import sys, xml.dom.minidom as xml; [*map(xml.parse, sys.argv[1:])]' \
		$(QUICK)/ratio.svg $(QUICK)/faults.svg $(QUICK)/scanned_kib.svg
	scripts/guest tests/bench/barriers --build $(O) --quick --patterns random --barriers kmod \
		--out /tmp/quick >$(QUICK)/guest.txt
	grep -A1 '^Emulated time' $(QUICK)/guest.txt | grep -q kmod
