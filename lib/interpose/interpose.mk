# SPDX-License-Identifier: MIT
# Their cleanups must run when a thread is cancelled, or an exception passes.
$(call objects_of,lib/interpose/threads.c lib/interpose/sort.c lib/roots/handover.c): \
	LIBRARY_FLAGS += -fexceptions
