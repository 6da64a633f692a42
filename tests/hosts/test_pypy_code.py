"""On PyPy, samples go to the right function, line, block of code and category."""

import re

import pytest
from pypy_support import TIERS, python, record_python, write_script
from stacks import guest_frames, line_of, names, notes, percent, tallies, under, view
from support import PROGRAMS, PYPY, as_shares, expect_share, record, run

each_tier = pytest.mark.parametrize("flags", TIERS.values(), ids=TIERS)


@each_tier
def test_shares_agree_with_the_programs_own_clocks(tmp_path, flags):
    """Within 1.5 points, which is over three standard deviations. The collector's clock is one of
    wall time, so with other work on the machine it can only bound our figure from above."""
    profile = record(tmp_path, PYPY, PROGRAMS / "pypy_shares.py", 3, flags=("--rate", 4000, *flags),
                     env={"PYPY_GC_NURSERY": "4M"})
    truth = {name: float(time) for name, time in map(str.split, profile.done.stdout.splitlines())}
    collecting, working = truth.pop("gc"), truth.pop("gc_cpu")
    found = tallies(profile)
    ours = {name: sum(tally.seconds for tally in under(found, name)) for name in truth}
    assert percent(under(found, "inlining"), lambda tally: tally.category == "jit") > 95
    assert percent(under(found, "compressing"), lambda tally: tally.category == "native") > 70
    assert percent(under(found, "interpreted"), lambda tally: tally.category != "jit") > 90
    assert profile.share("category", "compiler") > 0
    assert profile.share("category", "unknown") < 1
    assert profile.info()["whole_stacks_percent"] > 99
    assert "PyPy" not in notes(profile)
    expect_share(as_shares(ours), as_shares(truth), within=1.5)
    whole = sum(tally.seconds for tally in under(found, "main"))
    in_gc = sum(tally.seconds for tally in under(found, "main") if tally.category == "gc")
    least, most = 90 * working / whole, 105 * collecting / whole
    expect_share(100 * in_gc / whole, (least + most) / 2, within=(most - least) / 2)


INLINED = """
def slow(x, i):
    i += 1
    x = (x * 31 + i) % 1009 * i % 997 * i % 991 * i % 983
    return x
def with_call():
    x = 1
    for i in range(200000):
        x = slow(x, i)
        x = (x + 7777777) % 977
    return x
def without_call():
    x = 1
    for i in range(200000):
        x = (x + 7777777) % 971
    return x
spend(1, with_call)
"""


@each_tier
def test_the_hottest_line_is_in_the_inlined_callee(tmp_path, flags):
    profile = record_python(tmp_path, INLINED, flags=flags)
    hottest, right = profile.report("line")[0], line_of(INLINED, "x * 31")
    assert hottest["function"] == "slow"
    # Without the hook, a run of pure arithmetic has no landmarks.
    assert hottest["name"] == (f"script.py:{right - 1}-{right + 1}" if flags else
                               f"script.py:{right}")
    found = under(tallies(profile), "slow")
    assert percent(found, lambda tally: tally.category == "jit") > 95
    assert percent(found, lambda tally: (caller := guest_frames(tally)[-2]).function == "with_call"
                   and (caller.line or 99) <= line_of(INLINED, "= slow") <= caller.last_line) > 98


@each_tier
def test_an_inlined_callee_has_the_share_that_its_work_takes(tmp_path, flags):
    """No clock fits into an inlined call. The compiled loop is one chain of like divisions, a
    quarter of them in the caller, and long enough that the loop's own instructions weigh little.
    Within 1.5 points, which is four standard deviations."""
    def divisions(count):
        return "(" * count + "x" + " // d + B)" * count

    def is_in_the_loop(tally):
        return any((frame.code or "").startswith(("loop ", "bridge ")) for frame in tally.frames)

    profile = record_python(tmp_path, f"""
        def callee(x, d):
            return {divisions(48)}
        def caller(d):
            x = B
            for i in range(20000):
                x = callee(x, d)
                x = {divisions(16)}
            return x
        B = 1 << 60
        caller(len(sys.argv) + 2)  # compiles it
        spend(1.5, caller, len(sys.argv) + 2)""", rate=10000, flags=flags)
    found = under(under(tallies(profile), "spend"), "caller")
    assert percent(found, is_in_the_loop) > 95
    compiled = list(filter(is_in_the_loop, found))
    expect_share(percent(compiled, lambda tally: "callee" in names(tally)), 75, within=1.5)


def test_a_listing_has_source_bytecode_operations_and_instructions(tmp_path):
    profile = record_python(tmp_path, INLINED)
    assert re.fullmatch(r"loop \d+ with_call script.py:\d+", profile.annotate()[0]["code"])
    mixed = [(row["kind"], row["text"] or "") for row in profile.annotate("--mixed")]
    for kind, pattern in [("source", r"x \* 31"), ("bytecode", "BINARY_MULTIPLY"),
                          ("ir", r"int_mul(_ovf)?\(i\d+, 31\)"), ("instruction", "imul .*0x1f")]:
        assert any(row[0] == kind and re.search(pattern, row[1]) for row in mixed), kind


def test_a_hot_bridge_has_its_own_time_under_its_loop(tmp_path):
    profile = record_python(tmp_path, """
        def branching(limit):
            x = 1
            for i in range(100000):
                if i < limit:
                    x += 1
                else:
                    x = (x * 31 + i) % 1009 * i % 997 * i % 991
        branching(100000)
        spend(0.5, branching, 100)""")
    hottest = next(row for row in profile.report("code") if row["category"] == "jit")
    assert hottest["name"].startswith("bridge")
    family = view(profile, f"family?code={hottest['name']}")
    assert re.match(r"loop \d+ branching", family[0]["name"])


def overlap(*rows):
    last = min(row["last_line"] or row["line"] for row in rows)
    return len({row["file"] for row in rows}) == 1 and max(row["line"] for row in rows) <= last


def test_listings_of_real_code_decode_and_the_tiers_agree_on_its_lines(tmp_path):
    """Where the hook puts time on one line, the cheap tier has as much on ranges that hold it."""
    code = """
        import difflib
        old = [f"line {i * 7919 % 101} of some text" for i in range(120)]
        new = [line if i % 3 else line[::-1] for i, line in enumerate(old)]
        spend(2, lambda: list(difflib.ndiff(old, new)))"""
    lines = {}
    for tier, flags in TIERS.items():
        profile = record_python(tmp_path, code, flags=flags)
        blocks = [row for row in profile.report("code") if row["category"] == "jit"][:12]
        assert {"loop", "bridge"} <= {row["name"].split()[0] for row in blocks}
        for block in blocks:
            assert [row for row in profile.annotate(block["name"])
                    if row["text"].startswith("db ")] == [], block["name"]
        lines[tier] = [row for row in profile.report("line", "--category", "jit") if row["line"]]
    for row in lines["hook"][:8]:
        cheap = sum(other["self_percent"] for other in lines["cheap"] if overlap(row, other))
        expect_share({row["name"]: min(cheap, row["self_percent"])},
                     {row["name"]: row["self_percent"]}, within=row["self_percent"] / 2)


def test_code_from_before_the_start_is_known_and_gives_its_stack(tmp_path):
    printed = python(tmp_path, INLINED.replace("spend(1", "spend(0.1") + """
import vmscope
with vmscope.spy(rate=5000) as profile:
    spend(0.3, with_call)
code = profile.code()[0]
print(code.name.split()[::2], profile.functions()[0].name)
product = next(row for row in code.instructions() if row.address and row.text.endswith("0x1f"))
print([row.name for row in vmscope.stack_at(product.address)])""")
    assert printed == "['loop', 'with_call'] slow\n['slow', 'with_call']\n"


@each_tier
def test_freed_code_keeps_its_samples_when_its_memory_is_reused(tmp_path, flags):
    profile = record_python(tmp_path, """
        import gc, pypyjit
        for turn in range(12):
            exec(f'''def work_{turn}():
                x = 1
                for i in range(100000): x = (x * 31 + i) % 1009''')
            spend(0.12, globals()[f"work_{turn}"])
            del globals()[f"work_{turn}"]
            pypyjit.releaseall(); gc.collect(); gc.collect()""", flags=flags)
    compiled = [tally for tally in tallies(profile) if tally.category == "jit"]
    freed = percent(compiled, lambda tally: "freed" in tally.frames[-1].code)
    assert freed == 0 or flags
    for turn in range(12):
        own = under(compiled, f"work_{turn}")
        assert percent(own, lambda tally: f" work_{turn} " in (
            code := next(frame.code for frame in tally.frames[::-1] if frame.code)) or
            "freed" in code) > 99, turn


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_programs_own_compile_hook_keeps_working(tmp_path, when):
    printed = python(tmp_path, INLINED.replace("spend(1, with_call)", "") + """
import pypyjit, vmscope
seen = []
def hook(info): seen.append(info.type == "loop" and repr(info.greenkey).split()[2])
if sys.argv[1] == "before": pypyjit.set_compile_hook(hook)
with vmscope.spy() as profile:
    if sys.argv[1] == "during": pypyjit.set_compile_hook(hook)
    spend(0.1, with_call)
without_call()
print("with_call" in seen, "without_call" in seen,
      "ir" in [row.kind for row in profile.mixed()])""", when)
    assert printed == "True True True\n"


def test_an_edited_file_is_not_shown_as_the_source(tmp_path):
    profile = record_python(tmp_path, """
        with open("module.py", "w") as file: file.write("def work():\\n    sum(range(9999))\\n")
        import module
        with open("module.py", "w") as file: file.write("def work():\\n    impostor\\n")
        spend(0.3, module.work)""", cwd=tmp_path)
    assert profile.share("function", "work", "total") > 100
    assert b"impostor\n" not in profile.path.read_bytes()


def test_the_program_finds_its_path_and_sitecustomize_as_without_us(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mark = 'mine'")
    script = write_script(tmp_path, """
        import os, sitecustomize
        print(sitecustomize.mark, os.environ["PYTHONPATH"], sys.path[:3])""")
    env = {"PYTHONPATH": str(tmp_path)}
    assert record(tmp_path, PYPY, script, env=env).done.stdout == run(PYPY, script, env=env).stdout


def test_a_pypy_that_cannot_be_entered_says_so(tmp_path):
    profile = record(tmp_path, PYPY, "-I", write_script(tmp_path, "\nspend(0.1, int)"))
    assert "could not enter" in notes(profile)
