# SPDX-License-Identifier: MIT
# pagegc-trace, with its BPF program and its page inside. `make TRACER=0` leaves it out.
TRACER ?= 1
BPF_CC ?= clang
TRACER_OBJECTS := $(call objects_of,$(filter-out %.bpf.c,$(wildcard bpf/*.c)))
TRACER_FLAGS := -DSONAME='"$(SONAME)"'
TIDY_FLAGS += $(TRACER_FLAGS)
# The C library's headers describe the system calls, and CO-RE finds the rest at load time.
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g $(WARNINGS) -Wno-unused-parameter \
	-D__TARGET_ARCH_x86 -idirafter /usr/include/x86_64-linux-gnu

ifneq ($(TRACER),0)
PROGRAMS += $(O)/pagegc-trace
endif

.PHONY: tracer-tools

tracer-tools:
	@echo '#include <bpf/usdt.bpf.h>' | $(BPF_CC) $(BPF_FLAGS) $(CPPFLAGS) -E -xc - >/dev/null || { \
		echo 'pagegc-trace needs clang and libbpf 1.1 or later: run' \
			'"scripts/packages tracer", or leave it out with "make TRACER=0".' >&2; \
		exit 1; }

$(O)/bpf/tracer.bpf.o: bpf/tracer.bpf.c | tracer-tools
	@mkdir -p $(@D)
	$(call step,BPF)$(BPF_CC) $(BPF_FLAGS) $(CPPFLAGS) -MMD -MP -c $< -o $@

$(TRACER_OBJECTS): $(O)/%.o: %.c | tracer-tools
	@mkdir -p $(@D)
	$(COMPILE) $(TRACER_FLAGS) -DBUILD_DIR='"$(O)"' -c $< -o $@

$(O)/bpf/program.o: $(O)/bpf/tracer.bpf.o
$(O)/bpf/page.o: bpf/page.html

$(O)/pagegc-trace: $(TRACER_OBJECTS)
	$(LINK) $^ -lbpf -o $@
