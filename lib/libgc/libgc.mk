# SPDX-License-Identifier: MIT
LIBGC := $(O)/pagegc-libgc/libgc.so.1
# What `pagegc run` preloads when the path has a space.
LIBGC_ALIAS := libgc-pagegc.so
LIBGC_OBJECTS := $(call objects_of,$(LIBGC_SOURCES))

all: $(LIBGC)
install: install-libgc
.PHONY: install-libgc

# Its cleanups must run when a thread is cancelled, or an exception passes.
$(call objects_of,lib/libgc/threads.c): LIBRARY_FLAGS += -fexceptions

# Variables stay preemptible: a program may hold its own copies of them.
$(LIBGC): $(LIBGC_OBJECTS) $(LIBRARY_OBJECTS) lib/libgc/exports.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F),-z,now,-z,nodelete,-z,defs \
		-Wl,-Bsymbolic-functions,--version-script=lib/libgc/exports.map \
		$(filter %.o,$^) $(LIBRARY_LIBS) -o $@
	ln -sf $(@F) $(@D)/$(LIBGC_ALIAS)

install-libgc: $(LIBGC)
	install -Dm644 -t '$(DESTDIR)$(PREFIX)/lib/pagegc' $<
	ln -sf $(<F) '$(DESTDIR)$(PREFIX)/lib/pagegc/$(LIBGC_ALIAS)'

# These suites look inside, so they take the objects in place of the library.
CELL_SUITES := $(O)/tests/unit/test_cells $(O)/tests/unit/test_cell_revival
$(CELL_SUITES): $(LIBGC_OBJECTS)
$(CELL_SUITES): LDLIBS += $(O)/internal.a $(LIBRARY_LIBS)
