# SPDX-License-Identifier: MIT
# make soak [TIME=40s] [SEED=N] [ON='host 6.1 6.12'] [ONLY=text]: TIME is for each place in ON.
SOAK := $(O)/tests/soak/soak
FAULTY_CALLS := mmap mremap madvise syscall ioctl malloc calloc strdup pthread_getattr_np \
	pthread_mutex_clocklock
TIME = 40s
TIME_IN_SECONDS = $$(($(patsubst %h,%*3600,$(patsubst %m,%*60,$(TIME:s=)))))
ON = host $(KERNELS)

$(O)/tests/soak/faulty.a: $(O)/internal.a tests/soak/soak.mk
	@mkdir -p $(@D)
	objcopy $(foreach call,$(FAULTY_CALLS),--redefine-sym $(call)=faulty_$(call)) $< $@

$(SOAK): $(call objects_of,$(wildcard tests/soak/*.c)) $(O)/tests/support.a $(O)/tests/soak/faulty.a
	$(LINK) $^ $(LIBRARY_LIBS) -lcmocka -o $@ \
		-Wl,-z,now,--wrap=os_libc_symbol,--wrap=verify_before,--wrap=verify_after \
		-Wl,--wrap=cell_young_begin,--wrap=cell_keep_all_closed

.PHONY: soak
test-programs: $(SOAK)

# The soak watches for hangs itself. The guest's limit is for those of its kernel.
soak: $(SOAK)
	@status=0; for place in $(ON); do \
		$$([ $$place = host ] || echo scripts/guest --kernel $$place --timeout \
			$$((300 + $(TIME_IN_SECONDS)))) \
		$< --time '$(TIME)' $(if $(SEED),--seed '$(SEED)') $(if $(ONLY),--only '$(ONLY)') || \
		status=1; \
	done; exit $$status

$(O)/tests/races/test_soak: | $(SOAK)
