"""What the tests of the VMs that get a switch share."""

import os
from pathlib import Path

from stacks import Tally, tallies, under
from support import Profile, as_shares, expect_share, expect_unharmed, record, run

WITHHELD = "was not asked to name its code"
PHP_JIT = ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M",
           "-dopcache.file_update_protection=0"]


def as_alone(folder: Path, *command: object, **options: object) -> Profile:
    """Records a command, which must print what it does without us."""
    alone = run(*command, cwd=folder, **options)
    profile = record(folder, *command, cwd=folder, **options)
    errors = [line for line in profile.done.stderr.splitlines() if not line.startswith("vmscope:")]
    expect_unharmed((profile.done.stdout, errors), (alone.stdout, alone.stderr.splitlines()))
    return profile


def code_maps_of(profile: Profile) -> set[Path]:
    """A process that calls exec has a row for each program."""
    return {path for process in profile.report("process") for kind in ("perf", "jit")
            for path in Path("/tmp").glob(f"{kind}-{process['pid']}[-.]*")}


def assert_no_files_left(profile: Profile, *files: str) -> None:
    assert sorted(os.listdir(profile.path.parent)) == sorted(["profile.vmscope", *files])
    assert not code_maps_of(profile)


def is_cut(tally: Tally) -> bool:
    return any(frame.cut for frame in tally.frames)


def expect_shares_of_own_clocks(profile: Profile, within: str = "") -> None:
    """The program has printed each function's name and CPU time. Each runs for many periods on
    end, so the error is a few samples, far below 1.5 points. Only calls from `within` count."""
    truth = {name: float(time) for name, time in map(str.split, profile.done.stdout.splitlines())}
    found = under(tallies(profile), within) if within else tallies(profile)
    ours = {name: sum(tally.seconds for tally in under(found, name)) for name in truth}
    assert profile.share("category", "unknown") < 1
    expect_share(as_shares(ours), as_shares(truth), within=1.5)


def assert_library_is_named(profile: Profile, prefix: str) -> None:
    """For a program that we did not write, some of whose functions begin with `prefix`."""
    assert profile.share("category", "unknown") <= 1
    assert sum(row["name"].startswith(prefix) for row in profile.report("function", "--all")) >= 10
