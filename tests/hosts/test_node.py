"""Node's inlined functions, its collector and compilers, and source maps."""

import base64
import json
import re
from functools import cache
from pathlib import Path

import pytest
from stacks import Tally, guest_frames, notes, percent, tallies, under
from support import BUILD, Profile, as_shares, expect_share, record, run

# Line 2 has the same loop as line 7, so only the number of turns differs.
HELPERS = """exports.légère = function légère(x) {
  for (let i = 0; i < 100; i++) x = (x * 31 + i) % 1009;
  return x;
};
// \U0001F600
function heavy(x) {
  for (let i = 0; i < 300; i++) x = (x * 31 + i) % 1009;
  return x;
}
exports.middle = function middle(x) {
  return heavy(x) + 1;
};
"""
MAIN = """const { légère, middle } = require("./hé, \U0001F600.js");
function outer(x) {
  x = légère(x);
  return middle(x);
}
for (let i = 0; i < 20; i++) outer(i);
globalThis.gc?.();
for (let i = 0, x = 1; i < TURNS; i++) x = outer(x);
"""


@cache
def v8_options() -> str:
    return run("node", "--v8-options").stdout


def tiers() -> list[object]:
    """Node without its middle tiers, which have no lines on most releases."""
    return ["node", "--no-concurrent-recompilation", "--no-sparkplug",
            *["--no-maglev"] * ("--maglev " in v8_options())]


def write_program(folder: Path, turns: int) -> Path:
    (folder / "hé, \U0001F600.js").write_text(HELPERS)
    (folder / "main.js").write_text(MAIN.replace("TURNS", str(turns)))
    return folder / "main.js"


def places(tally: Tally, depth: int) -> list[tuple[str, str, int]]:
    return [(frame.function, Path(frame.file).name[0], frame.line)
            for frame in guest_frames(tally)[-depth:]]


def last_tier(profile: Profile) -> list[Tally]:
    return [tally for tally in tallies(profile) if tally.category == "jit"
            and re.match(r"\w+:o?\*", tally.frames[-1].code or "")]


def test_inlined_functions_are_frames_with_true_shares(tmp_path: Path) -> None:
    """The compaction moves the functions after V8 has logged them. 2 points are three standard
    deviations."""
    moving = "--compact-on-every-full-gc"
    if moving not in v8_options():
        moving = "--stress-compaction"
    profile = record(tmp_path, *tiers(), "--expose-gc", moving,
                     write_program(tmp_path, 150000), flags=("--rate", 10000))
    found = last_tier(profile)
    light, heavy = under(found, "légère"), under(found, "heavy")
    # Until the helpers are inlined, their callers are interpreted, and have no lines.
    inlined = [tally for tally in found if not re.search("légère|heavy", tally.frames[-1].code)]
    assert percent(light + heavy, lambda tally: tally in inlined) > 90
    assert percent(under(inlined, "légère"), lambda tally: places(tally, 2) == [
        ("outer", "m", 3), ("légère", "h", 2)]) > 95
    assert percent(under(inlined, "heavy"), lambda tally: places(tally, 3) == [
        ("outer", "m", 4), ("middle", "h", 11), ("heavy", "h", 7)]) > 95
    functions = [row["name"] for row in profile.report("function")]
    assert (functions.count("légère"), functions.count("heavy")) == (1, 1)
    assert "i < 300" in profile.report("line")[0]["text"]
    times = {"light": light, "heavy": heavy}
    expect_share(as_shares({name: sum(tally.seconds for tally in times[name]) for name in times}),
                 {"light": 25, "heavy": 75}, within=2)


def test_a_worker_has_inlined_frames_too(tmp_path: Path) -> None:
    start = f"new worker_threads.Worker('{write_program(tmp_path, 40000)}')"
    profile = record(tmp_path, *tiers(), "-e", start, flags=("--rate", 4000))
    inlined = [tally for tally in under(last_tier(profile), "heavy")
               if "heavy" not in tally.frames[-1].code]
    assert percent(inlined, lambda tally: places(tally, 2) == [
        ("middle", "h", 11), ("heavy", "h", 7)]) > 95


@pytest.mark.parametrize("start, file", [
    ("new worker_threads.Worker(text, {eval: true})", "[worker eval]"),
    ("vm.runInThisContext(text, 'node:own/file')", "node:own/file")])
def test_text_that_is_in_no_file(tmp_path: Path, start: str, file: str) -> None:
    profile = record(tmp_path, *tiers(), "-e", f"const text = {GENERATED!r}; {start}")
    hottest = profile.report("line", "--category", "jit")[0]
    assert (hottest["function"], hottest["file"]) == ("a", file)
    shown = run(BUILD / "bin/vmscope", "report", profile.path, "--by", "line", "--category", "jit")
    assert f"The source of {file} is not in the profile.\n" in shown.stdout


def test_the_generated_code_is_what_it_is_alone(tmp_path: Path) -> None:
    command = [*tiers(), "--print-opt-code", write_program(tmp_path, 3000)]
    alone, profiled = (re.findall(r"^0x\w+ +\w+ +\w+ +(?:REX.W )?(\w+)", text, re.MULTILINE)
                       for text in (run(*command).stdout, record(tmp_path, *command).done.stdout))
    assert len(alone) > 50 and profiled == alone


def test_a_jitdump_alone_gives_no_wrong_line(tmp_path: Path) -> None:
    profile = record(tmp_path, *tiers(), "--perf-prof", "--interpreted-frames-native-stack",
                     write_program(tmp_path, 40000), flags=("--rate", 4000), cwd=tmp_path)
    found = last_tier(profile)
    assert percent(found, lambda tally: tally.frames[-1].line is not None
                   and Path(tally.frames[-1].file).name == "main.js") < 5
    assert ("which file inlined code is from" in notes(profile)
            or percent(found, lambda tally: tally.frames[-1].line in (2, 7)) > 90)


def test_baseline_code_has_its_true_line_or_none(tmp_path: Path) -> None:
    profile = record(tmp_path, *tiers(), "--sparkplug", "--always-sparkplug", "--no-opt",
                     write_program(tmp_path, 15000), flags=("--rate", 4000))
    assert percent(under(tallies(profile), "heavy"),
                   lambda tally: guest_frames(tally)[-1].line in (None, 7)) > 95


def test_the_collector_and_compilers_have_their_time_on_every_thread(tmp_path: Path) -> None:
    profile = record(tmp_path, "node", "-e", """
        const keep = [], terms = Array.from({length: 300}, (_, i) => `x * ${i} % 7`).join("+");
        for (let i = 0; i < 6; i++) {
          const hot = new Function("x", `return ${terms} + ${i}`);
          for (let j = 0; j < 4000; j++) hot(j);
        }
        for (let i = 0; i < 5e5; i++) keep[i % 2e5] = {a: i, b: [i]};""", flags=("--rate", 4000))
    found = tallies(profile)
    helpers = [tally for tally in found if tally.category != "system" and any(
        frame.function == "start_thread" for frame in tally.frames)]
    assert percent(helpers, lambda tally: tally.category in ("gc", "compiler")) > 85
    for category, inner in ("gc", "Scavenge"), ("compiler", "compiler::"):
        inside = [tally for tally in found if tally.category != "system"
                  and inner in (tally.frames[-1].function or "")]
        assert inside and {tally.category for tally in inside} >= {category}
        assert sum(tally.samples for tally in inside if tally.category == category) > 0.8 * sum(
            tally.samples for tally in inside)


@pytest.mark.parametrize("switches", [[], ["--perf-basic-prof"]], ids=["jitdump", "perf map"])
def test_a_built_in_has_its_caller(tmp_path: Path, switches: list[str]) -> None:
    """V8 runs a copy of its built-ins. Node 22 announces that, and the others the original."""
    profile = record(tmp_path, *tiers(), *switches, "-e", """
        const words = Array.from({length: 2000}, (_, i) => "w" + i);
        function seek(word) { return words.indexOf(word); }
        for (let i = 0; i < 5e4; i++) seek("w" + (1999 - i % 9));""",
                     cwd=tmp_path, flags=("--rate", 4000))
    for process in profile.report("process"):
        Path(f"/tmp/perf-{process['pid']}.map").unlink(missing_ok=True)
    inside = [tally for tally in tallies(profile)
              if "ArrayIndexOf" in f"{tally.frames[-1].code} {tally.frames[-1].function}"]
    expect_share(percent(inside, lambda tally: any(
        "node::Start" in (frame.function or "") for frame in tally.frames)), 100, within=10)


def test_optimised_code_without_lines_has_a_note(tmp_path: Path) -> None:
    """A perf map has no lines on any release."""
    profile = record(tmp_path, *tiers(), "--perf-basic-prof", write_program(tmp_path, 10000),
                     cwd=tmp_path)
    for process in profile.report("process"):
        Path(f"/tmp/perf-{process['pid']}.map").unlink(missing_ok=True)
    assert "includes that of the functions inlined in it" in notes(profile)


def test_a_function_inlined_from_a_long_data_url_keeps_that_hidden(tmp_path: Path) -> None:
    (tmp_path / "main.mjs").write_text(f"""
        const {{a}} = await import("data:text/javascript," + encodeURIComponent(
          "/*secret*/export {SPIN}//" + "secret".repeat(1000)));
        function outer(x) {{ return a(x) + 1; }}
        for (let i = 0, x = 1; i < 6e4; i++) x = outer(x);""")
    profile = record(tmp_path, *tiers(), tmp_path / "main.mjs", flags=("--rate", 4000))
    assert "secret" not in str(tallies(profile))
    assert percent(last_tier(profile), lambda tally: places(tally, 1) == [("a", "d", 1)]) > 50


# ---- Source maps ----

ORIGINAL = "// crunching\n\nfunction crunch(x: number) {\n  spin(x);\n  return x;\n}\n"
SPIN = "function a(x){for(let i=0;i<200;i++)x=(x*31+i)%1009;return x}"
GENERATED = SPIN + "function b(x){return a(x)}for(let i=0,x=1;i<8e4;i++)x=b(x)\n"
DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def encode(number: int) -> str:
    rest = 2 * abs(number) + (number < 0)
    return DIGITS[rest] if rest < 32 else DIGITS[32 + rest % 32] + DIGITS[rest // 32]


def source_map(**more: object) -> str:
    """A segment has a column, then the index of a source, its line and column, and a name."""
    segments = [(0, 0, 2, 0), (9, 0, 2, 9, 0), (SPIN.index("for"), 0, 3, 2),
                (SPIN.index("return"), 0, 4, 2), (len(SPIN), 1, 9, 0),
                (GENERATED.index("return a"), 1, 10, 2),
                (GENERATED.index("for(let i=0,"), 1, 19, 0)]
    mappings = ",".join("".join(encode(now - old) for now, old in zip(segment, (*last[:4], 0)))
                        for last, segment in zip([(0, 0, 0, 0), *segments], segments))
    return json.dumps({"version": 3, "sourceRoot": "../src", "sources": ["crunch.ts", "main.ts"],
                       "names": ["crunch"], "mappings": mappings, **more})


def as_url(text: str) -> str:
    return "data:application/json;base64," + base64.b64encode(text.encode()).decode()


def record_mapped(folder: Path, url: str, text: str, *command: object, name: str = "app.js",
                  env: dict[str, str] | None = None) -> Profile:
    for path, content in {f"dist/{name}": f"{GENERATED}//# sourceMappingURL={url}\n",
                          "dist/app.map": text, "src/crunch.ts": ORIGINAL}.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(content)
    return record(folder, *command, cwd=folder, env=env, flags=("--rate", 4000))


def expect_original(profile: Profile, folder: Path, text: str = "spin(x);") -> None:
    hottest = profile.report("line", "--category", "jit")[0]
    assert (hottest["file"], hottest["line"], hottest["function"], hottest["text"].strip()) == (
        str(folder / "src/crunch.ts"), 4, "crunch", text)
    assert percent(under(last_tier(profile), "crunch"),
                   lambda tally: places(tally, 2)[0] == ("b", "m", 11)) > 50


def test_an_external_source_map(tmp_path: Path) -> None:
    profile = record_mapped(tmp_path, "app.map", source_map(), *tiers(),
                            "--enable-source-maps", "dist/app.js")
    expect_original(profile, tmp_path)


def test_an_inline_map_of_a_module_with_sections_and_text(tmp_path: Path) -> None:
    part = json.loads(source_map(sourcesContent=["\n\n\nfrom the map\n\n\n"]))
    whole = json.dumps({"version": 3,
                        "sections": [{"offset": {"line": 0, "column": 0}, "map": part}]})
    profile = record_mapped(tmp_path, as_url(whole), "", *tiers(), "dist/app.mjs",
                            name="app.mjs", env={"NODE_OPTIONS": "--enable-source-maps"})
    expect_original(profile, tmp_path, "from the map")


def test_a_map_that_a_loader_makes_once_the_program_has_asked(tmp_path: Path) -> None:
    compiled = json.dumps(f"{GENERATED}//# sourceMappingURL={as_url(source_map())}")
    expect_original(record_mapped(tmp_path, "", "", *tiers(), "-e", f"""
        process.setSourceMapsEnabled(true);
        require.extensions[".ts"] = (module, file) => module._compile({compiled}, file);
        require("./src/crunch.ts")"""), tmp_path)


def test_an_original_that_is_a_data_url_keeps_that_hidden(tmp_path: Path) -> None:
    text = source_map(sourceRoot="", sources=["data:text/plain,secret", "main.ts"])
    profile = record_mapped(tmp_path, "app.map", text, *tiers(), "--enable-source-maps",
                            "dist/app.js")
    assert re.fullmatch("data:[0-9a-f]{6}", profile.report("line", "--category", "jit")[0]["file"])


@pytest.mark.parametrize("switches, text, note", [
    ([], source_map(), None),
    (["--enable-source-maps"], source_map(mappings="AAAA,C!"), "its mappings are damaged")],
    ids=["off", "damaged"])
def test_a_map_that_is_off_or_bad_leaves_the_file_as_it_runs(
        tmp_path: Path, switches: list[str], text: str, note: str | None) -> None:
    profile = record_mapped(tmp_path, "app.map", text, "node", *switches, "dist/app.js")
    hottest = profile.report("line", "--category", "jit")[0]
    assert (hottest["name"], hottest["function"], hottest["text"][:10]) == (
        "app.js:1", "a", "function a")
    assert note in notes(profile) if note else "source map" not in notes(profile)
