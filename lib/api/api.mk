# SPDX-License-Identifier: MIT
# Their cleanups must run when a thread is cancelled, or an exception passes.
$(call objects_of,lib/api/blocking.c lib/api/roots.c): LIBRARY_FLAGS += -fexceptions
