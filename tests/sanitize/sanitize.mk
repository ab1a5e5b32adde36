# SPDX-License-Identifier: MIT
# `make sanitize` and `make fuzz [TIME=40s]`. docs/internals/testing.md says what they cover.
SANITIZED := $(O)/tests/sanitize
SANITIZED_CLIENTS := $(addprefix $(SANITIZED)/client-,gcc-address clang-address gcc-thread)
FUZZER := $(SANITIZED)/fuzz_options
ADDRESS_FLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
# Its signal handlers would enter the interposers before it is ready.
THREAD_OPTIONS := halt_on_error=1 use_sigaltstack=0 handle_segv=0 handle_sigbus=0 handle_sigfpe=0
ADDRESS_SUITES := unit/test_base unit/test_options unit/test_log_file \
	$(addprefix api/test_,api layouts inspect references loaders stat scanners) \
	races/test_concurrent_references

$(SANITIZED)/client-%: tests/sanitize/client.c $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(subst -, -fsanitize=,$*) -O2 -g $(WARNINGS) -Ilib/include $< $(LINK_SHARED) -o $@

$(FUZZER): tests/sanitize/fuzz_options.c lib/base/options.c lib/base/failure.c lib/base/options.h
	@mkdir -p $(@D)
	clang $(LANGUAGE) $(WARNINGS) $(ADDRESS_FLAGS) -fsanitize=fuzzer $(filter %.c,$^) -o $@

# Its keys come from the manual's table.
$(FUZZER).words: docs/reference/options.md
	@mkdir -p $(@D)
	{ sed -n 's/^| `\([a-z-]*\)` |.*/",\1="/p' $<; \
	  printf '"%s"\n' 1 64k 1.5G 2gb KiB 100us 60s true off g1 uffd kmod-wp Plugin: stderr; } >$@

run_fuzzer = mkdir -p $(FUZZER).corpus && \
	echo 'heap-max=1.5g, Pause_Target = 10 ms,collector=z,moving=no,workers=2,log=a b' \
		>$(FUZZER).corpus/first && \
	$(FUZZER) -dict=$(FUZZER).words -artifact_prefix=$(FUZZER). -max_len=5000 -verbosity=0 \
		-print_funcs=0 -print_final_stats=1 $(1) $(FUZZER).corpus

.PHONY: fuzz sanitize sanitize-address sanitize-thread test-sanitizers
ONE_CPU_TESTS += test-sanitizers

fuzz: $(FUZZER) $(FUZZER).words
	$(call run_fuzzer,-max_total_time=$(TIME_IN_SECONDS))

test-sanitizers: $(SANITIZED_CLIENTS) $(FUZZER) $(FUZZER).words
	tests/sanitize/check-clients $(SANITIZED)
	$(call run_fuzzer,-seed=1 -runs=10000)

sanitize:
	scripts/packages build sanitize
	$(MAKE) -j1 --keep-going test-sanitizers sanitize-address sanitize-thread

# The library's own frames must be real, and the suites leave what they allocate to the exit.
# The runtime has a pthread_create, so only another name takes ours out of the archive.
sanitize-address:
	$(MAKE) -j$$(nproc) O=$(O)/address CC=gcc CFLAGS='$(ADDRESS_FLAGS)' \
		LDFLAGS=-Wl,-u,thrd_create $(O)/address/pagegc \
		$(addprefix $(O)/address/tests/,soak/soak $(ADDRESS_SUITES))
	export ASAN_OPTIONS=detect_stack_use_after_return=0:detect_leaks=0:allocator_may_return_null=1; \
		scripts/run-suites $(ADDRESS_SUITES:%=$(O)/address/tests/%) && \
		$(O)/address/tests/soak/soak --time $(TIME)

# Only the library is instrumented: a program's stores race with concurrent marking by design.
sanitize-thread:
	$(MAKE) -j$$(nproc) O=$(O)/thread CC=gcc CFLAGS='-O1 -g' LDFLAGS=-fsanitize=thread \
		LIBRARY_SANITIZER='-fsanitize=thread -Wno-tsan' $(O)/thread/tests/soak/soak
	TSAN_OPTIONS='$(THREAD_OPTIONS)' setarch -R $(O)/thread/tests/soak/soak --solo --time $(TIME)

$(O)/lib/%.o: CPPFLAGS += $(LIBRARY_SANITIZER)
