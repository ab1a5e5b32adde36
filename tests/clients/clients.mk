# SPDX-License-Identifier: MIT
# Debian's programs on Debian's libgc and on ours.
COMPARE_CLIENTS = tests/clients/compare '$(O)/pagegc-libgc'

.PHONY: test-clients bench-clients

TESTS += test-clients
test-clients: $(LIBGC)
	$(COMPARE_CLIENTS) small --runs 1 --size 40
	$(COMPARE_CLIENTS) cjson --runs 1 --size 5 --options verify=1
	$(COMPARE_CLIENTS) small --runs 1 --size 3 --options stress=200 --options stress=10000,verify=1

# The large programs are slow to install, so only this target runs them.
# make bench-clients ARGS='guile --runs 5 --options collector=g1 --options collector=parallel'
bench-clients:
	scripts/packages build clients
	$(MAKE) -s $(LIBGC)
	$(COMPARE_CLIENTS) $(ARGS)
