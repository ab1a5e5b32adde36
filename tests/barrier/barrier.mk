# SPDX-License-Identifier: MIT
# One program that uses PGC_STORE, in each language and variant. tests/api/test_barrier_stores.c runs them.
STORES := $(O)/tests/barrier/stores
STORE_PROGRAMS := $(addprefix $(STORES)-,plain cards conditional-64 4096-O0 c++ c++-plain)
STORE_COMPILER = $(CC) -std=gnu11

$(STORES)-cards $(STORES)-c++: VARIANT := -DPGC_SOFTWARE_CARDS
$(STORES)-conditional-64: VARIANT := -DPGC_SOFTWARE_CARDS -DPGC_CONDITIONAL_CARDS -DPGC_CARD_SIZE=64
$(STORES)-4096-O0: VARIANT := -DPGC_SOFTWARE_CARDS -DPGC_CARD_SIZE=4096 -O0
$(STORES)-c++ $(STORES)-c++-plain: STORE_COMPILER = $(CXX) -x c++ -std=c++11

$(STORE_PROGRAMS): tests/barrier/stores.c $(wildcard lib/include/pagegc/*.h) $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(STORE_COMPILER) -Ilib/include $(WARNINGS) -Wpedantic $(CFLAGS) $(VARIANT) $< $(LINK_SHARED) -o $@

$(O)/tests/api/test_barrier_stores: | $(STORE_PROGRAMS) $(O)/examples/snapshot
$(O)/tests/unit/test_barrier_choice: | $(O)/pagegc

# The collectors' suite again, with other software cards. No kernel is involved: the host will do.
HEAP_VARIANTS := $(O)/tests/barrier/heap-conditional-64 $(O)/tests/barrier/heap-4096

$(O)/tests/barrier/heap-conditional-64: VARIANT := -DPGC_CONDITIONAL_CARDS -DPGC_CARD_SIZE=64
$(O)/tests/barrier/heap-4096: VARIANT := -DPGC_CARD_SIZE=4096

$(HEAP_VARIANTS): tests/api/test_barrier_heap.c $(O)/tests/support.a $(O)/internal.a
	@mkdir -p $(@D)
	$(COMPILE) -Itests $(VARIANT) $(LDFLAGS) -Wl,-z,now $< $(filter %.a,$^) $(LIBRARY_LIBS) -lcmocka -o $@

.PHONY: test-card-variants
test-programs: $(HEAP_VARIANTS)
test-host: test-card-variants

test-card-variants: $(HEAP_VARIANTS)
	scripts/run-suites $^

# Plug-ins, and a program in each variant, for tests/api/test_barrier_plugins.c.
PLUGIN_DIR := $(O)/tests/barrier/plugins
PLUGIN_EXAMPLES := docs/examples/barriers
PLUGIN_HEADERS := $(wildcard lib/include/pagegc/*.h $(PLUGIN_EXAMPLES)/*.h)
PLUGIN_COMPILER = $(CC) -D_GNU_SOURCE -Ilib/include $(WARNINGS) $(CFLAGS)
CHURNS := $(addprefix $(PLUGIN_DIR)/churn-,plain slotlog narrow)
WITH_SLOT_LOG := -I$(PLUGIN_EXAMPLES) -DPGC_STORE_HEADER='"slotlog.h"' $(abspath $(PLUGIN_DIR))/slotlog.so

$(PLUGIN_DIR)/%.so: $(PLUGIN_EXAMPLES)/%.c $(PLUGIN_HEADERS)
	@mkdir -p $(@D)
	$(PLUGIN_COMPILER) -shared -fPIC $< -o $@

$(PLUGIN_DIR)/flawed.so: tests/barrier/plugin.c $(PLUGIN_HEADERS)
	@mkdir -p $(@D)
	$(PLUGIN_COMPILER) -shared -fPIC $< -o $@

$(PLUGIN_DIR)/churn-slotlog: VARIANT := $(WITH_SLOT_LOG)
$(PLUGIN_DIR)/churn-narrow: VARIANT := $(WITH_SLOT_LOG) -DPGC_NARROW

$(CHURNS): $(PLUGIN_EXAMPLES)/churn.c $(PLUGIN_DIR)/slotlog.so $(O)/libpagegc.so
	$(PLUGIN_COMPILER) $< $(VARIANT) $(LINK_SHARED) -o $@

$(PLUGIN_DIR)/churn-archive: $(PLUGIN_EXAMPLES)/churn.c $(O)/libpagegc.a $(PLUGIN_HEADERS)
	@mkdir -p $(@D)
	$(PLUGIN_COMPILER) $< $(O)/libpagegc.a $(LIBRARY_LIBS) -o $@

# The linker warns of each call that a static glibc lacks.
$(PLUGIN_DIR)/churn-static: $(PLUGIN_EXAMPLES)/churn.c $(O)/libpagegc.a $(PLUGIN_HEADERS)
	@mkdir -p $(@D)
	$(PLUGIN_COMPILER) -static $< $(O)/libpagegc.a $(LIBRARY_LIBS) -o $@ 2>$@.log || ! cat $@.log

$(O)/tests/unit/test_barrier: $(O)/lib/cli/contract.o
$(O)/tests/api/test_barrier_plugins: | $(O)/pagegc $(CHURNS) $(PLUGIN_DIR)/churn-archive \
	$(PLUGIN_DIR)/churn-static $(PLUGIN_DIR)/pkeys.so $(PLUGIN_DIR)/flawed.so
