"""Functions of one name stay apart in exports and diffs, and inlined ones are frames there."""

import json
import re
import shutil
from collections import Counter

import pytest
from export_support import callgrind_top, evened, export, folded_stacks, pprof, pprof_top
from luajit_support import record_code
from support import VMSCOPE, compile_c, record, run

# Over 20 ms on any CPU, so that the kernel's tick alone would sample each function.
SPIN = "{ for (volatile long i = 1, x = 1; i < 5000000; i++) x = x * i % 1009 * i % 1013; }"
KEPT = "__attribute__((noinline))"
STATIC = f"static {KEPT} void helper(void) {SPIN}\nvoid ENTRY(void) {{ helper(); }}\n"
OVERLOADS = f"""{KEPT} void work(int) {SPIN}
{KEPT} void work(double) {SPIN}
{KEPT} void line(char) {SPIN} {KEPT} void line(long) {SPIN}
template <class T> {KEPT} void generic(T) {SPIN}
static inline __attribute__((always_inline)) void both() {SPIN}
extern "C" void first(), second(), third(), fourth();
static inline __attribute__((always_inline)) void start() {{ {SPIN} {SPIN} {SPIN} {SPIN} }}
int main() {{
  start();
  work(1), work(1.0), line('a'), line(1L), generic(1), generic(1.0);
  void (*volatile called)() = both;
  both(), called(), first(), second(), third(), fourth();
}}
"""


def build(folder, *flags, above=""):
    """Two static functions are in files of one name, and two in libraries made from one file."""
    parts = []
    for entry, path in ("first", "a/x/util.c"), ("second", "b/x/util.c"), (
            "third", "shared.c"), ("fourth", "shared.c"):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(above + STATIC)
        kind = ("-shared", "-fPIC") if path == "shared.c" else ("-c",)
        parts.append(compile_c(folder / path, folder / f"{entry}.so", "-O1", f"-DENTRY={entry}",
                               *kind, *flags))
    (folder / "main.cc").write_text(above + OVERLOADS)
    return compile_c(folder / "main.cc", folder / "main", "-O1", *parts, *flags)


def leaves(profile):
    found = Counter()
    for names, count in folded_stacks(export(profile, ".folded")):
        found[names[-1]] += count
    return found


def changes(old, new, *options):
    return json.loads(run(VMSCOPE, "diff", old.path, new.path, "--json", *options).stdout)


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    return evened(record(folder, build(folder), flags=("--rate", "5000")), folder)


NAMES = {"work(int)", "work(double)", "line(char)", "line(long)", "generic<int>", "generic<double>",
         "both", "helper (a/x/util.c:1)", "helper (b/x/util.c:1)",
         "helper (shared.c:1) (third.so)", "helper (shared.c:1) (fourth.so)"}


def ours(names):
    return {name for name in names if re.match("work|line|generic|both|helper", name)}


def test_native_namesakes_are_apart_in_every_export(native):
    folded = leaves(native)
    assert ours(folded) == NAMES
    assert pprof_top(export(native, ".pb.gz"))[0] == folded
    callgrind = callgrind_top(export(native, ".callgrind"))
    assert all(callgrind[name] == folded[name] for name in NAMES)


@pytest.mark.parametrize("has_source", [True, False])
def test_a_diff_pairs_each_namesake_with_itself(native, tmp_path, has_source):
    """Every line has moved down by one, to where a namesake was, and so has the folder."""
    program = build(tmp_path, above="\n")
    if not has_source:
        for path in "main.cc", "shared.c":
            (tmp_path / path).unlink()
        for path in "a", "b":
            shutil.rmtree(tmp_path / path)
    rows = changes(native, record(tmp_path, program, flags=("--rate", "5000")))
    old = leaves(native)
    assert {row["name"].replace(":2)", ":1)"): row["old_samples"] for row in rows
            if ours([row["name"]]) and row["new_samples"]} == {name: old[name] for name in NAMES}


def test_without_debug_information_addresses_tell_them_apart(tmp_path):
    profile = record(tmp_path, build(tmp_path, "-g0"), flags=("--rate", "5000"))
    assert len([name for name in leaves(profile) if name.startswith("helper")]) == 4
    assert len([row for row in changes(profile, profile) if row["name"].startswith("helper")]) == 4


def test_merging_profiles_splits_no_function(native):
    merged = run(VMSCOPE, "export", native.path, native.path, "--format", "folded").stdout
    assert ours(line.rsplit(" ", 1)[0].split(";")[-1] for line in merged.splitlines()) == NAMES


def test_merging_joins_no_namesakes_that_ran_in_different_profiles(tmp_path):
    (tmp_path / "static.c").write_text(STATIC)
    (tmp_path / "main.c").write_text("""void first(void), second(void);
        int main(int count, char **_) {
          for (int i = 0; i < 10; i++) (count > 1 ? second : first)();
        }""")
    parts = [compile_c(tmp_path / "static.c", tmp_path / name, "-c", "-g0", f"-DENTRY={name}")
             for name in ("first", "second")]
    program = compile_c(tmp_path / "main.c", tmp_path / "main", "-g0", *parts)
    first = record(tmp_path, program, flags=("--rate", "5000")).path.rename(tmp_path / "old")
    second = record(tmp_path, program, "second", flags=("--rate", "5000")).path
    merged = run(VMSCOPE, "export", first, second, first, "--format", "folded").stdout
    assert len(set(re.findall(r"helper \(0x\w+\)", merged))) == 2


def test_guest_namesakes_are_apart(tmp_path):
    loop = "local x = 1 for i = 1, 1e5 do x = (x * 31 + i) % N end return x"
    bodies = [loop.replace("N", str(1009 + number)) for number in range(5)]
    profile = evened(record_code(tmp_path, f"""
        local function new() {bodies[0]} end spend(0.03, new)
        local function new() {bodies[1]} end spend(0.03, new)
        local function only() {bodies[2]} end spend(0.03, only)
        spend(0.03, function() {bodies[3]} end) spend(0.03, function() {bodies[4]} end)
        """), tmp_path)
    names = {"new (script.lua:2)", "new (script.lua:3)", "function at script.lua:5 #2"}
    assert names | {"only", "function at script.lua:5"} <= set(
        pprof_top(export(profile, ".pb.gz"))[0])
    assert names | {"only (script.lua:4)", "function at script.lua:5"} <= set(leaves(profile))


def assert_inlined_frame(profile, caller, helper, place):
    """`place` is the helper's hottest line."""
    samples = profile.share("function", helper, "self")
    stacks = folded_stacks(export(profile, ".folded"))
    assert any(names[-2].startswith(caller) and names[-1].startswith(helper)
               for names, _ in stacks if len(names) > 1)
    path = export(profile, ".pb.gz")
    assert pprof_top(path)[0][helper] == samples
    assert re.search(rf" {helper} \S*{place} \(inline\)", pprof(path, "-traces", "-lines"))
    assert {row["name"]: row["new_samples"] for row in changes(profile, profile)}[helper] == samples
    assert (place, helper) in [(row["name"], row["where"])
                               for row in changes(profile, profile, "--by", "line")]


def test_an_inlined_native_function_is_a_frame_with_its_own_line(native):
    assert_inlined_frame(native, "main", "start", "main.cc:7")


def test_an_inlined_lua_function_is_a_frame_with_its_own_line(tmp_path):
    profile = record_code(tmp_path, """
        local function helper(x)
          return (x * 31 + 7) % 1009
        end
        local function driver() local x = 1 for _ = 1, 1e5 do x = helper(x) end return x end
        spend(0.1, driver)""")
    assert_inlined_frame(evened(profile, tmp_path), "driver", "helper", "script.lua:3")
