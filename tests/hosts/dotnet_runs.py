"""The .NET SDK on PATH. Debian has none, so `make test-current` runs these."""

import json
import os
import shutil
from pathlib import Path

import pytest
from stacks import names, percent, tallies, under
from support import PROGRAMS, Profile, expect_share, expect_unseen, record, run
from switches import (as_alone, assert_library_is_named, assert_no_files_left,
                      code_maps_of, expect_shares_of_own_clocks, is_cut)

# conda-forge's has no link in bin.
FOUND = shutil.which("dotnet", path=os.pathsep.join(
    f"{folder}/../lib/dotnet{os.pathsep}{folder}" for folder in os.get_exec_path()))
assert FOUND, "these tests need the .NET SDK"
DOTNET = Path(FOUND).resolve()
[FRAMEWORK] = DOTNET.parent.glob("shared/Microsoft.NETCore.App/*")
SETTINGS = {"DOTNET_ROOT": str(DOTNET.parent), "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
FRAMEWORK_NAME = {"name": "Microsoft.NETCore.App", "version": FRAMEWORK.name}


def in_sdk(pattern: str) -> Path:
    return max(DOTNET.parent.glob(pattern))


def configure(folder: Path, **options: object) -> None:
    (folder / "Shares.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))


@pytest.fixture(scope="module")
def compilation(tmp_path_factory: pytest.TempPathFactory) -> Profile:
    """The C# compiler, which is also the program's linter."""
    folder = tmp_path_factory.mktemp("compiled")
    configure(folder, framework=FRAMEWORK_NAME)
    references = in_sdk("packs/Microsoft.NETCore.App.Ref/*/ref/*").glob("System*.dll")
    return record(folder, DOTNET, in_sdk("sdk/*/Roslyn/bincore/csc.dll"), "-optimize", "-warn:9999",
                  "-warnaserror", *(f"-r:{path}" for path in references),
                  f"-out:{folder}/Shares.dll", PROGRAMS / "Shares.cs", env=SETTINGS)


@pytest.fixture(scope="module")
def assembly(compilation: Profile) -> Path:
    return compilation.path.with_name("Shares.dll")


def test_a_precompiled_program_that_we_did_not_write(compilation: Profile) -> None:
    assert_library_is_named(compilation, "Microsoft.CodeAnalysis.")
    assert any(row["name"].endswith("[PreJIT]") for row in compilation.report("code", "--all"))
    assert compilation.share("category", "compiler") > 1
    assert percent(tallies(compilation), is_cut) < 1


def test_methods_have_their_names_callers_and_shares(tmp_path: Path, assembly: Path) -> None:
    profile = record(tmp_path, DOTNET, assembly, "shares", 0.6, env=SETTINGS,
                     flags=("--rate", 4000))
    assert "DOTNET_PerfMapEnabled" in profile.done.stderr
    assert_no_files_left(profile)
    functions = [row["name"] for row in profile.report("function", "--all")]
    tiers = [row["name"] for row in profile.report("code", "--all")
             if row["name"].startswith("Shares::Arithmetic(int32)[")]
    assert len(tiers) > 1 and functions.count("Shares::Arithmetic") == 1
    calls = [f"Shares::{name}" for name in ("Measure", "Arithmetic", "Middle", "Leaf")]
    assert percent(under(tallies(profile), "Shares::Leaf"),
                   lambda tally: names(tally)[-4:] == calls and not is_cut(tally)) > 99
    expect_shares_of_own_clocks(profile)


def test_it_is_unharmed_and_still_sampled(tmp_path: Path, assembly: Path) -> None:
    """Each fault leaves a handler that never returns."""
    profile = as_alone(tmp_path, DOTNET, assembly, "hazards", env=SETTINGS)
    faults = under(tallies(profile), "Shares::Length")
    assert faults and any("Shares::Fault" in names(tally) for tally in faults)
    assert profile.share("function", "Shares::Arithmetic", "total_percent") > 5
    expect_share(percent(tallies(profile), is_cut), 0, within=3)
    expect_unseen(profile, within=0.1)


def make_launcher(kind: str, folder: Path) -> Path:
    """As the SDK does: the template has a hash where the assembly's name goes."""
    place = b"c3ab8ff13720e8ad9047dd39466b3c8974e592c2fa383d4a3960714caef0c4f2"
    template = in_sdk(f"packs/Microsoft.NETCore.App.Host.*/*/runtimes/*/native/{kind}").read_bytes()
    launcher = folder / "Shares"
    launcher.write_bytes(template.replace(place, b"Shares.dll".ljust(len(place), b"\0")))
    launcher.chmod(0o755)
    return launcher


@pytest.mark.parametrize("kind, is_self_contained",
                         [("apphost", False), ("apphost", True), ("singlefilehost", True)])
def test_a_program_with_a_launcher_of_its_own(tmp_path: Path, assembly: Path, kind: str,
                                              is_self_contained: bool) -> None:
    shutil.copy(assembly, tmp_path)
    configure(tmp_path, framework=FRAMEWORK_NAME)
    if is_self_contained:
        configure(tmp_path, includedFrameworks=[FRAMEWORK_NAME])
        for path in *FRAMEWORK.iterdir(), in_sdk("host/fxr/*/libhostfxr.so"):
            (tmp_path / path.name).symlink_to(path)
    profile = record(tmp_path, make_launcher(kind, tmp_path), "shares", 0.15, env=SETTINGS)
    assert profile.share("function", "Shares::Arithmetic", "total_percent") > 20


def test_the_users_own_switch_keeps_its_file(tmp_path: Path, assembly: Path) -> None:
    profile = record(tmp_path, DOTNET, assembly, "shares", 0.15,
                     env={**SETTINGS, "DOTNET_PerfMapEnabled": "3"})
    contents = [path.read_text() for path in code_maps_of(profile)]
    run("rm", *code_maps_of(profile))
    assert any("Shares::Leaf" in content for content in contents)
    assert profile.share("function", "Shares::Leaf") > 0
