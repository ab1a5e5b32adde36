# SPDX-License-Identifier: GPL-2.0
obj-m := pagegc.o
pagegc-y := kmod/device.o kmod/heap.o kmod/mapping.o kmod/pages.o kmod/harvest.o \
	kmod/revoke.o kmod/waiters.o kmod/account.o kmod/huge.o kmod/exit.o
# The kernel's headers include kmod/trace.h by that name.
ccflags-y := -I$(src)

# kmod/features.h defines HAVE_X for each part of kmod/probes.c that compiles against this kernel.
probes := $(src)/kmod/probes.c
filechk_features = for name in $$(sed -n 's/^.ifdef PROBE_//p' $(probes)); do \
	if $(CC) $(c_flags) -w -fsyntax-only -DPROBE_$$name $(probes) 2>/dev/null; then \
		echo "$(pound)define HAVE_$$name"; \
	fi; \
done

$(obj)/kmod/features.h: FORCE
	$(call filechk,features)

$(addprefix $(obj)/,$(pagegc-y)): $(obj)/kmod/features.h
clean-files := kmod/features.h
