# SPDX-License-Identifier: MIT
# `make bench-module`, or `make bench-module-guest` without the hardware; see docs/guide/module.md.
.PHONY: bench-module bench-module-guest module-bench-programs

# First, so that nobody waits for a build to be told that the module is missing.
bench-module: $(O)/pagegc
	tests/bench/module --build '$(O)' --check
	$(MAKE) module-bench-programs
	+tests/bench/module --build '$(O)'

module-bench-programs: all $(CYCLE_PROGRAMS) $(ROUNDS) $(PLAIN_WORKLOADS) $(CARD_WORKLOADS)

bench-module-guest: module-bench-programs
	scripts/guest --timeout 1800 tests/bench/module --build '$(O)' --small
