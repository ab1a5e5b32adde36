# SPDX-License-Identifier: MIT
# Their cleanups must run when a thread is cancelled, or an exception passes.
$(call objects_of,$(addprefix lib/interpose/,dprintf.c threads.c sort.c) lib/roots/handover.c): \
	LIBRARY_FLAGS += -fexceptions
