# SPDX-License-Identifier: MIT
# Runs `pagegc compare` on small programs; see docs/reference/compare.md.
COMPARED := $(O)/tests/compare
COMPARED_SUBJECTS := $(COMPARED)/subject-plain $(COMPARED)/subject-cards

.PHONY: test-compare-command

$(COMPARED)/subject-cards: VARIANT := -DPGC_SOFTWARE_CARDS

$(COMPARED_SUBJECTS): tests/compare/subject.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(COMPILE) $(VARIANT) $(LDFLAGS) $< $(LINK_SHARED) -o $@

$(COMPARED)/client: $(COMPARED)/client.o
	$(LINK) $< -lgc -o $@

test-programs: $(COMPARED_SUBJECTS) $(COMPARED)/client
ONE_CPU_TESTS += test-compare-command

test-compare-command: all $(COMPARED_SUBJECTS) $(COMPARED)/client
	tests/compare/test_command.py $(O) $(CASES)
