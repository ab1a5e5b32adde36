# SPDX-License-Identifier: MIT
# Each test_*.c in tests/unit, tests/api and tests/races is a cmocka suite that runs on the host and
# in both guests.
KERNELS := 6.1 6.12
SUITES := $(patsubst %.c,$(O)/%,$(wildcard tests/unit/test_*.c tests/api/test_*.c tests/races/test_*.c))
SUPPORT_OBJECTS := $(call objects_of,$(wildcard tests/support/*.c) lib/cli/bed.c)
GUEST_RUNS := $(KERNELS:%=test-guest-%)
WRAP_UNDO := -Wl,--wrap=evacuate_undo,--wrap=policy_copying_ns,--wrap=policy_least_copying

.PHONY: suite test test-programs test-host test-guests $(GUEST_RUNS)

$(O)/tests/%.o: tests/%.c
	@mkdir -p $(@D)
	$(COMPILE) -Itests -DBUILD_DIR='"$(abspath $(O))"' -c $< -o $@

$(O)/tests/support.a: $(SUPPORT_OBJECTS)
	$(call step,AR)$(RM) $@
	$(AR) qcs $@ $^

$(SUITES): $(O)/tests/%: $(O)/tests/%.o $(O)/tests/support.a $(O)/internal.a
	$(LINK) -Wl,-z,now $(filter %.o,$^) $(filter %.a,$^) \
		$(LIBRARY_LIBS) -lcmocka $(LDLIBS) -o $@

# The manual of 0.1.0 builds and runs these two by their paths.
SUITE_LINKS := $(O)/tests/test_api $(O)/tests/test_shadow
$(O)/tests/test_api: $(O)/tests/api/test_api
$(O)/tests/test_shadow: $(O)/tests/races/test_shadow
$(SUITE_LINKS):
	ln -sfr $< $@

# Other makefiles add what their suites run to test-programs, and their own targets to TESTS; or to
# ONE_CPU_TESTS, which run side by side, if they leave the other CPUs mostly idle. Each of those has
# a make of its own, so a file that two of them need belongs in test-programs.
test-programs: all $(SUITES) $(SUITE_LINKS)
TESTS := test-host
# The longest start first, so that no CPU waits for them at the end.
ONE_CPU_TESTS := test-ordinary test-libgc

test-host: test-programs
	scripts/run-suites $(SUITES)

# make suite NAME=references [COLLECTOR=g1] [CASES='*fork*']. NAME may also be a folder.
NAMED_SUITES = $(filter %/test_$(NAME) $(O)/tests/$(NAME)/%,$(SUITES))
suite: $(NAMED_SUITES)
	$(if $^,,$(error NAME must be unit, api, races or one of: $(patsubst test_%,%,$(notdir $(SUITES)))))
	@$(if $(COLLECTOR),SUITE_COLLECTOR='$(COLLECTOR)') $(if $(CASES),SUITE_CASES='$(CASES)') \
		scripts/run-suites $^

test-guests: $(GUEST_RUNS)

$(GUEST_RUNS): test-guest-%: test-programs
	scripts/guest --kernel $* --timeout 1200 scripts/run-suites $(SUITES)

# Guests run alone: a guest's CPUs spin for each other, and crawl when they must share.
test:
	scripts/packages build test
	$(MAKE) -j$$(nproc) test-programs
	scripts/run-tests --logs $(O)/test-logs \
		--side-by-side $(ONE_CPU_TESTS) --alone $(TESTS) $(GUEST_RUNS)
