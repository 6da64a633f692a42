"""What sampling costs on the JVM, beside JDK Flight Recorder."""

import resource
from pathlib import Path

from hosts_bench import HERE, TICK_RATE, Host, measure
from measure import estimate, row, run_into, slowdowns
from support import PROGRAMS, Profile, run

JAVAC_ROUNDS = 12


def java(folder: Path) -> None:
    """Java, measured as the other hosts are"""
    run("javac", "-d", folder, HERE / "Subject.java")
    measure(folder, Host(("java", "-cp", folder, "Subject", TICK_RATE), "{}({})", "JFR",
                         works_on_first_thread=False))


def cpu_of(*command: object) -> float:
    """Of the command and all that it starts."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def javac(folder: Path) -> None:
    """Whole runs of javac, whose JVM does little but load and compile: added CPU time"""
    sources = [PROGRAMS / f"java/{name}.java" for name in ("Churn", "Ladder", "Life", "Shares")]
    command = "javac", "-encoding", "UTF-8", "-d", folder, *sources
    recorder = f"-J-XX:StartFlightRecording=settings=profile,filename={folder}/p.jfr"

    def in_the_jvm() -> float:
        shown = run(*run_into(folder / "p"), "/usr/bin/time", "-f", "%U %S", "-o", folder / "time",
                    *command)
        assert "samples" in shown.stderr
        return sum(map(float, (folder / "time").read_text().split()))
    found = slowdowns({"": lambda: cpu_of(*command),
                       "vmscope at 1000 Hz, in the JVM": in_the_jvm,
                       "the same, all in": lambda: cpu_of(*run_into(folder / "p"), *command),
                       "JFR with its profile settings, 100 Hz": lambda: cpu_of(*command, recorder)},
                      JAVAC_ROUNDS)
    for name, values in found.items():
        row(name, estimate(values).show())
    row("whole stacks", f"{Profile(folder / 'p').info()['whole_stacks_percent']:.1f}%")


SECTIONS = java, javac
