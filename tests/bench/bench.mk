# SPDX-License-Identifier: MIT
# The workloads: plain, with software cards, narrow, on libgc and malloc, and in Java. compare asks
# for those it needs.
CASE_WORKLOADS := trees cache history splay lisp graph
WORKLOADS := $(CASE_WORKLOADS) shapes startup workers two_cpus
PLAIN_WORKLOADS := $(WORKLOADS:%=$(O)/bench/%)
CARD_WORKLOADS := $(WORKLOADS:%=$(O)/bench/cards/%)
NARROW_WORKLOADS := $(CASE_WORKLOADS:%=$(O)/bench/narrow/%)
BOEHM_WORKLOADS := $(WORKLOADS:%=$(O)/bench/boehm/%)
MALLOC_WORKLOADS := $(CASE_WORKLOADS:%=$(O)/bench/malloc/%)

.PHONY: bench workloads test-stores test-compare

workloads: $(PLAIN_WORKLOADS)

# $(call workload_rule,FOLDER,FLAGS), for those on pagegc.
define workload_rule
$(WORKLOADS:%=$(O)/bench/$1%): $(O)/bench/$1%: tests/bench/workloads/%.c $(O)/libpagegc.so
	@mkdir -p $$(@D)
	$$(COMPILE) $2 $$< $$(LINK_SHARED) -o $$@
endef
$(eval $(call workload_rule,,))
$(eval $(call workload_rule,cards/,-DPGC_SOFTWARE_CARDS))
$(eval $(call workload_rule,narrow/,-DPGC_NARROW))
$(eval $(call workload_rule,narrow/cards/,-DPGC_NARROW -DPGC_SOFTWARE_CARDS))

$(MALLOC_WORKLOADS): $(O)/bench/malloc/%: tests/bench/workloads/%.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -Itests/bench/workloads/malloc $(WARNINGS) $(CFLAGS) -MMD -MP $< \
		-fno-builtin-malloc -pthread -o $@

$(BOEHM_WORKLOADS): $(O)/bench/boehm/%: tests/bench/workloads/%.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -Itests/bench/workloads/boehm $(WARNINGS) $(CFLAGS) -MMD -MP $< \
		-lgc -pthread -o $@

$(O)/bench/java/Workloads.class: tests/bench/workloads/Workloads.java
	'$(if $(JAVA_HOME),$(JAVA_HOME)/bin/)javac' -d $(@D) $<

# What tests/api/test_workloads.c and tests/api/test_wordindex.c run.
$(O)/tests/api/test_workloads: | $(PLAIN_WORKLOADS) $(CARD_WORKLOADS) $(NARROW_WORKLOADS) \
	$(O)/bench/cases
$(O)/tests/api/test_wordindex: | $(O)/examples/wordindex

$(O)/bench/cases: tests/bench/cases
	install -Dm644 $< $@

# Not inlined, so that the loop can be found by its name.
$(O)/bench/stores-plain.o $(O)/bench/stores-cards.o: tests/bench/workloads/splay.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -O2 -fno-inline -fno-stack-protector -MMD -MP $(STORE_FLAGS) -c $< -o $@
$(O)/bench/stores-cards.o: STORE_FLAGS := -DPGC_SOFTWARE_CARDS

# The check must pass on plain stores, and see the barrier where there is one.
test-host: test-stores
test-stores: $(O)/bench/stores-plain.o $(O)/bench/stores-cards.o
ifeq ($(shell uname -m),x86_64)
	tests/bench/check-stores $(O)/bench/stores-plain.o
	tests/bench/check-stores $(O)/bench/stores-cards.o >/dev/null; test $$? = 1
else
	@echo 'Skipped: the check of stores reads only x86-64 code'
endif

TESTS += test-compare
test-compare: $(PLAIN_WORKLOADS) $(O)/bench/pauses
	+tests/bench/test_compare.py '$(O)'

# make bench ARGS='--cases splay --runs 3 pagegc:collector=serial jvm-g1'
bench:
	scripts/packages build bench $(if $(JAVA_HOME),,java)
	+tests/bench/compare --build '$(O)' $(ARGS)
