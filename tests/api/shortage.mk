# SPDX-License-Identifier: MIT
$(O)/tests/api/test_shortage: LDLIBS += -Wl,--wrap=ioctl,--wrap=madvise,--wrap=pthread_getattr_np
