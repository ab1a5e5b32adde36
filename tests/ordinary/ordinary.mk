# SPDX-License-Identifier: MIT
# Programs that moving breaks, each built by the compiler that shows it. tests/test_ordinary.c runs them.
ORDINARY := $(O)/tests/ordinary
ORDINARY_PROGRAMS := $(addprefix $(ORDINARY)/,struct_pair struct_mixed qsort_heap throw_pointer)
ORDINARY_COMPILER = gcc -std=gnu11

$(ORDINARY)/struct_pair: ORDINARY_COMPILER = clang -std=gnu11
$(ORDINARY)/throw_pointer: ORDINARY_COMPILER = $(CXX)

$(filter-out %/throw_pointer,$(ORDINARY_PROGRAMS)): $(ORDINARY)/%: tests/ordinary/%.c
$(ORDINARY)/throw_pointer: tests/ordinary/throw_pointer.cpp

$(ORDINARY_PROGRAMS): tests/ordinary/ordinary.h $(wildcard lib/include/pagegc/*.h) $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(ORDINARY_COMPILER) -O2 -Ilib/include $(WARNINGS) $(filter %.c %.cpp,$^) $(LINK_SHARED) -pthread -o $@

$(O)/tests/test_ordinary: | $(ORDINARY_PROGRAMS)
