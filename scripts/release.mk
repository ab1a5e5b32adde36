# SPDX-License-Identifier: MIT
# `make dist` and `make deb` leave a source archive and Debian packages in $(O)/dist.
.PHONY: dist deb

dist:
	scripts/make-dist '$(O)/dist' pagegc-$(VERSION)

deb: dist
	scripts/packages build tracer deb
	$(call step,DEB,$(O)/dist)
	scripts/make-deb '$(O)/dist/pagegc-$(VERSION).tar.gz' $(VERSION) '$(O)/deb'
