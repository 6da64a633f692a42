"""C, C++ and Rust programs get demangled names, inlined frames, lines and listings.

Each part of the C++ program takes a fifth of its CPU time; shares are checked to within 10 points.
"""

import pytest
from stacks import names, percent, tallies
from support import PROGRAMS, compile_c, expect_share, record, run

CPP, RUST = PROGRAMS / "native_names.cc", PROGRAMS / "native_names.rs"


def line_of(source, text):
    return next(n for n, line in enumerate(source.read_text().splitlines(), 1) if text in line)


def innermost(profile, function):
    """The two innermost frames of the commonest stack that ends in `function`."""
    found = [tally for tally in tallies(profile) if tally.frames[-1].function == function]
    frames = max(found, key=lambda tally: tally.samples).frames
    return [(frame.function, frame.line) for frame in frames[-2:]]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_functions_have_full_names_and_code_has_signatures(tmp_path, compiler):
    run(compiler, "-O2", "-g", CPP, "-o", tmp_path / "program")
    profile = record(tmp_path, tmp_path / "program")
    functions = profile.report("function")
    assert sorted(row["line"] for row in functions if row["name"] == "geometry::area") == [
        line_of(CPP, "area(int"), line_of(CPP, "area(const")]
    [hidden] = [row for row in functions if "hidden" in row["name"]]
    assert hidden["name"] == "(anonymous namespace)::hidden"

    assert innermost(profile, "geometry::Circle::shrink") == [
        ("geometry::fold<long>", line_of(CPP, "calls the method")),
        ("geometry::Circle::shrink", line_of(CPP, "in the method"))]
    assert any(row["text"].startswith("divsd") for row in profile.annotate("geometry::fold<long>"))
    assert any(row["text"].endswith(" geometry::area(int)") for row in profile.annotate("main"))

    found = {code: profile.share("code", code) for code in [
        "geometry::area(int)", "geometry::area(geometry::Circle const&)",
        "geometry::fold<long>(long)", "(anonymous namespace)::hidden(double)"]}
    expect_share(found, dict.fromkeys(found, 20), within=10)
    expect_share(hidden["self_percent"], 40, within=10)  # inlined or called, it is one


def test_without_dwarf_overloads_are_told_apart_by_their_parameters(tmp_path):
    profile = record(tmp_path, compile_c(CPP, tmp_path / "program", "-g0"))
    assert not [row for row in profile.report("code") if row["name"].startswith("_Z")]
    expect_share(profile.share("function", "geometry::area(int)"), 20, within=10)


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust(tmp_path, flags):
    run("rustc", "-O", "-g", *flags, RUST, "-o", tmp_path / "program")
    profile = record(tmp_path, tmp_path / "program", 20_000_000)
    method = "<native_names::geometry::Circle as native_names::geometry::Shape>::shrink"
    assert profile.share("function", method) > 70
    (caller, call), (_, line) = innermost(profile, method)
    assert caller in ("native_names::geometry::fold",
                      "native_names::geometry::fold::<native_names::geometry::Circle>")
    assert (call, line) == (line_of(RUST, "calls the method"), line_of(RUST, "in the method"))
    assert percent(tallies(profile), lambda tally: "native_names::main" in names(tally)) > 90
    assert any(row["text"].startswith("divsd") and row["line"] == line
               for row in profile.annotate("geometry::fold"))


def test_a_specialised_copy_of_a_c_function_is_that_function(tmp_path):
    (tmp_path / "clone.c").write_text("""
        #include <time.h>
        volatile double sum = 1;
        static __attribute__((noinline)) void divide(int by) {
          for (int i = 0; i < 100000; i++) sum = sum / by + 1;
        }
        int main(void) { while (clock() < CLOCKS_PER_SEC / 5) divide(3); }""")
    profile = record(tmp_path, compile_c(tmp_path / "clone.c", tmp_path / "program", "-O3"))
    assert profile.report("code")[0]["name"].startswith("divide.constprop")
    assert profile.report("function")[0]["name"] == "divide"


def test_a_librarys_constructor_has_a_whole_stack(tmp_path):
    (tmp_path / "slow.c").write_text("""#include "scenario.h"
        __attribute__((constructor)) static void prepare(void) { work(0.1); }""")
    library = compile_c(tmp_path / "slow.c", tmp_path / "slow.so", "-shared", "-fPIC",
                        f"-I{PROGRAMS}")
    # The loader begins with the last library of the list, so the recorder is ready by then.
    profile = record(tmp_path, "sh", "-c", f'LD_PRELOAD="{library}:$LD_PRELOAD" exec /bin/true')
    found = [tally for tally in tallies(profile) if "prepare" in names(tally)]
    assert found and not any(frame.cut for tally in found for frame in tally.frames)
