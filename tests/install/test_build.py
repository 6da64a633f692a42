"""The build on a system that keeps its libraries elsewhere, or lacks some."""

import shutil
from pathlib import Path

import pytest
from support import ROOT, run


@pytest.fixture
def describe(tmp_path):
    """Writes a description for pkg-config, which comes before the system's."""
    def write(module, libraries, includes=""):
        (tmp_path / f"{module}.pc").write_text(
            f"Name: {module}\nDescription: -\nVersion: 1\nLibs: {libraries}\nCflags: {includes}\n")
    return write


def make(folder, *arguments, **options):
    return run("make", "-C", ROOT, f"BUILD={folder}/build", *arguments,
               env={"PKG_CONFIG_PATH": str(folder), "MAKEFLAGS": ""}, **options)


def test_libraries_are_taken_from_where_pkg_config_says(tmp_path, describe):
    system = Path(run("cc", "-print-file-name=libsqlite3.so").stdout.strip()).parent
    shutil.copy(system / "libsqlite3.so", tmp_path / "libtheirs.so")
    shutil.copy(system / "libffi_pic.a", tmp_path / "libffi.a")
    describe("sqlite3", f"-L{tmp_path} -ltheirs", f"-I{tmp_path}/headers")
    describe("libffi", f"-L{tmp_path} -lffi")
    make(tmp_path, f"{tmp_path}/build/libraries/compile")
    commands = make(tmp_path, "--dry-run").stdout.replace("\\\n", "").splitlines()
    [link] = [line for line in commands if line.endswith("bin/vmscope")]
    assert "-ltheirs" in link and "-lsqlite3" not in link and f"-rpath,{tmp_path} " in link
    [recorder] = [line for line in commands if "--version-script" in line]
    assert f" {tmp_path}/libffi.a " in recorder
    assert all(f"-I{tmp_path}/headers" in line for line in commands if " -MMD " in line)


def test_all_that_is_missing_is_named_before_anything_is_compiled(tmp_path, describe):
    describe("zydis", "-lgone")
    describe("jansson", f"-L{tmp_path} -ljansson")
    done = make(tmp_path, f"D3_HIERARCHY={tmp_path}/gone.js", status=2)
    named = [line.split(":")[0].strip() for line in done.stderr.splitlines() if line[:2] == "  "]
    assert named == ["Jansson", "Zydis 4", "npm's d3-hierarchy 1"]
    assert "CC " not in done.stdout


def test_a_package_that_the_distribution_need_not_carry():
    def missing(*packages):
        said = run("sh", ROOT / "make/packages.sh", "name", *packages).stdout
        return said.partition("apt-get install")[2].split()

    assert missing("make", "no-such-package?") == []
    assert missing("make?", "no-such-package") == ["no-such-package"]
    assert missing("libreoffice-l10n-cy?") == ["libreoffice-l10n-cy"]
