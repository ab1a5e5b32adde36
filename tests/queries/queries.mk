# SPDX-License-Identifier: MIT
# Asks running processes with the pagegc command; see docs/leaks.md.
ASKED := $(O)/tests/queries
ASKED_PROGRAMS := $(addprefix $(ASKED)/,subject subject-static subject-stripped waiter client)

.PHONY: test-queries

$(ASKED)/subject $(ASKED)/waiter: %: %.o $(O)/libpagegc.so
	$(CC) $(CFLAGS) $(LDFLAGS) $< $(LINK_SHARED) -o $@

$(ASKED)/subject-static: $(ASKED)/subject.o $(O)/libpagegc.a
	$(CC) $(CFLAGS) $(LDFLAGS) -no-pie $^ $(LIBRARY_LIBS) -o $@

$(ASKED)/subject-stripped: $(ASKED)/subject
	strip $< -o $@

$(ASKED)/client: $(ASKED)/client.o
	$(CC) $(CFLAGS) $(LDFLAGS) $< -lgc -pthread -o $@

test-programs: $(ASKED_PROGRAMS)
ONE_CPU_TESTS += test-queries

test-queries: all $(ASKED_PROGRAMS)
	tests/queries/test_queries.py $(O) $(CASES)
