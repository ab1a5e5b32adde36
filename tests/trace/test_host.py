#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""test_host.py BUILD [TEST...]: pagegc-trace on processes that the tests start."""
import html
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

from tracing import (BUILD, PROGRAMS, SCRIPTED, TRACER, Event, Trace, TracerTest, Word, java,
                     logged_pauses, logged_safepoints, run_tests)

NAP_US = 20_000  # as in scripted.c
PAGES = 200  # as in service.c
SERVICE = PROGRAMS / "service"
PARTS = ("pause_us", "stall_us", "barrier_us", "cpu_wait_us", "other_us")


class HostTest(TracerTest):
    def launch(self, *arguments: Word) -> subprocess.Popen[str]:
        return self.start(TRACER, "--json", self.json, *arguments)

    def trace(self, *arguments: Word, status: int = 0) -> Trace:
        return self.finish(self.launch(*arguments), status)

    def render(self, page: Path) -> str:
        return subprocess.run([
            "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
            "--disable-background-networking", "--disable-component-update", "--disable-sync",
            "--no-sandbox",  # these tests run as root
            f"--user-data-dir={self.directory}/profile", "--dump-dom", page.as_uri(),
        ], capture_output=True, text=True, check=True).stdout

    def assert_matches_log(self, trace: Trace) -> None:
        titles = [f"{pause['name']} ({pause['args']['cause']})".removesuffix(" ()")
                  for pause in trace.pauses]
        self.assertEqual(titles, [title for title, _ in logged_pauses(self.log)])
        self.assertGreaterEqual(len(titles), 20)
        self.assertEqual(trace.output.count(" | stop "), len(titles) + 1)  # and the longest
        self.assertIn(f"Total: {len(titles)} pauses", trace.output)
        self.assertEqual(trace.summary["lost_events"] + trace.summary["missed_pauses"], 0)

    def assert_matches_jvm(self, trace: Trace, earlier: int = 0) -> None:
        names = [name for name, _ in logged_safepoints(self.log)][earlier:]
        self.assertEqual([pause["name"] for pause in trace.pauses], names)
        self.assertGreaterEqual(len(names), 2)
        self.assertNotIn("during a pause", trace.errors)


class Counts(HostTest):
    def test_command_matches_the_log(self) -> None:
        for program in ("churn", "churn-static"):
            with self.subTest(program):
                self.log.unlink(missing_ok=True)
                self.assert_matches_log(self.trace("--", PROGRAMS / program, "20"))

    def test_libgc_program_matches_the_log(self) -> None:
        garbage = "(do ((i 0 (+ i 1))) ((= i 5000)) (make-vector 1000 0))"
        self.assert_matches_log(self.trace("--", BUILD / "pagegc", "run", "young-size=1m", "--",
                                           "guile", "-c", garbage))

    def test_running_process_matches_the_log(self) -> None:
        library = Path(shutil.copy(BUILD / "libpagegc.so.0", self.directory))
        target = self.start_waiting("env", f"LD_LIBRARY_PATH={self.directory}",
                                    PROGRAMS / "churn", "20", "wait")
        self.assertIn(str(library), Path(f"/proc/{target.pid}/maps").read_text())
        library.unlink()  # as an upgrade does
        tracer = self.attach("-p", str(target.pid))
        self.release(target)
        self.assert_matches_log(self.finish(tracer))

    def test_jvms_match_their_logs(self) -> None:
        for collector in ("Serial", "G1", "Z"):
            with self.subTest(collector):
                trace = self.trace("--", *java(collector, self.log), "10")
                self.assert_matches_jvm(trace)
                heaps = [pause["args"] for pause in trace.pauses if "capacity" in pause["args"]]
                self.assertTrue(heaps or collector == "Z")
                for heap in heaps:
                    self.assertTrue(0 < heap["used_after"] <= heap["capacity"] <= 64 << 20, heap)

    def test_running_jvm_matches_its_log(self) -> None:
        quiet = ("-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=0", "-Xint")
        target = self.start_waiting(*java("Serial", self.log, *quiet), "10", "wait")
        tracer = self.attach("-p", str(target.pid))
        earlier = len(logged_safepoints(self.log))
        self.release(target)
        self.assert_matches_jvm(self.finish(tracer), earlier)

    def test_descendants_are_traced_and_bystanders_are_not(self) -> None:
        bystander = self.start_waiting(SCRIPTED, "wait", "pauses", "100")
        tracer = self.launch("--", "sh", "-c", '"$0" pauses 1 fork pauses 2; "$0" pauses 4 wait',
                             SCRIPTED)
        self.read_until(tracer, "waiting")
        bystander.communicate()
        trace = self.finish(tracer)
        self.assertEqual(sorted(each["pauses"] for each in trace.summary["processes"]), [2, 3, 4])
        self.assertEqual(trace.summary["missed_pauses"], 0)

    def test_exec_and_the_end_of_the_first_thread(self) -> None:
        trace = self.trace("--", SCRIPTED, "pauses", "1", "exec", SCRIPTED, "pauses", "2",
                           "hand-over", "exec", SCRIPTED, "pauses", "4")
        self.assertEqual(len(trace.pauses), 7)

    def test_process_whose_first_thread_has_ended(self) -> None:
        target = self.start_waiting(SCRIPTED, "hand-over", "wait", "pauses", "5")
        while "zombie" not in Path(f"/proc/{target.pid}/status").read_text():
            time.sleep(0.01)
        tracer = self.start(TRACER, "--json", self.json, "-p", str(target.pid))
        if "first thread has ended" in self.read_until(tracer, "", errors=True):
            subprocess.run(["pkg-config", "--atleast-version=1.3", "libbpf"], check=True)
            self.skipTest("this libbpf attaches only through the first thread")
        self.release(target)
        self.assertEqual(len(self.finish(tracer).pauses), 5)

    def test_lost_events_are_counted(self) -> None:
        target = self.start_waiting(SCRIPTED, "wait", "pauses", "1000")
        tracer = self.attach("--buffer", "16k", "-p", str(target.pid))
        tracer.send_signal(signal.SIGSTOP)
        os.waitpid(tracer.pid, os.WUNTRACED)
        target.communicate()
        tracer.send_signal(signal.SIGCONT)
        trace = self.finish(tracer)
        lost = trace.summary["lost_events"]
        self.assertGreater(lost, 900)
        self.assertIn(len(trace.pauses) + lost, (1000, 1001))  # the exit is an event too
        self.assertIn(f"{lost} events lost", trace.output)
        self.assertRegex(trace.errors, f"lost {lost} events: .*--buffer")

    def test_a_pause_with_no_end_is_not_blamed_on_the_buffer(self) -> None:
        trace = self.trace("--", SCRIPTED, "enter", "pauses", "2")
        self.assertEqual((len(trace.pauses), trace.summary["lost_events"]), (2, 1))
        self.assertIn("a pause ended while no probe was attached", trace.errors)
        self.assertNotIn("--buffer", trace.errors)


class Details(HostTest):
    def test_a_pause_explains_itself(self) -> None:
        started = time.time()
        trace = self.trace("--", SCRIPTED, "eventful", "crowded")
        eventful, worker, crowded = (pause["args"] for pause in trace.pauses)
        self.assertTrue(started - 1 < datetime.fromisoformat(eventful["time"]).timestamp()
                        < time.time() + 1)
        self.assertGreaterEqual(eventful["stop_us"], NAP_US)
        self.assertEqual(eventful["last_thread_name"], "laggard")
        self.assertNotEqual(eventful["last_thread"], eventful["thread"])
        self.assertEqual([eventful[key] >> 20 for key in ("used_before", "used_after", "capacity")],
                         [48, 12, 64])
        self.assertGreater(eventful["off_cpu_us"] - eventful["cpu_wait_us"], NAP_US / 2)
        self.assertLessEqual(eventful["off_cpu_us"], trace.pauses[0]["dur"])
        self.assertRegex(trace.output, r"Pause Full \(Eventful\) 48M->12M\(64M\) \| stop \S+, "
                         r"last laggard\[\d+\] \| Mark \S+ \(Roots \S+, Drain \S+\), Compact ")
        drain = trace.slices("phase")[2]
        self.assertEqual((drain["name"], drain["args"]["depth"]), ("Drain", 1))
        self.assertGreaterEqual(drain["dur"], NAP_US)
        self.assertEqual(worker["threads"], 2)
        self.assertIn(worker["minor_faults"], range(300, 400))
        self.assertGreater(crowded["cpu_wait_us"], NAP_US / 2)
        self.assertRegex(trace.output, r"p99 \S+ms[\s\S]*utilisation.* 0\.0% in 10ms[\s\S]*####")

    def test_later_collectors_need_no_change(self) -> None:
        trace = self.trace("--", SCRIPTED, "cycle", "overgrown")
        for category, names in {
            "cycle": ["Lunar Cycle"], "concurrent": ["Concurrent Waxing", "Concurrent Waning"],
            "stall": ["Allocation Stall"], "barrier": ["Read Barrier Wait"],
        }.items():
            self.assertEqual([each["name"] for each in trace.slices(category)], names)
            self.assertGreaterEqual(trace.slices(category)[0]["dur"], NAP_US)
            self.assertRegex(trace.output, rf"\] \S+ms {names[0]}")
        self.assertEqual(trace.slices("barrier")[0]["tid"], trace.slices("stall")[0]["tid"])
        self.assertEqual(trace.pauses[0]["name"], "Pause Eclipse")
        self.assertEqual(len(trace.slices("phase")), 32)
        self.assertEqual(trace.pauses[1]["args"]["phases_omitted"], 110 - 32)

    def test_minimum_length_hides_only_lines(self) -> None:
        lines = self.directory / "lines"
        trace = self.trace("--min", "30ms", "-o", lines, SCRIPTED, "pauses", "5", "long", "30")
        self.assertEqual(len(trace.pauses), 6)
        self.assertEqual(trace.output, "")
        self.assertEqual(len(re.findall(r"(?m)^\d{4}-", lines.read_text())),
                         sum(pause["dur"] >= 30_000 for pause in trace.pauses))

    def test_names_stay_text(self) -> None:
        names = ['</script><img src=x id="x">', "<!--<script>", "\x1b[2J\n\"\\%s%n\u202e", "süß"]
        page = self.directory / "page.html"
        words = [word for name in [*names, "\udcff\udcc3", "x" * 500]
                 for word in ("begin", name, "named", name, "end")]
        trace = self.trace("--slow", "0", "--html", page, "--", SCRIPTED, *words, "cycle")
        for spans in (trace.pauses[:6], trace.requests):
            self.assertEqual([span["name"] for span in spans], [*names, "\ufffd\ufffd", "x" * 47])
        self.assertTrue(trace.output.replace("\n", "").isprintable())
        self.assertIn(r"\x1b[2J\x0a", trace.output)
        self.assertIn("süß", trace.output)
        self.assertNotRegex(page.read_text(), r"https?:")

        shown = self.render(page)
        self.assertNotIn("<img", shown)
        self.assertIn("7 pauses in", shown)
        # That table is filled last, after the charts are drawn.
        for name in names[:2]:
            self.assertIn(f">{html.escape(name, quote=False)} (", shown)
            # A request is in the table of names, and among the slowest.
            self.assertEqual(shown.count(f">{html.escape(name, quote=False)}</td>"), 2)
        self.assertRegex(shown, r'id="waits".*</td><td>1</td><td>[\d.]+ m?s</td>')

    def test_every_probe_is_documented(self) -> None:
        notes = subprocess.check_output(["readelf", "-n", BUILD / "libpagegc.so", SERVICE],
                                        text=True)
        probes = re.findall(r"Provider: pagegc\n *Name: (\w+)", notes)
        manual = (Path(__file__).parents[2] / "docs/reference/tracing.md").read_text()
        rows = re.findall(r"(?m)^\| [\d, ]* \| (`.*?) \|", manual.partition("## The probes")[2])
        self.assertEqual(set(probes), set(re.findall(r"`(\w+)`", " ".join(rows))))
        self.assertEqual(probes.count("event"), 1)


class Stalls(HostTest):
    def test_the_library_the_log_and_the_tracer_agree(self) -> None:
        for collector in ("sticky", "g1", "z"):
            with self.subTest(collector):
                self.log.unlink(missing_ok=True)
                trace = self.trace("--slow", "0", "--", "env",
                                   f"PAGEGC_OPTIONS=collector={collector},log={self.log}",
                                   SERVICE, "outrun")
                stalls = trace.slices("stall")
                self.assertGreaterEqual(len(stalls), 3)
                self.assertIn(f"stalls={len(stalls)} ", trace.output)
                self.assertIn(f"  {len(stalls)} stalls, ", trace.output)
                self.assertEqual(self.log.read_text().count("Allocation Stall ("), len(stalls))
                self.assertEqual(trace.summary["processes"][0]["stalls"]["count"], len(stalls))
                self.assertGreater(trace.requests[0]["args"]["stall_us"], 0)

    def test_a_wait_for_a_pause_is_no_stall(self) -> None:
        trace = self.trace("--", SCRIPTED, "may-stall", "long", "20", "go-on",
                           "stall", "long", "20", "nap", "go-on")
        stall, = trace.slices("stall")
        self.assertAlmostEqual(stall["args"]["stall_us"], stall["dur"] - trace.pauses[1]["dur"], 2)
        self.assertEqual(trace.summary["processes"][0]["stalls"]["total_us"],
                         stall["args"]["stall_us"])

    def test_waits_lower_utilisation(self) -> None:
        for script in (["stall", "nap", "go-on"], ["revoked", "mprotect"]):
            trace = self.trace("--", SCRIPTED, *script)
            self.assertEqual(trace.summary["processes"][0]["mmu"][1],
                             {"window_us": 10_000, "utilisation": 0})
            self.assertIn(" 0.0% in 10ms", trace.output)

    def test_zgc_matches_its_log(self) -> None:
        log = self.directory / "zgc.log"
        # With no collection of its own accord, it has to stall.
        options = ("-Xmx32m", "-XX:-ZProactive", "-XX:ZAllocationSpikeTolerance=0",
                   f"-Xlog:gc:file={log}")
        trace = self.trace("--", *java("Z", self.log, *options), "20")
        logged = len(re.findall(r"Allocation Stall \(", log.read_text()))
        self.assertGreater(logged, 0)
        self.assertEqual([stall["name"] for stall in trace.slices("stall")],
                         ["Allocation Stall"] * logged)
        self.assertEqual(trace.summary["not_seen"], [])

    def altered_java(self, *objcopy_options: str) -> list[Word]:
        home, copy = Path(shutil.which("java") or "").resolve().parents[1], self.directory / "jdk"
        shutil.copytree(home, copy, copy_function=os.symlink,
                        ignore=shutil.ignore_patterns("docs", "legal", "man", "src.zip"))
        for name, options in (("bin/java", ()), ("lib/server/libjvm.so", objcopy_options)):
            (copy / name).unlink()
            subprocess.run(["objcopy", *options, home / name, copy / name], check=True)
        return [copy / "bin/java", *java("Z", self.log)[1:]]

    def test_a_jvm_without_symbols_says_what_is_missing(self) -> None:
        trace = self.trace("--", *self.altered_java("--strip-all"), "1")
        self.assertTrue(trace.pauses)
        self.assertIn("Not seen: ZGC's allocation stalls", trace.output)
        self.assertEqual(len(trace.summary["not_seen"]), 1)

    def test_a_jvm_without_probes_is_a_failure(self) -> None:
        command = self.altered_java("--remove-section=.note.stapsdt")
        # Also beside a program that has probes.
        trace = self.trace("--", SCRIPTED, "pauses", "1", "exec", *command, "1", status=1)
        self.assertIn("libjvm.so, was built without USDT probes", trace.errors)
        self.assertIn("Not seen: the pauses of a JVM", trace.output)
        tracer = self.start(TRACER, "-p", str(self.start_waiting(*command, "1", "wait").pid))
        self.assertIn("was built without USDT probes", tracer.communicate()[1])
        self.assertEqual(tracer.returncode, 1)


class Requests(HostTest):
    def explain(self, *command: Word) -> Trace:
        trace = self.trace("--slow", "0", "--", *command)
        for request in trace.requests:
            self.assertAlmostEqual(sum(request["args"][part] for part in PARTS), request["dur"], 2)
        return trace

    def causes(self, request: Event) -> set[str]:
        """On a busy machine, any request may wait for a CPU."""
        return {part for part in PARTS[:3] if request["args"][part]}

    def test_each_cause_alone(self) -> None:
        trace = self.explain(SCRIPTED, *"""begin pause long 20 end  begin stall stall nap go-on end
            begin sleep may-stall nap go-on end  revoked uffd  revoked mprotect
            begin crowd crowd end""".split())
        pause, stall, sleep, *revoked, crowd = trace.requests
        self.assertEqual([self.causes(request) for request in trace.requests],
                         [{"pause_us"}, {"stall_us"}, set(), {"barrier_us"}, {"barrier_us"}, set()])
        self.assertEqual(pause["args"]["pause_us"], trace.pauses[0]["dur"])
        self.assertGreaterEqual(stall["args"]["stall_us"], NAP_US)
        self.assertGreater(sleep["args"]["other_us"], NAP_US / 2)
        self.assertGreater(crowd["args"]["cpu_wait_us"], NAP_US / 2)
        self.assertGreater(crowd["args"]["other_us"], NAP_US)
        for request in revoked:
            self.assertGreaterEqual(request["args"]["barrier_us"], NAP_US)
            self.assertEqual(request["args"]["barrier_faults"], 1)
        self.assertRegex(trace.output, r"ms Request revoked \| thread \d+ \| pause 0.000ms, stall "
                         r"0.000ms, barrier \S+ms \(1 fault\), cpu-wait \S+ms, other \S+ms\n")

    def test_nothing_counts_twice(self) -> None:
        trace = self.explain(SCRIPTED, *"begin all stall crowded crowd go-on end".split())
        (request,), (pause,), (stall,) = trace.requests, trace.pauses, trace.slices("stall")
        self.assertGreater(pause["args"]["cpu_wait_us"], NAP_US / 2)
        self.assertEqual(request["args"]["pause_us"], pause["dur"])
        self.assertGreater(request["args"]["stall_us"], 3 * NAP_US)
        self.assertLessEqual(request["args"]["cpu_wait_us"], request["dur"] - stall["dur"] + 1000)

    def test_write_faults_on_the_heap_and_no_others(self) -> None:
        for barrier, causes, faults in (
            ("uffd", "write write collect read elsewhere", [PAGES, 0, 0, PAGES, 0]),
            ("mprotect", "write write elsewhere", [PAGES, 0, 0]),
            ("none", "write", [0]),
        ):
            with self.subTest(barrier):
                trace = self.explain("env", f"PAGEGC_OPTIONS=barrier={barrier}", SERVICE,
                                     "collect", *causes.split())
                figures = [request["args"] for request in trace.requests[1:]]
                self.assertEqual([each["barrier_faults"] for each in figures], faults)
                self.assertEqual([each["barrier_us"] > 0 for each in figures],
                                 [count > 0 for count in faults])

    def test_a_libgc_program_needs_only_the_header(self) -> None:
        trace = self.explain(BUILD / "pagegc", "run", "--", PROGRAMS / "libgc_service")
        self.assertEqual([(request["name"], "pause_us" in self.causes(request))
                          for request in trace.requests], [("idle", False), ("collect", True)])

    def test_nested_and_unmatched_marks(self) -> None:
        trace = self.explain(SCRIPTED, *"""end  begin outer pauses 1 begin inner nap end end
            begin-unnamed end  begin-cold frozen end  forsake""".split(),
                             *"begin forgotten begin next end".split() * 10)
        self.assertEqual([request["name"] for request in trace.requests],
                         ["inner", "outer", "(unnamed)", "frozen", *["next"] * 10])
        self.assertEqual([self.causes(request) for request in trace.requests[:2]],
                         [set(), {"pause_us"}])
        self.assertEqual((trace.summary["unended_requests"], trace.summary["unbegun_requests"]),
                         (11, 1))
        self.assertIn("11 with no end, 1 with no begin", trace.output)

    def test_fast_requests_count_only_in_the_summary(self) -> None:
        words = [word for number in range(100) for word in ("begin", str(number), "end")]
        target = self.start_waiting(SCRIPTED, "wait", *words, "begin", "0", "long", "20", "end")
        tracer = self.attach("-p", str(target.pid))
        self.release(target)
        trace = self.finish(tracer)
        requests = trace.summary["processes"][0]["requests"]
        self.assertTrue(all(request["dur"] >= 10_000 for request in trace.requests))
        self.assertEqual((requests["count"], requests["slow"]), (101, len(trace.requests)))
        self.assertEqual(trace.output.count(" Request "), len(trace.requests) + 1)  # the longest
        self.assertEqual({kind["name"]: kind["count"] for kind in requests["names"]},
                         Counter([*map(str, range(63)), "0", *["Others"] * 37]))
        self.assertEqual(requests["names"][0]["pause_us"], trace.pauses[0]["dur"])


class Endings(HostTest):
    def test_exit_in_a_pause(self) -> None:
        for ending, status, words in ((["crash"], 137, "was killed by signal 9"),
                                      (["quit", "3"], 3, "exited")):
            trace = self.trace("--", SCRIPTED, "pauses", "2", "enter", *ending, status=status)
            self.assertRegex(trace.errors, rf"{words} during a pause.*Unending.*phase Compact")
            self.assertEqual((len(trace.pauses), len(trace.slices("unfinished"))), (2, 1))

    def test_attaching_in_a_pause_and_a_pause_that_hangs(self) -> None:
        target = self.start_waiting(SCRIPTED, "pauses", "3", "enter", "wait", "leave",
                                    "pauses", "1", "enter", "wait")
        tracer = self.attach("-p", str(target.pid))
        self.release(target)
        self.read_until(tracer, "Pause Young")
        self.assertIn("phase Compact", self.read_until(tracer, "still in a pause", errors=True))
        tracer.send_signal(signal.SIGINT)
        trace = self.finish(tracer)
        self.assertEqual((len(trace.pauses), trace.summary["missed_pauses"]), (1, 0))
        self.assertIsNone(target.poll())

    def test_duration(self) -> None:
        target = self.start_waiting(SCRIPTED, "wait")
        self.assertIn("Total: 0 pauses", self.trace("-d", "10ms", "-p", str(target.pid)).output)

    def test_signal_reaches_the_command(self) -> None:
        tracer = self.launch("--", SCRIPTED, "pauses", "2", "wait")
        self.read_until(tracer, "waiting")
        tracer.terminate()
        tracer.wait()
        self.assertEqual(len(self.finish(tracer, 128 + signal.SIGTERM).pauses), 2)

    def test_command_outlives_a_killed_tracer(self) -> None:
        tracer = self.launch("--", "sh", "-c", '"$0" wait fork pauses 1 && "$@" && echo survived',
                             SCRIPTED, *java("Serial", self.directory / "jvm.log"), "1")
        self.read_until(tracer, "waiting")
        tracer.kill()
        tracer.wait()
        self.assertIn("survived", tracer.communicate()[0])


class Mistakes(HostTest):
    def expect(self, status: int, message: str, *command: Word) -> None:
        with self.subTest(command):
            process = self.start(*command)
            self.assertIn(message, process.communicate()[1])
            self.assertEqual(process.returncode, status)

    def test_arguments(self) -> None:
        self.expect(2, "exactly one of", TRACER)
        self.expect(2, "exactly one of", TRACER, "-p", str(os.getpid()), "--", "true")
        for pid in ("0", "-1", "12x", "", "9" * 20):
            self.expect(2, "takes a process id", TRACER, "-p", pid)
        for length in ("5", "-1ms", "ms", "1e99s", "nans"):
            self.expect(2, "a time with its unit", TRACER, "--min", length, "true")
        self.expect(2, "power of two", TRACER, "--buffer", "3m", "true")

    def test_targets(self) -> None:
        self.expect(1, "no process has the id", TRACER, "-p", str(2**22 + 1))
        self.expect(1, "found no probes in process", TRACER, "-p", str(self.start("cat").pid))
        self.expect(7, "found no probes in sh", TRACER, "sh", "-c", "exit 7")
        self.expect(1, "found no probes in true", TRACER, "true")
        self.expect(127, "cannot run", TRACER, "--", self.directory / "absent")

    def test_outputs(self) -> None:
        self.expect(1, "No such file", TRACER, "--html", self.directory / "no/page", SCRIPTED)
        self.expect(1, "No space left", TRACER, "--json", "/dev/full", SCRIPTED, "pauses", "99")
        self.expect(1, "file of its own", TRACER, "--json", self.json, "-o", self.json, SCRIPTED)

    def test_machine(self) -> None:
        self.expect(1, "needs privilege", "setpriv", "--bounding-set=-all", TRACER, SCRIPTED)
        # In there, root may be unable to pass through the home folder of the checkout's owner.
        self.expect(1, "user namespace", "env", "-C", TRACER.parent, "unshare", "--map-root-user",
                    f"./{TRACER.name}", "true")
        self.expect(1, "no BTF", "unshare", "--mount", "sh", "-c",
                    'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh", TRACER, SCRIPTED)


if __name__ == "__main__":
    run_tests()
