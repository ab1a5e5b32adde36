# SPDX-License-Identifier: MIT
"""Has gdb pass the signals that the library is using, and only for as long as it does.

Those are the stop signal, and SIGSEGV under a barrier that takes faults. A catchpoint with a
condition could tell such faults from the program's, but `next` would then end in the handler. So
all are passed, and the library's handler tells us when one is not the barrier's.
"""
import signal
from collections.abc import Callable

import gdb

from .library import execute, find_libraries

PROVIDER = "pagegc_debugger"
# The columns of `info signals`.
ACTIONS = ("stop", "print", "pass")
PASS = "nostop noprint pass"


def gdb_name(number: int) -> str:
    return signal.Signals(number).name if number < 32 else f"SIG{number}"


def handling_of(name: str) -> str:
    row = execute(f"info signals {name}").partition(name)[2].split()
    return " ".join(("" if says == "Yes" else "no") + word for word, says in zip(ACTIONS, row))


def signals_in_use() -> set[str]:
    names: set[str] = set()
    for library in find_libraries():
        mask = library.variable("stop_signals")
        # gdb has no name for SIGSTKFLT.
        names.update(gdb_name(bit + 1) for bit in range(64) if mask >> bit & 1 and bit + 1 != 16)
        if library.variable("barriers_with_faults"):
            names.add("SIGSEGV")
    return names


class Probe(gdb.Breakpoint):
    """A hidden breakpoint at a TELL_DEBUGGER, which halts the program if `on_hit` says so."""

    def __init__(self, name: str, on_hit: Callable[[], bool | None]) -> None:
        super().__init__(f"-probe-stap {PROVIDER}:{name}", internal=True)
        self.on_hit = on_hit
        self.silent = True

    def stop(self) -> bool:
        return bool(self.on_hit())


class Signals:
    def __init__(self) -> None:
        self.probes: list[Probe] = []
        self.in_use: dict[int, set[str]] = {}  # by inferior, while gdb's settings are for all
        self.former: dict[str, str] = {}  # the user's settings for the signals that are passed
        gdb.events.new_objfile.connect(lambda _: self.set_probes())
        gdb.events.stop.connect(lambda _: self.meet_process())
        gdb.events.exited.connect(lambda event: self.forget(event.inferior))
        gdb.events.clear_objfiles.connect(lambda _: self.forget(gdb.selected_inferior()))

    def start(self) -> None:
        """Each time that the script is loaded."""
        self.set_probes()
        if gdb.selected_inferior().pid:
            self.update()

    def set_probes(self) -> None:
        """Once, when there is a library to have them, or gdb would complain."""
        if not self.probes and PROVIDER in execute(f"info probes stap {PROVIDER}"):
            self.probes = [Probe("signals", self.update),
                           Probe("handled_fault", self.on_handled_fault),
                           Probe("fatal_fault", self.on_fatal_fault)]

    def meet_process(self) -> None:
        """One that gdb has attached to is past its probes."""
        if gdb.selected_inferior().num not in self.in_use:
            self.update()

    def update(self) -> None:
        self.in_use[gdb.selected_inferior().num] = signals_in_use()
        self.apply()

    def forget(self, inferior: gdb.Inferior) -> None:
        self.in_use.pop(inferior.num, None)
        self.apply()

    def apply(self) -> None:
        wanted = {name for names in self.in_use.values() for name in names}
        for name in wanted - self.former.keys():
            self.former[name] = handling_of(name)
            execute(f"handle {name} {PASS}")
        for name in self.former.keys() - wanted:
            former = self.former.pop(name)
            # A setting that the user has made since then stays.
            if handling_of(name) == PASS:
                execute(f"handle {name} {former}")

    def on_fatal_fault(self) -> None:
        """It happens again when the handler returns, and gdb then shows it as any other."""
        self.in_use.get(gdb.selected_inferior().num, set()).discard("SIGSEGV")
        self.apply()

    def on_handled_fault(self) -> bool:
        """Halts, unless gdb has shown the signal already, or would not have."""
        if handling_of("SIGSEGV") != PASS or not self.former.get("SIGSEGV", "").startswith("stop"):
            return False
        print("\nProgram received signal SIGSEGV, which is not the barrier's.\n"
              "Its handler runs next. The fault is in the frame after <signal handler called>.")
        return True
