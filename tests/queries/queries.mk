# SPDX-License-Identifier: MIT
# Asks running processes with the pagegc command; see docs/guide/leaks.md.
ASKED := $(O)/tests/queries
ASKED_PROGRAMS := $(addprefix $(ASKED)/,subject subject-static subject-stripped waiter client)

.PHONY: test-queries

$(ASKED)/subject $(ASKED)/waiter: %: %.o $(O)/libpagegc.so
	$(LINK) $< $(LINK_SHARED) -o $@

$(ASKED)/subject-static: $(ASKED)/subject.o $(O)/libpagegc.a
	$(LINK) -no-pie $^ $(LIBRARY_LIBS) -o $@

$(ASKED)/subject-stripped: $(ASKED)/subject
	strip $< -o $@

$(ASKED)/client: $(ASKED)/client.o
	$(LINK) $< -lgc -pthread -o $@

test-programs: $(ASKED_PROGRAMS)
ONE_CPU_TESTS += test-queries

test-queries: all $(ASKED_PROGRAMS)
	tests/queries/test_queries.py $(O) $(CASES)
