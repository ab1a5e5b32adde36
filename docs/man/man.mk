# SPDX-License-Identifier: MIT
# A man page is an outline here, filled from the headers and the manual: see scripts/man-expand.awk.
MAN_PAGES := $(patsubst docs/%.md,$(O)/%,$(wildcard docs/man/*.md))
MAN_DIR = $(DESTDIR)$(PREFIX)/share/man

.PHONY: install-manual
all: $(MAN_PAGES)
install: install-manual

# The lines after .TH make code bold, and keep names whole and typable: no hyphenation, real minuses.
$(O)/man/%: docs/man/%.md scripts/man-expand.awk $(wildcard docs/*/*.md lib/include/*.h* lib/include/*/*.h*)
	$(call step,MAN)mkdir -p $(@D)
	awk -f scripts/man-expand.awk $< >$@.md
	lowdown -stman --out-no-smarty --parse-no-intraemph --parse-no-super --parse-no-autolink \
		-M title=$(basename $*) -M section=$(subst .,,$(suffix $*)) -M shiftheadinglevelby=-1 \
		-M source='pagegc $(VERSION)' -M volume='pagegc manual' -o $@ $@.md
	sed -i '/^\.TH /a .nr HY 0\n.nh\n.ad l\n.ftr C B\n.tr -\\-' $@

# Each other name in a page's NAME line becomes a link to it.
install-manual: $(MAN_PAGES)
	@set -e; for path in $^; do \
		page=$${path##*/} section=$${path##*.}; \
		install -Dm644 -t '$(MAN_DIR)'/man$$section $$path; \
		for name in $$(sed -n '3 { s/ - .*//; s/,//g; p; }' $$path.md); do \
			[ $$name.$$section = $$page ] || \
				ln -sf $$page '$(MAN_DIR)'/man$$section/$$name.$$section; \
		done; \
	done
	@find docs -path docs/man -prune -o -type f -printf '%P\n' | while read -r file; do \
		install -Dm644 "docs/$$file" '$(DESTDIR)$(PREFIX)'"/share/doc/pagegc/$$file" || exit; \
	done
