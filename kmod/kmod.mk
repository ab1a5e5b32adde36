# SPDX-License-Identifier: GPL-2.0
# The headers of the kernel that `make kmod` builds for.
KDIR ?= /lib/modules/$(shell uname -r)/build
MODULE_SOURCES := Kbuild $(wildcard kmod/*.[ch])
MODULE_SUITES := $(patsubst %.c,$(O)/%,$(wildcard tests/module/test_*.c))
MODULE_KERNELS := $(KERNELS) latest
MODULE_TESTS := $(addprefix test-module-,$(MODULE_KERNELS))
DKMS_TREE = $(DESTDIR)/usr/src/pagegc-$(VERSION)

.PHONY: kmod install-dkms lint-kmod test-module test-guest-script test-module-install
.PHONY: test-module-library $(MODULE_TESTS)

# Kbuild writes beside its sources, so it gets a copy of them.
kmod:
	@test -d '$(KDIR)' || { echo "No kernel headers in $(KDIR): install them, or set KDIR" >&2; exit 1; }
	mkdir -p $(O)/kmod
	cp -p --parents $(MODULE_SOURCES) $(O)/kmod
	$(MAKE) -C '$(KDIR)' M='$(abspath $(O)/kmod)' O= CONFIG_DEBUG_INFO_BTF_MODULES= modules

install-dkms:
	$(call step,INSTALL,$(DKMS_TREE))
	install -Dm644 -t '$(DKMS_TREE)' Kbuild
	install -Dm644 -t '$(DKMS_TREE)/kmod' $(filter kmod/%,$(MODULE_SOURCES))
	sed 's/@VERSION@/$(VERSION)/' kmod/dkms.conf >'$(DKMS_TREE)/dkms.conf'
	install -Dm644 -t '$(DESTDIR)/etc/udev/rules.d' kmod/60-pagegc.rules

lint-kmod:
	for kernel in $(KERNELS); do \
		scripts/guest-module $$kernel W=1 C=2 CF=-Wsparse-error >/dev/null || exit; \
	done

$(MODULE_SUITES): %: %.o $(O)/tests/module/heap.o $(O)/tests/module/view.o
	$(LINK) -Wl,-z,now $^ -pthread -lcmocka -o $@

$(O)/tests/module/crash: tests/module/crash.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(COMPILE) -g $< $(LINK_SHARED) -o $@

test-programs: $(MODULE_SUITES) $(O)/tests/module/crash
TESTS += $(MODULE_TESTS) test-module-library
ONE_CPU_TESTS += test-guest-script test-module-install
test-module: test-guest-script test-module-install test-module-library $(MODULE_TESTS)

test-guest-script:
	tests/module/check-guest

test-module-install: $(O)/pagegc
	tests/module/check-install $<

# The library's own suites run on the other kernels.
test-module-library: $(O)/tests/module/crash $(O)/bench/splay $(O)/pagegc
	scripts/guest --kernel latest --memory 512m tests/module/check-library $(O)

$(MODULE_TESTS): test-module-%: $(MODULE_SUITES)
	cp "$$(scripts/guest-module $* KCPPFLAGS=-DPAGEGC_TEST_WITHOUT_FLUSH)" \
		$(O)/tests/module/without-flush-$*.ko
	scripts/guest --kernel $* --cpus 4 --memory 512m tests/module/run $(O)/tests/module
