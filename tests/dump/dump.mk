# SPDX-License-Identifier: MIT
# Heap dumps, as the heap library of Debian's visualvm reads them.
DUMPED := $(O)/tests/dump
DUMPED_PROGRAMS := $(addprefix $(DUMPED)/,native native-narrow client)
HEAP_LIBRARY := /usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar

.PHONY: test-dump

$(DUMPED)/native-narrow.o: tests/dump/native.c
	@mkdir -p $(@D)
	$(COMPILE) -DPGC_NARROW -c $< -o $@

$(DUMPED)/native $(DUMPED)/native-narrow: %: %.o $(O)/internal.a
	$(LINK) -Wl,-z,now $^ $(LIBRARY_LIBS) -o $@

$(DUMPED)/client: $(DUMPED)/client.o
	$(LINK) $< -lgc -pthread -o $@

$(DUMPED)/Describe.class: tests/dump/Describe.java
	javac -cp $(HEAP_LIBRARY) -d $(@D) $<

test-programs: $(DUMPED_PROGRAMS)
TESTS += test-dump

test-dump: all $(DUMPED_PROGRAMS) $(DUMPED)/Describe.class
	CLASSPATH='$(HEAP_LIBRARY):$(DUMPED)' tests/dump/test_contents.py $(O)
	tests/dump/test_files.py $(O)
