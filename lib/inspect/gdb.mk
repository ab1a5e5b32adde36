# SPDX-License-Identifier: MIT
# For a library whose real path is PATH, gdb loads PATH-gdb.py, from there or from below its
# auto-load folder. Only that folder is on its safe path, and a private prefix must not write to it.
GDB_LIBDIR = $(shell realpath -m '$(PREFIX)/lib')
GDB_AUTO_LOAD ?= $(if $(filter /lib /usr/lib /usr/local/lib,$(GDB_LIBDIR)),/usr/share/gdb/auto-load)
GDB_HOOKS := $(O)/$(SONAME)-gdb.py $(O)/pagegc-libgc/libgc.so.1-gdb.py

.PHONY: install-gdb
all: $(GDB_HOOKS)
install: install-gdb

$(GDB_HOOKS):
	@mkdir -p $(@D)
	ln -sfr lib/inspect/gdb/load.py $@

install-gdb: SCRIPT = $(DESTDIR)$(PREFIX)/share/pagegc/gdb
install-gdb: HOOKS = $(DESTDIR)$(GDB_AUTO_LOAD)$(GDB_LIBDIR)
install-gdb:
	install -Dm644 -t '$(SCRIPT)' lib/inspect/gdb/load.py
	install -Dm644 -t '$(SCRIPT)/pagegc_gdb' lib/inspect/gdb/pagegc_gdb/*.py
	install -d '$(HOOKS)/pagegc'
	ln -sfr '$(SCRIPT)/load.py' '$(HOOKS)/$(SONAME)-gdb.py'
	ln -sfr '$(SCRIPT)/load.py' '$(HOOKS)/pagegc/libgc.so.1-gdb.py'
