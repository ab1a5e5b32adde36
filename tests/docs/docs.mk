# SPDX-License-Identifier: MIT
# Holds the manual against the code. docs/options.md ends in the table that the library prints.
.PHONY: options-table test-docs test-leaks test-plugin-page

$(O)/options.md: docs/options.md $(O)/pagegc
	{ sed '/^| Key | Takes |/,$$d' $< && $(O)/pagegc options --markdown; } >$@

options-table: $(O)/options.md
	cp $< docs/options.md

$(O)/examples/readme: README.md $(O)/libpagegc.so
	@mkdir -p $(@D)
	sed -n '/^```c$$/,/^```$$/ { /^```/!p; }' $< >$@.c
	$(COMPILE) $@.c $(LINK_SHARED) -o $@

test-programs: $(O)/examples/readme
ONE_CPU_TESTS += test-docs test-leaks test-plugin-page

test-docs: $(O)/options.md $(O)/examples/readme
	@diff -u docs/options.md $< || \
		{ echo 'docs/options.md is out of date: run "make options-table"' >&2; exit 1; }
	tests/docs/check-links README.md docs/*.md
	tests/docs/check-snippets docs/embedding.md docs/examples/*.c docs/examples/lisp/*.[ch]
	tests/docs/check-snippets docs/narrow.md tests/ordinary/narrow_macros.c
	test "$$($(O)/examples/readme)" = 99999999

test-leaks: all
	tests/docs/run-page $(O) docs/leaks.md

test-plugin-page: all
	$(MAKE) -s install PREFIX=$(abspath $(O))/installed
	tests/docs/run-page $(O)/installed docs/plugins.md

$(O)/tests/api/test_embedding.o: LANGUAGE += -DPROGRAMS_DIR='"$(CURDIR)/docs/examples/lisp/programs"'
tidy/tests/api/test_embedding.c: TIDY_FLAGS += -DPROGRAMS_DIR='"programs"'
$(O)/tests/api/test_embedding: | $(O)/examples/lisp $(O)/examples/addresses
