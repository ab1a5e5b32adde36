# SPDX-License-Identifier: MIT
# `make` builds into $(O), and `make V=1` shows its commands. docs/guide/installing.md and
# docs/internals/testing.md list the other targets.
O ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
VERSION := 0.1.0
SONAME := libpagegc.so.0

# $(call step,LABEL) in a recipe prints a short line in place of its commands, unless make has -s.
ifneq ($(V),1)
.SILENT:
MAKEFLAGS += --no-print-directory
step = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,$(info $()  $1	$(or $2,$@)))
endif

WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DPAGEGC_VERSION='"$(VERSION)"' -Ilib -Ilib/include -I.
# The collector reads the program's objects as words, whatever their types.
LIBRARY_FLAGS := -fPIC -fno-plt -fvisibility=hidden -fno-strict-aliasing -ftls-model=initial-exec \
	-fasynchronous-unwind-tables -mpopcnt
LIBRARY_LIBS := -luring -pthread
CLI_LIBS := -ldw -lz -lcjson -lm
COMPILE = $(call step,CC)$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(call step,LD)$(CC) $(CFLAGS) $(LDFLAGS)

objects_of = $(patsubst %.c,$(O)/%.o,$(1))
LIBGC_SOURCES := $(wildcard lib/libgc/*.c)
LIBRARY_SOURCES := $(filter-out lib/cli/% $(LIBGC_SOURCES),$(wildcard lib/*/*.c lib/*/*/*.c))
LIBRARY_OBJECTS := $(call objects_of,$(LIBRARY_SOURCES))
LISP_OBJECTS := $(call objects_of,$(wildcard docs/examples/lisp/*.c))
CLI_OBJECTS := $(call objects_of,$(wildcard lib/cli/*.c))
LIBRARIES := $(O)/libpagegc.so $(O)/libpagegc.a
PROGRAMS := $(O)/pagegc
# How examples and benchmarks link, as a user's program would.
LINK_SHARED := -L$(O) -Wl,-rpath,$(abspath $(O)) -lpagegc -pthread

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install uninstall lisp run clean

include tests/tests.mk scripts/lint.mk scripts/release.mk docs/man/man.mk
include $(wildcard lib/*/*.mk kmod/*.mk bpf/*.mk tests/*/*.mk)
-include $(shell find $(O) -type f -name '*.d' -not -path '*/kmod/*' 2>/dev/null)

all: $(LIBRARIES) $(PROGRAMS)

$(O)/lib/%.o: lib/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(LIBRARY_FLAGS) -c $< -o $@

# Bound at once and never unloaded: pauses and signal handlers must not enter the loader.
$(O)/$(SONAME): $(LIBRARY_OBJECTS) lib/exports.map
	$(LINK) -shared -Wl,-soname,$(SONAME),-z,now,-z,nodelete,-z,defs \
		-Wl,--version-script=lib/exports.map $(LIBRARY_OBJECTS) $(LIBRARY_LIBS) -o $@

$(O)/libpagegc.so: $(O)/$(SONAME)
	ln -sf $(SONAME) $@

# One object with its internal names made local, so that they cannot clash with a program's.
$(O)/libpagegc.a: $(LIBRARY_OBJECTS)
	$(call step,AR)$(LD) -r $^ -o $(O)/pagegc.o
	objcopy --localize-hidden $(O)/pagegc.o
	$(AR) rcs $@ $(O)/pagegc.o

# For the command and the tests, which use internal names.
$(O)/internal.a: $(LIBRARY_OBJECTS)
	$(call step,AR)$(RM) $@
	$(AR) qcs $@ $^

$(O)/pagegc: $(CLI_OBJECTS) $(O)/internal.a
	$(LINK) -Wl,-z,now $^ $(LIBRARY_LIBS) $(CLI_LIBS) -o $@

$(O)/examples/%: docs/examples/%.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(COMPILE) $< $(LINK_SHARED) -o $@

lisp: $(O)/examples/lisp

# Only the public headers are within its reach.
$(LISP_OBJECTS): $(O)/%.o: %.c
	@mkdir -p $(@D)
	$(filter-out -Ilib -I.,$(COMPILE)) -c $< -o $@

$(O)/examples/lisp: $(LISP_OBJECTS) $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(LINK) $(LISP_OBJECTS) $(LINK_SHARED) -o $@

# Programs are told where the library is, unless the loader looks there anyway, or a character of
# the prefix would split the path.
install: RUN_PATH = $(if $(shell realpath -ms '$(PREFIX)' | grep -E '^/(usr)?$$|[,:]'),, $(RPATH_FLAG))
install: RPATH_FLAG := -Wl,-rpath,$${libdir}
install: FILL_IN = sed 's/@VERSION@/$(VERSION)/; s/@SONAME@/$(SONAME)/; s/@LIBS@/$(LIBRARY_LIBS)/; \
	s/@RUN_PATH@/$(RUN_PATH)/'
install: INSTALL_INPUT := install -Dm644 /dev/stdin
install: all
	$(call step,INSTALL,$(DESTDIR)$(PREFIX))
	install -Dm755 -t '$(DESTDIR)$(PREFIX)/bin' $(PROGRAMS)
	install -Dm644 -t '$(DESTDIR)$(PREFIX)/lib' $(O)/$(SONAME) $(O)/libpagegc.a
	ln -sf $(SONAME) '$(DESTDIR)$(PREFIX)/lib/libpagegc.so'
	install -Dm644 -t '$(DESTDIR)$(PREFIX)/include' lib/include/pagegc.h lib/include/pagegc.hpp
	install -Dm644 -t '$(DESTDIR)$(PREFIX)/include/pagegc' lib/include/pagegc/*.h*
	{ printf 'prefix=%s\n' "$$(realpath -ms '$(PREFIX)' | sed 's/ /\\ /g')"; \
	  $(FILL_IN) lib/pagegc.pc.in; \
	} | $(INSTALL_INPUT) '$(DESTDIR)$(PREFIX)/lib/pkgconfig/pagegc.pc'
	for file in pagegc-config.cmake pagegc-config-version.cmake; do \
		$(FILL_IN) scripts/cmake/$$file.in | \
			$(INSTALL_INPUT) '$(DESTDIR)$(PREFIX)'/lib/cmake/pagegc/$$file || exit; \
	done

uninstall:
	+$(call step,REMOVE,$(DESTDIR)$(PREFIX))scripts/uninstall '$(DESTDIR)' '$(PREFIX)'

run:
	scripts/packages build tracer
	$(MAKE) -j$$(nproc) $(O)/examples/wordindex
	$(call step,RUN,$(O)/examples/wordindex)$(O)/examples/wordindex $(FILES)

clean:
	$(RM) -r $(O)
