# SPDX-License-Identifier: MIT
# The port of cJSON that docs/guide/porting.md describes. Each step's sources stay in $(O)/porting.
.PHONY: test-porting bench-porting
ONE_CPU_TESTS += test-porting

test-porting: $(O)/libpagegc.so $(LIBGC)
	PAGEGC_OPTIONS=stress=100000,verify=1 tests/porting/steps '$(O)' --runs 1 --size 1 >/dev/null
	tests/docs/check-snippets docs/guide/porting.md $(O)/porting/*/languages.c $(O)/porting/*/cjson/*.[ch]

# make bench-porting ARGS='--runs 9 --size 1000'
bench-porting:
	scripts/packages build porting
	$(MAKE) -s $(O)/libpagegc.so $(LIBGC)
	tests/porting/steps '$(O)' $(ARGS)
