# SPDX-License-Identifier: MIT
"""pagegc in gdb; see docs/reference/debugging.md.

It only reads memory, and needs no debug information.
"""
from .command import ObjectCommand, PrefixCommand
from .signals import Signals

PrefixCommand()
ObjectCommand()
SIGNALS = Signals()
