# SPDX-License-Identifier: MIT
# `make test-hidden` steps through optimised code and checks the pins at every instruction.
HIDDEN := $(O)/tests/hidden
HIDDEN_SEED ?= 1
HIDDEN_LOOPS ?= 60
HIDDEN_HAS_AVX2 := $(shell grep -m1 -ow avx2 /proc/cpuinfo)
# A compiler and its flags, joined by plus signs.
HIDDEN_BUILDS := gcc+-O2 gcc+-O3 clang+-O2 clang+-O3
HIDDEN_MORE_BUILDS := gcc+-Os gcc+-O2+-fno-omit-frame-pointer clang+-O2+-fno-omit-frame-pointer \
	$(if $(HIDDEN_HAS_AVX2),gcc+-O3+-mavx2 clang+-O3+-mavx2)
HIDDEN_RANDOM := $(HIDDEN)/random-$(HIDDEN_SEED)-$(HIDDEN_LOOPS)
HIDDEN_LIBRARIES := $(patsubst %,$(HIDDEN)/loops/%.so,$(HIDDEN_BUILDS) $(HIDDEN_MORE_BUILDS))
HIDDEN_RANDOM_LIBRARIES := $(patsubst %,$(HIDDEN_RANDOM)/%.so,$(HIDDEN_BUILDS))
HIDDEN_NARROW_BUILDS ?= gcc+-O2 gcc+-O3 clang+-O2
HIDDEN_NARROW_LIBRARIES := $(foreach folder,$(HIDDEN)/loops $(HIDDEN_RANDOM), \
	$(HIDDEN_NARROW_BUILDS:%=$(folder)/%+-DPGC_NARROW.so))
HIDDEN_STEPPERS := $(HIDDEN)/step_loops $(HIDDEN)/step_strings $(HIDDEN)/step_copies
BUILD_LOOPS = $(subst +, ,$*) -Itests -Ilib/include -fPIC -shared $< -o $@

HIDDEN_COPIES ?= 10
# Joined by at signs, since these compilers have plus signs in their names.
HIDDEN_COPY_BUILDS ?= $(foreach compiler,gcc clang g++ clang++, \
	$(addprefix $(compiler)@-O,0 1 2 3 s $(if $(HIDDEN_HAS_AVX2),3@-mavx2)))
HIDDEN_NARROW_COPY_BUILDS ?= gcc@-O0 gcc@-O2 gcc@-Os clang@-O1 clang@-O2 g++@-O2 \
	clang++@-O3$(if $(HIDDEN_HAS_AVX2),@-mavx2)
HIDDEN_COPY_FOLDER := $(HIDDEN)/copies-$(HIDDEN_SEED)-$(HIDDEN_COPIES)
HIDDEN_SHARED_COPIES := $(HIDDEN_COPY_FOLDER)/gcc@-O2.so $(HIDDEN_COPY_FOLDER)/clang@-O2.so

.PHONY: test-hidden test-hidden-strings test-hidden-loops test-hidden-random test-hidden-copies
.PHONY: test-hidden-narrow test-hidden-narrow-loops test-hidden-narrow-copies

$(HIDDEN)/loops/%.so: tests/hidden/loops.c tests/hidden/loop.h lib/include/pagegc/inline.h
	@mkdir -p $(@D)
	$(BUILD_LOOPS)

$(HIDDEN_RANDOM)/loops.c: tests/hidden/random-loops
	@mkdir -p $(@D)
	$< $(HIDDEN_SEED) $(HIDDEN_LOOPS) >$@

$(HIDDEN_RANDOM)/%.so: $(HIDDEN_RANDOM)/loops.c tests/hidden/loop.h
	$(BUILD_LOOPS)

# Each build gets copies of its own.
$(HIDDEN_COPY_FOLDER)/%.so: tests/hidden/random-copies tests/hidden/copy.h tests/hidden/loop.h
	@mkdir -p $(@D)
	$< $(HIDDEN_SEED)$* $(HIDDEN_COPIES) $(if $(findstring ++,$*),c++,c) \
		$(if $(findstring NARROW,$*),--narrow) >$(@:.so=.txt)
	$(subst @, ,$*) -x $(if $(findstring ++,$*),c++ -std=c++17,c) -Itests -Ilib/include -fPIC \
		-ftls-model=initial-exec -shared -Wl,-z,now,-Bsymbolic $(@:.so=.txt) -o $@

$(HIDDEN)/step_copies: LDFLAGS += -Wl,--wrap=torn_slots_hide

$(HIDDEN_STEPPERS): %: %.o $(HIDDEN)/stepper.o tests/hidden/trampoline.S $(LIBRARY_OBJECTS)
	$(LINK) -rdynamic -Wl,-z,now $^ $(LIBRARY_LIBS) -o $@

# test-hidden-narrow shares these files with targets that may run beside it.
test-programs: $(HIDDEN_STEPPERS) $(HIDDEN_RANDOM)/loops.c $(HIDDEN_SHARED_COPIES)
HIDDEN_TESTS := $(addprefix test-hidden-,strings loops random copies narrow)
ONE_CPU_TESTS += $(HIDDEN_TESTS)
test-hidden: $(HIDDEN_TESTS)
test-hidden-narrow: test-hidden-narrow-loops test-hidden-narrow-copies

test-hidden-strings: $(HIDDEN)/step_strings
	tests/hidden/each-glibc-variant $<

test-hidden-loops: $(HIDDEN)/step_loops $(HIDDEN_LIBRARIES)
	$^

test-hidden-random: $(HIDDEN)/step_loops $(HIDDEN_RANDOM_LIBRARIES)
	$^

test-hidden-copies: $(HIDDEN)/step_copies $(HIDDEN_COPY_BUILDS:%=$(HIDDEN_COPY_FOLDER)/%.so)
	$^

test-hidden-narrow-loops: $(HIDDEN)/step_loops $(HIDDEN_NARROW_LIBRARIES)
	PAGEGC_OPTIONS=narrow=1 $^

# Plain pointers are shorter in a narrow process, so their pieces look different too.
test-hidden-narrow-copies: $(HIDDEN)/step_copies \
		$(HIDDEN_NARROW_COPY_BUILDS:%=$(HIDDEN_COPY_FOLDER)/%@-DPGC_NARROW.so) \
		$(HIDDEN_SHARED_COPIES)
	PAGEGC_OPTIONS=narrow=1 $^
