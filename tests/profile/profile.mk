# SPDX-License-Identifier: MIT
# pagegc profile, as Go's pprof reads it.
PROFILED := $(O)/tests/profile
PROFILED_PROGRAMS := $(addprefix $(PROFILED)/,service service-clang service-bare client first.so second.so)

.PHONY: test-profile

$(PROFILED)/service: $(PROFILED)/service.o $(O)/libpagegc.so
	$(LINK) $< $(LINK_SHARED) -o $@

$(PROFILED)/service-clang: tests/profile/service.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	clang $(LANGUAGE) -O2 -g $< $(LINK_SHARED) -o $@

# With the archive in it, and without debug information.
$(PROFILED)/service-bare: $(PROFILED)/service.o $(O)/libpagegc.a
	$(LINK) -Wl,--strip-debug $^ $(LIBRARY_LIBS) -o $@

$(PROFILED)/client: $(PROFILED)/client.o
	$(LINK) $< -lgc -o $@

$(PROFILED)/first.so $(PROFILED)/second.so: $(PROFILED)/%.so: tests/profile/plugin.c
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -shared -DNAME=$* $< -o $@

test-programs: $(PROFILED_PROGRAMS)
ONE_CPU_TESTS += test-profile

test-profile: all $(PROFILED_PROGRAMS)
	tests/profile/test_pprof.py $(O)
