# SPDX-License-Identifier: MIT
# `make test-hidden` steps through optimised code and checks the pins at every instruction.
HIDDEN := $(O)/tests/hidden
HIDDEN_SEED ?= 1
HIDDEN_LOOPS ?= 60
# A compiler and its flags, joined by plus signs.
HIDDEN_BUILDS := gcc+-O2 gcc+-O3 clang+-O2 clang+-O3
HIDDEN_MORE_BUILDS := gcc+-Os gcc+-O2+-fno-omit-frame-pointer clang+-O2+-fno-omit-frame-pointer \
	$(if $(shell grep -m1 -ow avx2 /proc/cpuinfo),gcc+-O3+-mavx2 clang+-O3+-mavx2)
HIDDEN_RANDOM := $(HIDDEN)/random-$(HIDDEN_SEED)-$(HIDDEN_LOOPS)
HIDDEN_LIBRARIES := $(patsubst %,$(HIDDEN)/loops/%.so,$(HIDDEN_BUILDS) $(HIDDEN_MORE_BUILDS))
HIDDEN_RANDOM_LIBRARIES := $(patsubst %,$(HIDDEN_RANDOM)/%.so,$(HIDDEN_BUILDS))
HIDDEN_STEPPERS := $(HIDDEN)/step_loops $(HIDDEN)/step_strings
BUILD_LOOPS = $(subst +, ,$*) -Itests -Ilib/include -fPIC -shared $< -o $@

.PHONY: test-hidden test-hidden-strings test-hidden-loops test-hidden-random

$(HIDDEN)/loops/%.so: tests/hidden/loops.c tests/hidden/loop.h lib/include/pagegc/inline.h
	@mkdir -p $(@D)
	$(BUILD_LOOPS)

$(HIDDEN_RANDOM)/loops.c: tests/hidden/random-loops
	@mkdir -p $(@D)
	$< $(HIDDEN_SEED) $(HIDDEN_LOOPS) >$@

$(HIDDEN_RANDOM)/%.so: $(HIDDEN_RANDOM)/loops.c tests/hidden/loop.h
	$(BUILD_LOOPS)

$(HIDDEN_STEPPERS): %: %.o $(HIDDEN)/stepper.o tests/hidden/trampoline.S $(LIBRARY_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -rdynamic -Wl,-z,now $^ $(LIBRARY_LIBS) -o $@

test-programs: $(HIDDEN_STEPPERS)
ONE_CPU_TESTS += test-hidden
test-hidden: test-hidden-strings test-hidden-loops test-hidden-random

test-hidden-strings: $(HIDDEN)/step_strings
	tests/hidden/each-glibc-variant $<

test-hidden-loops: $(HIDDEN)/step_loops $(HIDDEN_LIBRARIES)
	$^

test-hidden-random: $(HIDDEN)/step_loops $(HIDDEN_RANDOM_LIBRARIES)
	$^
