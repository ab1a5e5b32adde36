# SPDX-License-Identifier: MIT
"""What gdb runs for each copy of the library, through a link, or at a `source` command.

All of gdb's scripts share one namespace, so the work is done in a package.
"""


def _load_pagegc() -> None:
    import os
    import sys

    path, writes_no_bytecode = sys.path, sys.dont_write_bytecode
    sys.path = [os.path.dirname(os.path.realpath(__file__)), *path]
    # No package would own what root left in /usr/share.
    sys.dont_write_bytecode = True
    try:
        import pagegc_gdb
    finally:
        sys.path, sys.dont_write_bytecode = path, writes_no_bytecode
    pagegc_gdb.SIGNALS.start()


_load_pagegc()
del _load_pagegc
