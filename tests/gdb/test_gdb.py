#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""test_gdb.py BUILD [CASE...]: gdb and its script, on processes that it starts and their cores."""
import os
import re
import resource
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()
PROGRAMS = BUILD / "tests/gdb"
COLLECTORS = ["sticky", "serial", "parallel", "cms", "g1", "z"]
LIMIT_S = 120
END = "SIGTERM"  # of signals.c
SEPARATOR = "=== next ===\n"

SCRATCH = tempfile.TemporaryDirectory()
WORK = Path(SCRATCH.name).resolve()
PREFIX = WORK / "a prefix"
SCRIPT = PREFIX / "share/pagegc/gdb/load.py"
# Stands in for /usr/share/gdb, so gdb's safe path is its default one.
DATA = WORK / "data"

Word = str | int | Path


def run(*words: Word, **environment: str) -> str:
    return subprocess.run([str(word) for word in words], stdout=subprocess.PIPE, text=True,
                          stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL, timeout=LIMIT_S,
                          env=os.environ | environment, check=False).stdout


def install(prefix: Word, *settings: str) -> None:
    subprocess.run(["make", "-s", "install-gdb", f"PREFIX={prefix}", *settings], check=True,
                   env=os.environ | {"MAKEFLAGS": ""})


def install_stripped(prefix: Path, *settings: str) -> None:
    install(prefix, *settings)
    (prefix / "lib/pagegc").mkdir(parents=True, exist_ok=True)
    for built, folder in ("libpagegc.so.0", "lib"), ("pagegc-libgc/libgc.so.1", "lib/pagegc"):
        subprocess.run(["strip", BUILD / built, "-o", prefix / folder / Path(built).name],
                       check=True)


def system_data() -> Path:
    return Path(run("gdb", "-nx", "-batch", "-ex", "show data-directory").split('"')[1])


def setUpModule() -> None:
    unittest.addModuleCleanup(SCRATCH.cleanup)
    install_stripped(PREFIX, f"GDB_AUTO_LOAD={DATA}/auto-load")
    (DATA / "python").symlink_to(system_data() / "python")


def library_path(prefix: Path = PREFIX) -> str:
    return f"{prefix}/lib:{prefix}/lib/pagegc"


def gdb(program: str, *commands: str, options: str = "", libraries: str = library_path(),
        flags: tuple[Word, ...] = ()) -> list[str]:
    """What each command prints. No function may be called in the process."""
    # Without libc's symbols from a separate file, gdb starts in a fraction of the time.
    settings = ["set debug-file-directory /nonexistent", "set may-call-functions off",
                "set print thread-events off", "set confirm off",
                f"set environment LD_LIBRARY_PATH={libraries}",
                f"set environment PAGEGC_OPTIONS={options}"]
    words = [word for setting in settings for word in ("-iex", setting)]
    for command in commands:
        words += ["-ex", "echo " + SEPARATOR.replace("\n", r"\n"), "-ex", command]
    output = run("gdb", "-nx", "-batch", f"--data-directory={DATA}", *words, *flags,
                 PROGRAMS / program)
    assert "Python Exception" not in output and "Traceback" not in output, output
    return output.split(SEPARATOR)[1:]


def facts_in(answer: str) -> dict[str, str]:
    first, *rows = answer.splitlines()
    address, _, place = first.partition(" is ")
    return {"address": address, "place": place} | dict(
        re.findall(r"^  (\w+) +(.*)$", "\n".join(rows), re.MULTILINE))


def asking(expressions: list[str]) -> list[str]:
    return [f"pagegc object {expression}" for expression in expressions]


START = "at the start of an object:"
FREE = "free memory of the heap."
OUTSIDE = "outside the heap."
# For objects.c: an expression, where it points, the type and the age.
KNOWN = [
    ("old", START, "node", "old"),
    ("young", START, "node", "young"),
    ("old->next", START, "node", "young"),
    ("*young", START, "node", "young"),
    ("(unsigned long)young | 0xfff8ul << 48", START, "node", "young"),
    ("&young->value", "at offset 8 of an object:", "node", "young"),
    ("array + 9", "at offset 144 of an object:", "node[]", "young"),
    ("bytes + 39", "at offset 39 of an object:", "(bytes)", "young"),
    ("fixed", START, "(bytes)", "old"),
    ("large + 3000000", "at offset 3000000 of an object:", "(bytes)", "old"),
    ("pointers", START, "(pointers)", "young"),
    ("untyped", START, "(untyped)", "old"),
    ("odd", START, r"a\x0a\x1b[2J", "young"),
    ("bytes + 48", FREE, "", ""),
    ("~complement_of_dead + 2000000", FREE, "", ""),
    ("foreign", OUTSIDE, "", ""),
    ("&old", OUTSIDE, "", ""),
    ("young->next", OUTSIDE, "", ""),
    ("-1", OUTSIDE, "", ""),
]
QUESTIONS = asking([row[0] for row in KNOWN])


class Objects(unittest.TestCase):
    def check_known(self, answers: list[str]) -> dict[str, dict[str, str]]:
        self.assertEqual(len(answers), len(KNOWN), answers)
        found = {row[0]: facts_in(answer) for row, answer in zip(KNOWN, answers)}
        for expression, *wanted in KNOWN:
            facts = found[expression]
            self.assertEqual([facts["place"], facts.get("type", ""),
                              facts.get("age", "").partition(",")[0]], wanted, expression)
        self.assertEqual(found["old->next"], found["young"])
        self.assertEqual(found["&young->value"]["base"], found["young"]["address"])
        self.assertIn(int(found["bytes + 39"]["size"]), range(40, 49))
        self.assertIn(int(found["large + 3000000"]["size"]) - (3 << 20), range(4097))
        return found

    def test_each_collector_live_and_in_a_core(self) -> None:
        core = WORK / "core"
        for collector in COLLECTORS:
            for program in "objects", "objects-narrow":
                with self.subTest(collector=collector, program=program):
                    live = gdb(program, "run", f"gcore {core}", *QUESTIONS, "kill", f"core {core}",
                               *QUESTIONS, options=f"collector={collector}")[2:]
                    found = self.check_known(live[:len(KNOWN)])
                    self.assertEqual(live[-len(KNOWN):], live[:len(KNOWN)])
                    marks = [found[name]["mark"].partition(":")[0] for name in ("old", "young")]
                    self.assertEqual(marks, ["marked", "unmarked"] if collector == "sticky" else
                                     ["none", "none"])

    @unittest.skipUnless(re.match(r"[^|/]+$", Path("/proc/sys/kernel/core_pattern").read_text())
                         and resource.getrlimit(resource.RLIMIT_CORE)[1],
                         "the kernel writes no core to the current folder")
    def test_the_kernels_core(self) -> None:
        for collector in "sticky", "g1":
            with self.subTest(collector), tempfile.TemporaryDirectory() as folder:
                run("bash", "-c", 'cd "$1" && ulimit -c hard && exec "$0" abort',
                    PROGRAMS / "objects", folder, LD_LIBRARY_PATH=library_path(),
                    PAGEGC_OPTIONS=f"collector={collector}")
                self.check_known(gdb("objects", *QUESTIONS, flags=("-c", *Path(folder).iterdir())))

    def test_narrow_references(self) -> None:
        answers = gdb("refs", "run", *asking(["plain", "slot", "alias", "-narrow slot.bits"]))[1:]
        self.assertEqual(facts_in(answers[0])["type"], "(bytes)")
        self.assertEqual(answers, answers[:1] * 4)

    def test_libgc(self) -> None:
        answers = gdb("client", "run", *asking(["old", "atomic", "uncollectable", "lookalike",
                                                "freed[0]", "freed[9000]", "freed[19999]"]))[1:]
        found = [facts_in(answer) for answer in answers]
        self.assertEqual([(facts["type"], facts["age"]) for facts in found[:4]],
                         [("(normal)", "old"), ("(atomic)", "young"),
                          ("(uncollectable)", "uncollectable"), ("(normal)", "young")])
        self.assertEqual([facts["place"] for facts in found[4:]], [FREE] * 3)

    def test_in_a_pause(self) -> None:
        """Watchpoints halt the collector when it has forwarded an object, and copied it."""
        ask = "pagegc object $object"
        answers = gdb("objects", "run", "set $object = (long *)array[9].next", ask,
                      "watch -l $object[-1]", "continue", ask,
                      "print/x $copy = (long *)($object[-1] - 1)",
                      "watch -l $copy[-1] if $copy[-1] % 2 == 0", "continue", ask,
                      options="collector=serial")
        before, copy, after = facts_in(answers[2]), answers[6].split()[-1], facts_in(answers[9])
        self.assertEqual(before["age"], "young, survived 0 collections")
        self.assertIn(f"A pause is copying the object at {before['base']} to {copy}", answers[5])
        self.assertEqual((after["type"], after["mark"]), ("node", f"moved to {copy}"))
        self.assertIn("A pause is under way", answers[9])

    def test_mistakes(self) -> None:
        answers = gdb("objects", f"source {SCRIPT}", "pagegc object 1", "start", "pagegc object 1",
                      "continue", *asking(["", "nothing", "1.5", "-narrow 1ul << 32",
                                           "((struct node *)8)->next"]))
        self.assertEqual([answers[1], answers[3], *answers[5:]], [
            "There is no process or core with pagegc in it.\n",
            "There is no heap yet: the program has not started pagegc.\n",
            "Usage: pagegc object [-narrow] EXPRESSION\n",
            'No symbol "nothing" in current context.\n',
            "1.5 is no pointer or integer, and has no address.\n",
            "0x100000000 is no narrow reference: it has more than 32 bits.\n",
            "Cannot access memory at address 0x8\n"])


def summary_of(answer: str) -> str:
    """In the words of survey.c."""
    facts = facts_in(answer)
    if "base" not in facts:
        return {FREE: "free", OUTSIDE: "outside"}[facts["place"]]
    mark = ("dead" if facts["mark"].startswith("dead") else
            "unreached" if "yet to reach" in facts["mark"] else "other")
    name = "-" if mark == "dead" else facts["type"].removesuffix("[]")
    return " ".join([facts["base"], facts["size"], name, facts["age"].partition(",")[0], mark])


class Survey(unittest.TestCase):
    def test_the_script_agrees_with_the_library_at_each_step(self) -> None:
        for collector in [*COLLECTORS, "sticky,narrow=1"]:
            with self.subTest(collector):
                output = gdb("survey", f"source {SCRIPT}", "source tests/gdb/survey.gdb",
                             options=f"collector={collector}")[1]
                self.assertIn("The survey has ended", output[-2000:])
                wanted = re.findall(r"^library: (.*)$", output, re.MULTILINE)
                answers = re.findall(r"^0x\w+ is .*\n(?:  .*\n)*", output, re.MULTILINE)
                self.assertEqual(len(answers), len(wanted))
                for answer, line in zip(answers, wanted):
                    self.assertEqual(summary_of(answer), line, answer)
                states = {"free", "young", "old"}
                states |= set() if collector in ("serial", "parallel") else {"unreached"}
                states |= {"dead"} if collector.startswith(("sticky", "z")) else set()
                self.assertLessEqual(states, set(" ".join(wanted).split()))


def halts_in(output: str) -> list[str]:
    return re.findall(r"received signal (\w+)", output)


class Signals(unittest.TestCase):
    def assert_ends_well(self, output: str) -> None:
        self.assertEqual(halts_in(output), [END], output)

    def test_the_collectors_are_passed(self) -> None:
        for options, step in [("", ""), ("", "take-sigpwr"), ("collector=z,barrier=mprotect", ""),
                              ("stop-signal=10", ""), ("stop-signal=40", "")]:
            with self.subTest(options=options, step=step):
                self.assert_ends_well(gdb("signals", f"run {step}", options=options)[0])

    def test_one_that_it_does_not_use_halts(self) -> None:
        self.assertIn("received signal SIGPWR",
                      gdb("signals", "run sigpwr", options="stop-signal=10")[0])

    def test_the_programs_faults_halt_where_they_happen(self) -> None:
        for barrier, step in ("auto", "null"), ("mprotect", "null"), ("mprotect", "protect"):
            with self.subTest(barrier=barrier, step=step):
                halt, _, again = gdb("signals", f"run {step}", "set args", "run",
                                     options=f"barrier={barrier}")
                self.assertRegex(halt, r"received signal SIGSEGV.*\n.*fault_at")
                self.assert_ends_well(again)

    def test_a_fault_halts_before_the_programs_handler(self) -> None:
        halt, frames, end = gdb("signals", "run take-sigsegv null", "backtrace", "continue",
                                options="barrier=mprotect")
        self.assertIn("SIGSEGV, which is not the barrier's", halt)
        self.assertRegex(frames, r"<signal handler called>\n.*fault_at")
        self.assertIn("handled 11", end)

    def test_the_users_settings_stay(self) -> None:
        answers = gdb("signals", "handle SIGSEGV nostop print", "run take-sigsegv null", "kill",
                      "info signals SIGSEGV", "info signals SIGPWR", "info breakpoints",
                      options="barrier=mprotect")
        self.assertIn("handled 11", answers[1])
        self.assertRegex(answers[3], r"SIGSEGV\s+No\s+Yes\s+Yes")
        self.assertRegex(answers[4], r"SIGPWR\s+Yes\s+Yes\s+Yes")
        self.assertIn("No breakpoints", answers[5])

    def test_next_steps_over_the_start_and_a_barriers_fault(self) -> None:
        answers = gdb("signals", "start", "next", "break store", "continue", "next",
                      options="barrier=mprotect")
        self.assertIn("while (!is_spinning)", answers[1])
        self.assertIn("old[PAGE + 1] = NULL", answers[4])

    def test_attaching(self) -> None:
        for program, first in ("signals", "echo"), ("signals-static", f"source {SCRIPT}"):
            with self.subTest(program), subprocess.Popen(
                    [PROGRAMS / program, "take-sigpwr", "wait"], text=True, stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE, env={"LD_LIBRARY_PATH": library_path(),
                                                 "PAGEGC_OPTIONS": "barrier=mprotect"}) as process:
                try:
                    assert process.stdout
                    address = process.stdout.readline().strip()
                    answers = gdb(program, first, f"attach {process.pid}",
                                  f"shell echo >/proc/{process.pid}/fd/0", "continue",
                                  f"pagegc object {address}")
                finally:
                    process.kill()
                self.assertIn("received signal SIGTRAP", answers[3])
                self.assertEqual(facts_in(answers[4])["type"], "(pointers)")

    def test_a_static_program_needs_a_source_command(self) -> None:
        without, _, loaded = gdb("signals-static", "run", f"source {SCRIPT}", "run")
        self.assertIn("received signal SIGPWR", without)
        self.assert_ends_well(loaded)


class Loading(unittest.TestCase):
    def test_system_prefixes_use_gdbs_own_folder(self) -> None:
        for prefix in "/usr", "/usr/local":
            install(prefix, f"DESTDIR={WORK}/staged")
            for library in "libpagegc.so.0", "pagegc/libgc.so.1":
                hook = Path(f"{WORK}/staged{system_data()}/auto-load{prefix}/lib/{library}-gdb.py")
                self.assertEqual(hook.resolve(), WORK / f"staged{prefix}/share/pagegc/gdb/load.py")

    def test_a_private_prefix_and_the_build_need_the_safe_path(self) -> None:
        private = WORK / "private"
        install_stripped(private)
        for folder, libraries in (private / "lib", library_path(private)), (BUILD, str(BUILD)):
            with self.subTest(folder):
                declined, _, allowed = gdb("signals", "run", f"add-auto-load-safe-path {folder}",
                                           "run", libraries=libraries)
                self.assertIn("add-auto-load-safe-path", declined)
                self.assertEqual(halts_in(allowed), [END])

    def test_a_source_command_can_come_first(self) -> None:
        loading, output = gdb("signals", f"source {SCRIPT}", "run",
                              flags=("-iex", "set auto-load python-scripts off"))
        self.assertEqual((loading, halts_in(output)), ("", [END]))

    def test_it_leaves_no_names_or_files(self) -> None:
        names = "python print(sorted(globals()), __import__('sys').path)"
        before, _, after = gdb("objects", names, "run", names)
        self.assertEqual(after, before)
        self.assertEqual(list(PREFIX.rglob("__pycache__")), [])


if __name__ == "__main__":
    unittest.main()
