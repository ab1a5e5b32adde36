# SPDX-License-Identifier: MIT
# The conformance suite. It is built against Debian's libgc, and runs on that and on ours.
CONFORMANCE_DIR := $(O)/tests/libgc
CONFORMANCE := $(CONFORMANCE_DIR)/conformance
CONFORMANCE_SOURCES := $(filter-out %/late.c %/plugin.c %/which.c,$(wildcard tests/libgc/*.c))

$(CONFORMANCE): $(call objects_of,$(CONFORMANCE_SOURCES)) | \
		$(addprefix $(CONFORMANCE_DIR)/,classes late plugin.so)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lgc -lcmocka -pthread -o $@

$(CONFORMANCE_DIR)/late: $(CONFORMANCE_DIR)/late.o
	$(CC) $(CFLAGS) $(LDFLAGS) $< -pthread -o $@

$(CONFORMANCE_DIR)/plugin.so: tests/libgc/plugin.c
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -shared $< -o $@

$(CONFORMANCE_DIR)/classes: tests/libgc/classes.cpp
	@mkdir -p $(@D)
	$(CXX) -O1 -g $(WARNINGS) -Itests -MMD -MP $< -lgccpp -lgc -o $@

test-programs: $(CONFORMANCE)
test-all: test-libgc test-libgc-guest

.PHONY: test-libgc test-libgc-guest

test-libgc: $(CONFORMANCE) $(LIBGC) $(O)/pagegc $(O)/libpagegc.so
	$(CONFORMANCE) debian
	tests/libgc/run '$(O)'
	tests/libgc/check-symbols '$(O)'
	tests/libgc/check-run '$(O)/pagegc'

test-libgc-guest: $(CONFORMANCE) $(LIBGC) $(O)/pagegc
	scripts/guest tests/libgc/run '$(O)'
