# SPDX-License-Identifier: MIT
# The conformance suite. It is built against Debian's libgc, and runs on that and on ours.
CONFORMANCE_DIR := $(O)/tests/libgc
CONFORMANCE := $(CONFORMANCE_DIR)/conformance
CONFORMANCE_SOURCES := $(filter-out %/cords.c %/late.c %/plugin.c %/which.c,\
	$(wildcard tests/libgc/*.c))

$(CONFORMANCE): $(call objects_of,$(CONFORMANCE_SOURCES)) | \
		$(addprefix $(CONFORMANCE_DIR)/,classes classes-tba late plugin.so)
	$(LINK) $^ -lgc -lcmocka -pthread -o $@

$(CONFORMANCE_DIR)/late: $(CONFORMANCE_DIR)/late.o
	$(LINK) $< -pthread -o $@

$(CONFORMANCE_DIR)/plugin.so: tests/libgc/plugin.c
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -shared $< -o $@

$(CONFORMANCE_DIR)/classes: CLASSES_FLAGS := -DREPLACES_NEW -lgccpp
$(CONFORMANCE_DIR)/classes-tba: CLASSES_FLAGS := -lgctba
$(CONFORMANCE_DIR)/classes $(CONFORMANCE_DIR)/classes-tba: tests/libgc/classes.cpp
	@mkdir -p $(@D)
	$(CXX) -O1 -g $(WARNINGS) -Itests -MMD -MP $< $(CLASSES_FLAGS) -lgc -o $@

# Debian has its headers, but leaves the library out of its packages.
$(CONFORMANCE_DIR)/libcord.so:
	@mkdir -p $(@D)
	source=$$(scripts/debian-source libgc) && \
		$(CC) -O2 -fPIC -shared -I"$$source/include" "$$source"/cord/*.c -lgc -o $@

$(CONFORMANCE_DIR)/cords: $(CONFORMANCE_DIR)/cords.o $(CONFORMANCE_DIR)/libcord.so
	$(LINK) $< -L$(@D) -Wl,-rpath,$(abspath $(@D)) -lcord -lgc -o $@

test-programs: $(CONFORMANCE)
TESTS += test-libgc-guest
ONE_CPU_TESTS += test-cords

.PHONY: test-libgc test-libgc-guest test-cords

test-libgc: $(CONFORMANCE) $(LIBGC) $(O)/pagegc $(O)/libpagegc.so
	$(CONFORMANCE) debian
	tests/libgc/run '$(O)'
	tests/libgc/check-symbols '$(O)'
	tests/libgc/check-run '$(O)/pagegc'

test-libgc-guest: $(CONFORMANCE) $(LIBGC) $(O)/pagegc
	scripts/guest tests/libgc/run '$(O)'

test-cords: $(CONFORMANCE_DIR)/cords $(LIBGC) $(O)/pagegc
	$< debian
	$(O)/pagegc run young-size=1m,verify=1 -- $< pagegc
