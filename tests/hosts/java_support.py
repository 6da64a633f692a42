"""Whichever JDK is on PATH, and the programs of tests/programs/java compiled by it."""

import re
import shutil
from pathlib import Path

import pytest

from stacks import tallies
from support import PROGRAMS, record, run

SOURCES = PROGRAMS / "java"
JAVAC = ("javac", "-g", "-encoding", "UTF-8", "-Xlint:all", "-Werror")
# The tests share two cores, and a JVM would else size itself for the whole machine.
JAVA = ("java", "-Xmx256m", "-XX:-UsePerfData", "-XX:CompileCommand=quiet")


def jdk():
    return Path(shutil.which("javac")).resolve().parents[1]


def jdk_release():
    return int(re.search(r'JAVA_VERSION="(\d+)', (jdk() / "release").read_text())[1])


def with_jni():
    return f"-I{jdk()}/include", f"-I{jdk()}/include/linux"


def sources(*names):
    return [SOURCES / f"{name}.java" for name in names]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    run(*JAVAC, "-J-XX:TieredStopAtLevel=1", "-d", folder, *sources("Churn", "Life"))
    return folder


def record_java(folder, classes, *arguments, options=(), rate=10000, flags=(), **more):
    return record(folder, *JAVA, *options, "-cp", classes, *arguments,
                  flags=("--rate", rate, *flags), cwd=folder, **more)


def of_thread(profile, name):
    return [tally for tally in tallies(profile) if tally.thread == name]


def is_cut(tally):
    return any(frame.cut for frame in tally.frames)
