# SPDX-License-Identifier: MIT
# Holds the manual against the code. `make reference` rewrites the pages that are generated from it.
GENERATED := docs/reference/options.md docs/reference/calls.md
# Their blocks of sh are run. tests/install and tests/porting do what the other pages say.
RUN_PAGES := $(filter-out %/README.md %/installing.md %/porting.md,$(wildcard docs/guide/*.md))
# Their blocks of C stand in an example.
QUOTING_PAGES := $(addprefix docs/guide/,first-program.md threads.md references.md) \
	$(addprefix docs/reference/,objects.md moving.md) docs/examples/lisp/README.md

.PHONY: reference options-table test-docs test-guide test-plugin-page

$(O)/docs/reference/options.md: docs/reference/options.md $(O)/pagegc
	@mkdir -p $(@D)
	{ sed '/^| Key | Takes |/,$$d' $< && $(O)/pagegc options --markdown; } >$@

# The declarations that the man pages of the calls have, under the title of each.
FIRST_CALLS := $(patsubst %,docs/man/%.3.md,pgc_init PGC_TYPE pgc_type_define pgc_new pgc_collect \
	pgc_roots_add pgc_thread_create pgc_weak_new pgc_table_new pgc_finalizer_new pgc_get_stats)
OTHER_CALLS := $(filter-out $(FIRST_CALLS) %/pgc_new_slow.3.md,$(sort $(wildcard docs/man/*.3.md)))
$(O)/docs/reference/calls.md: $(FIRST_CALLS) $(OTHER_CALLS) scripts/man-expand.awk \
		$(wildcard lib/include/*.h lib/include/*/*.h)
	@mkdir -p $(@D)
	{ printf '# Calls\n\n<!-- `make reference` writes this page from the public headers. -->\n'; \
	  sed -nE 's/^# .* - (.)(.*)/\n## \u\1\2\n/p; s/^#include.*/`&`\n/p; /^<!-- declarations/p' \
		$(filter %.md,$^); } | awk -f scripts/man-expand.awk >$@

reference: $(GENERATED:%=$(O)/%)
	cp $^ docs/reference

# Its name in 0.1.0.
options-table: reference

$(O)/examples/readme: README.md $(O)/libpagegc.so
	@mkdir -p $(@D)
	sed -n '/^```c$$/,/^```$$/ { /^```/!p; }' $< >$@.c
	$(COMPILE) $@.c $(LINK_SHARED) -o $@

test-programs: $(O)/examples/readme
ONE_CPU_TESTS += test-docs test-guide test-plugin-page

test-docs: $(GENERATED:%=$(O)/%) $(O)/examples/readme
	for page in $(GENERATED); do \
		diff -u $$page $(O)/$$page || { echo "$$page is out of date: run make reference"; exit 1; }; \
	done
	tests/docs/check-links *.md docs/*.md docs/guide/*.md docs/reference/*.md docs/internals/*.md \
		docs/examples/lisp/README.md
	for page in $(QUOTING_PAGES); do \
		tests/docs/check-snippets $$page docs/examples/*.c docs/examples/lisp/*.[ch] || exit; \
	done
	tests/docs/check-snippets docs/reference/narrow.md tests/ordinary/narrow_macros.c
	test "$$($(O)/examples/readme)" = 99999999

test-guide: all
	for page in $(RUN_PAGES); do tests/docs/run-page $(O) $$page || exit; done

test-plugin-page: all
	$(MAKE) -s install PREFIX=$(abspath $(O))/installed
	tests/docs/run-page $(O)/installed docs/reference/plugins.md

$(O)/tests/api/test_embedding.o: LANGUAGE += -DPROGRAMS_DIR='"$(CURDIR)/docs/examples/lisp/programs"'
tidy/tests/api/test_embedding.c: TIDY_FLAGS += -DPROGRAMS_DIR='"programs"'
$(O)/tests/api/test_embedding: | $(O)/examples/lisp $(O)/examples/addresses
