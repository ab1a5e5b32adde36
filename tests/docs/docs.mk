# SPDX-License-Identifier: MIT
# docs/options.md ends in the table that the library prints.
.PHONY: options-table test-options-table

$(O)/options.md: docs/options.md $(O)/pagegc
	{ sed '/^| Key | Takes |/,$$d' $< && $(O)/pagegc options --markdown; } >$@

options-table: $(O)/options.md
	cp $< docs/options.md

test-options-table: $(O)/options.md
	@diff -u docs/options.md $< || \
		{ echo 'docs/options.md is out of date: run "make options-table"' >&2; exit 1; }

test-all: test-options-table
