# SPDX-License-Identifier: MIT
# What users do with the sources: install them and build against the result, or build for a debugger.
.PHONY: test-install test-release test-unoptimised

test-install: all
	+tests/install/run '$(O)'

test-release: all
	+tests/install/check-release '$(O)'

test-unoptimised:
	$(MAKE) -s -j$$(nproc) O=$(O)/O0 CFLAGS='-O0 -g' $(O)/O0/libpagegc.so $(O)/O0/tests/races/test_shadow
	SHADOW_STEPS=10000 scripts/run-suites $(O)/O0/tests/races/test_shadow

ONE_CPU_TESTS += test-install test-release
TESTS += test-unoptimised
