# SPDX-License-Identifier: MIT
# Drives gdb and its script on processes and cores; see docs/reference/debugging.md.
DEBUGGED := $(O)/tests/gdb
DEBUGGED_PROGRAMS := $(addprefix $(DEBUGGED)/,objects objects-narrow signals signals-static client \
	refs survey)

.PHONY: test-gdb

$(DEBUGGED)/%.o: CFLAGS += -g
$(DEBUGGED)/signals.o: CFLAGS += -O0

$(DEBUGGED)/objects-narrow.o: tests/gdb/objects.c
	@mkdir -p $(@D)
	$(COMPILE) -DPGC_NARROW -c $< -o $@

$(addprefix $(DEBUGGED)/,objects objects-narrow signals): %: %.o $(O)/libpagegc.so
	$(LINK) $< $(LINK_SHARED) -o $@

$(DEBUGGED)/signals-static: $(DEBUGGED)/signals.o $(O)/libpagegc.a
	$(LINK) -s -Wl,--gc-sections $^ $(LIBRARY_LIBS) -o $@

$(DEBUGGED)/client: $(DEBUGGED)/client.o
	$(LINK) $< -lgc -pthread -o $@

$(DEBUGGED)/refs: tests/gdb/refs.cpp $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(CXX) $(WARNINGS) -g -Ilib/include -DPGC_NARROW $< $(LINK_SHARED) -o $@

# From an archive it would not get inspect/debugger.o, which nothing refers to.
$(DEBUGGED)/survey: $(DEBUGGED)/survey.o $(O)/lib/inspect/debugger.o $(O)/tests/support.a \
		$(O)/internal.a
	$(LINK) -Wl,-z,now $^ $(LIBRARY_LIBS) -lcmocka -o $@

test-programs: $(DEBUGGED_PROGRAMS)
ONE_CPU_TESTS += test-gdb

test-gdb: $(LIBGC) $(GDB_HOOKS) $(DEBUGGED_PROGRAMS)
	tests/gdb/test_gdb.py $(O) $(CASES)
