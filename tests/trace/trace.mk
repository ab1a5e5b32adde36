# SPDX-License-Identifier: MIT
# The tracer's tests, and `make bench-trace`; see docs/reference/tracing.md.
TRACED := $(O)/tests/trace
TRACED_PROGRAMS := $(addprefix $(TRACED)/,scripted churn churn-static figures service \
	libgc_service)

.PHONY: test-trace test-trace-guest bench-trace

$(TRACED)/scripted: $(TRACED)/scripted.o $(O)/internal.a
$(TRACED)/churn-static: $(TRACED)/churn.o $(O)/libpagegc.a
$(TRACED)/scripted $(TRACED)/churn-static:
	$(LINK) $^ $(LIBRARY_LIBS) -o $@

$(TRACED)/churn $(TRACED)/service: %: %.o $(O)/libpagegc.so
	$(LINK) $< $(LINK_SHARED) -o $@

$(TRACED)/libgc_service: $(TRACED)/libgc_service.o
	$(LINK) $< -lgc -o $@

$(TRACED)/figures: $(TRACED)/figures.o \
		$(patsubst %,$(O)/bpf/%.o,distribution utilisation requests summary text json page)
	$(LINK) $^ -lcmocka -o $@

$(TRACED)/Churn.class: tests/trace/Churn.java
	javac -d $(@D) $<

test-programs: $(TRACED_PROGRAMS)
TESTS += test-trace test-trace-guest

test-trace: all $(TRACED_PROGRAMS) $(TRACED)/Churn.class
	$(TRACED)/figures
	tests/trace/test_host.py $(O)

# --all would touch every process, so it gets a machine of its own: the oldest that is supported.
# Debian's Python, because a version manager's wrapper can take half a minute under emulation.
test-trace-guest: all $(TRACED_PROGRAMS) $(TRACED)/Churn.class
	scripts/guest --kernel 6.1 /usr/bin/python3 tests/trace/test_all.py $(O)

bench-trace:
	scripts/packages build tracer bench java
	$(MAKE) all $(O)/bench/trees $(TRACED)/scripted $(TRACED)/service $(TRACED)/Churn.class
	tests/trace/bench.py $(O) $(ARGS)
