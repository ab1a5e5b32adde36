# SPDX-License-Identifier: MIT
# The workloads: plain, with software cards, on libgc, and in Java. compare asks for those it needs.
WORKLOADS := trees cache history splay
PLAIN_WORKLOADS := $(WORKLOADS:%=$(O)/bench/%)
CARD_WORKLOADS := $(WORKLOADS:%=$(O)/bench/cards/%)
BOEHM_WORKLOADS := $(WORKLOADS:%=$(O)/bench/boehm/%)

.PHONY: bench workloads

workloads: $(PLAIN_WORKLOADS)

$(PLAIN_WORKLOADS): $(O)/bench/%: tests/bench/workloads/%.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(COMPILE) $< $(LINK_SHARED) -o $@

$(CARD_WORKLOADS): $(O)/bench/cards/%: tests/bench/workloads/%.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(COMPILE) -DPGC_SOFTWARE_CARDS $< $(LINK_SHARED) -o $@

$(BOEHM_WORKLOADS): $(O)/bench/boehm/%: tests/bench/workloads/%.c
	@mkdir -p $(@D)
	$(CC) -Itests/bench/workloads/boehm $(WARNINGS) $(CFLAGS) -MMD -MP $< -lgc -pthread -o $@

$(O)/bench/java/Workloads.class: tests/bench/workloads/Workloads.java
	'$(if $(JAVA_HOME),$(JAVA_HOME)/bin/)javac' -d $(@D) $<

# make bench ARGS='--cases splay --runs 3 pagegc:collector=serial jvm-g1'
bench:
	scripts/packages build bench
	+tests/bench/compare --build '$(O)' $(ARGS)
