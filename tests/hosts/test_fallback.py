"""`vmscope attach` on processes with no vmscope inside, through perf events.

The programs spend fixed CPU times, so shares are checked to within 6 points unless a test says
otherwise.
"""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import mean, quantiles

import pytest
from native import program
from servers import AS_USER, IS_ROOT, started
from stacks import names, notes, percent, tallies, under, view
from support import (BUILD, LUAJIT, PROGRAMS, VMSCOPE, Profile, as_shares, compile_c, expect_share,
                     record, run)

PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
GATE = ("sh", "-c", 'echo ready; read -r _; exec "$@"', "sh")


def watch(folder, process, *flags, command=(VMSCOPE,)):
    """Attaches, lets the process go on, and waits for the recording to end by itself."""
    path = folder / "profile.vmscope"
    words = ["timeout", 60, *command, "attach", process.pid, "-o", path, *flags]
    with subprocess.Popen(map(str, words), text=True, stderr=subprocess.PIPE) as attach:
        assert "by perf events" in attach.stderr.readline()
        process.stdin.close()
        said = attach.stderr.read()
    assert attach.returncode == 0, said
    return Profile(path)


def play(folder, *command, flags=(), **options):
    with started(*command, **options) as process:
        profile = watch(folder, process, *flags)
        assert process.wait(10) == 0
        profile.done = process.stdout.read()
    return profile


@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_shares_stacks_lines_and_listings(tmp_path, linking):
    """Within 4 points of the program's own clocks."""
    subject = compile_c("shares.c", tmp_path / "shares", linking)
    profile = play(tmp_path, *GATE, subject, "functions", 0.8, flags=("--rate", 4000))
    truth = {name: float(time) for name, time in map(str.split, profile.done.splitlines())}
    assert profile.share("function", "main", "total_percent") > 95
    assert any(row["text"].startswith("imul") and row["file"].endswith("scenario.h")
               for row in profile.annotate("heavy"))
    info = profile.info()
    assert (info["trigger"], info["lost"]) == ("perf", 0) and info["whole_stacks_percent"] > 97
    assert info["cpu_seconds"] == pytest.approx(0.8, rel=0.25)
    assert info["rate_reached"] == pytest.approx(4000, rel=0.25)
    found = {name: profile.share("code", name) for name in truth}
    expect_share(as_shares(found), as_shares(truth), within=4)


def test_threads_and_children_old_and_new(tmp_path):
    profile = play(tmp_path, program("unprepared.c"), "tree")
    assert len([row for row in profile.report("process") if row["self_percent"] > 10]) == 4
    found = {name: profile.share("function", name, "total_percent")
             for name in ["old_thread", "new_thread", "old_child", "new_child", "after_exec"]}
    found |= {name: profile.share("thread", name) for name in ["veteran", "newcomer"]}
    expect_share(found, dict.fromkeys(found, 20), within=6)


@pytest.mark.parametrize("parent, scenario", [
    ((), "periodic_pair"), (("sh", "-c", '"$@" & "$@"; wait', "sh"), "periodic")],
    ids=["threads", "processes"])
@pytest.mark.run_once
def test_work_that_repeats_cannot_fall_in_step_with_the_samples(tmp_path, parent, scenario):
    """Any fixed period suits some program, so it must vary. Of two threads, at least one has only
    inherited its events. Only after a move to another CPU may a sample outweigh its gap."""
    profile = play(tmp_path, *GATE, *parent, program("shares.c"), scenario, "cpu")
    samples = view(profile, "samples?limit=100000")
    fitting = []
    for thread, _ in Counter(sample["thread"] for sample in samples).most_common(2):
        times, weights = zip(*((sample["time"], sample["weight"] / 1e9)
                               for sample in samples if sample["thread"] == thread))
        low, *_, high = quantiles(weights, n=10)
        assert high / low > 1.2
        fitting += [time - before > 0.95 * weight
                    for before, time, weight in zip(times, times[1:], weights[1:])]
    first, rest = (profile.share("function", name, "total_percent")
                   for name in ("first_quarter", "other_quarters"))
    sampled = sum(sample["weight"] for sample in samples) / 1e9
    expect_share({"the first quarter": 100 * first / (first + rest),
                  "the sampled time": 100 * sampled / profile.info()["cpu_seconds"]},
                 {"the first quarter": 25, "the sampled time": 100}, within=6)
    expect_share(100 * mean(fitting), 100, within=20)


def test_stacks_pass_signals_and_are_marked_where_the_copy_ends(tmp_path):
    profile = play(tmp_path, program("unprepared.c"), "stacks")
    found = tallies(profile)
    assert "many stacks of unprepared are cut" in notes(profile)
    assert percent(under(found, "in_handler"), lambda tally: "main" in names(tally)) > 95
    assert percent(under(found, "deep"), lambda tally: tally.frames[0].cut
                   and names(tally).count("deep") > 25) > 95
    if IS_ROOT or PARANOID < 2:
        assert percent(under(found, "in_kernel"), lambda tally: tally.category == "system") > 80


def test_an_address_has_the_name_of_what_lay_there_then(tmp_path):
    libraries = [compile_c("symbols_library.c", tmp_path / f"lib{name}.so", "-shared", "-fPIC",
                           f"-DHOT=hot_{name}") for name in "ab"]
    profile = play(tmp_path, program("unprepared.c"), "reuses_addresses", *libraries)
    unknown = [tally for tally in tallies(profile) if tally.category == "unknown"]
    assert percent(unknown, lambda tally: names(tally)[-2] == "reuses_addresses") > 95
    found = {name: profile.share(by, name)
             for by, name in [("code", "hot_a"), ("code", "hot_b"), ("category", "unknown")]}
    expect_share(found, dict.fromkeys(found, 33), within=6)


def test_a_program_that_was_replaced_on_disk_keeps_its_names(tmp_path):
    subject = shutil.copy(program("unprepared.c"), tmp_path / "subject")
    with started(subject, "stacks") as process:
        os.replace(shutil.copy(program("shares.c"), tmp_path / "other"), subject)
        assert watch(tmp_path, process).share("code", "in_handler") > 20


@pytest.mark.parametrize("switch", ["--perf-prof", "--perf-basic-prof"])
def test_node_with_the_code_map_that_it_writes(tmp_path, switch):
    profile = play(tmp_path, *GATE, "node", switch, PROGRAMS / "hot_loop.js", 0.8, cwd=tmp_path)
    assert profile.share("function", "hot", "total_percent") > 50
    assert any("sqrtsd" in row["text"] for row in profile.annotate())
    assert percent(under(tallies(profile), "hot"), lambda tally: "main" in names(tally)
                   or "node::Start" in " ".join(map(str, names(tally)))) > 80


def test_a_running_vm_with_code_from_before_goes_on_afterwards(tmp_path):
    code = """require "vmscope".publish "jitdump"
        local function spin() local x = 0 for i = 1, 1e7 do x = x / 1.0001 + i end end
        spin() print "ready" io.flush() while true do spin() end"""
    with started(LUAJIT, "-e", code, env={"LUA_PATH": f"{BUILD}/share/lua/5.1/?.lua",
                                          "JITDUMPDIR": tmp_path}) as process:
        profile = watch(tmp_path, process, "--for", 0.8, "--last", 0.3)
        assert process.poll() is None
    hottest = profile.report("code")[0]
    assert hottest["name"].startswith("trace 1 ") and hottest["self_percent"] > 90
    assert 0 < profile.info()["samples"] < 350 and profile.info()["discarded"] > 0


def test_python_records_it(tmp_path):
    code = """if True:
        import sys, time, vmscope
        with vmscope.record(pid=int(sys.argv[1]), path="profile.vmscope"):
            time.sleep(0.5)"""
    with started(*GATE, program("shares.c"), "functions", 30) as process:
        process.stdin.close()
        run(sys.executable, "-c", code, process.pid, cwd=tmp_path,
            env={"PYTHONPATH": f"{BUILD}/share/vmscope/python"})
    assert Profile(tmp_path / "profile.vmscope").report("code")[0]["name"] == "heavy"


def test_an_ordinary_user_is_told_that_the_kernel_is_left_out(public):
    with started(*AS_USER, program("unprepared.c"), "stacks") as process:
        profile = watch(public, process, command=(*AS_USER, public / "bin/vmscope"))
    assert profile.share("code", "in_handler") > 20 and profile.info()["lost"] == 0
    if PARANOID == 2:
        assert "kernel.perf_event_paranoid is 2" in notes(profile)
        assert profile.info()["unseen_seconds"] > 0.1


def refusal(public, process, *flags, under=AS_USER):
    path = public / "refused.vmscope"
    done = run(*under, public / "bin/vmscope", "attach", process.pid, "-o", path, *flags, status=1)
    assert "--listen" in done.stderr and not path.exists() and process.poll() is None
    return done.stderr


def test_a_refusal_names_what_stands_in_the_way(public):
    with started(*AS_USER, program("unprepared.c"), "stacks") as process:
        assert "seccomp" in refusal(public, process, under=[program("sandbox.c", "-lseccomp")])
        assert "cannot do --mode wall" in refusal(public, process, "--mode", "wall")
    with started(*AS_USER, program("unprepared.c"), "undumpable") as process:
        assert "not dumpable" in refusal(public, process)


def test_run_names_the_program_that_it_cannot_enter(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    static = compile_c(tmp_path / "main.c", tmp_path / "static", "-static")
    script = tmp_path / "script"
    script.write_text(f"#! {static} -x\n")
    script.chmod(0o755)
    for command in [static, "script"]:
        said = record(tmp_path, command, flags=("--mode", "wall"),
                      env={"PATH": str(tmp_path)}).done.stderr
        assert f"{static} is statically linked" in said and "cannot do --mode wall" in said
    if IS_ROOT:
        setuid = compile_c(tmp_path / "main.c", tmp_path / "setuid")
        os.chown(setuid, 65534, 65534)
        setuid.chmod(0o4755)
        assert f"{setuid} is setuid" in record(tmp_path, setuid).done.stderr
