"""Each way to install gives a vmscope that does the main job, away from the checkout."""

import json
import os
import re
import shlex
import shutil

import pytest

from support import BUILD, LUAJIT, ROOT, run

WORK = """
local function scramble(n)
  local x = 1
  for i = 1, n do x = (x * 31 + i) % 1000003 end
  return x
end
local function work() while os.clock() < 0.3 do scramble(1e6) end end
if arg[1] then print(require "vmscope".spy(work):code()[1]:instructions()) else work() end
"""
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]


def make(*words, **options):
    return run("make", "-C", ROOT, f"BUILD={BUILD}", *words, timeout=600, **options)


def assert_the_main_job(folder, vmscope, lua_path=";;"):
    (folder / "work.lua").write_text(WORK)
    run(vmscope, "run", "--", LUAJIT, "work.lua", cwd=folder)
    rows = json.loads(run(vmscope, "report", "profile.vmscope", "--json", cwd=folder).stdout)
    assert rows[0]["name"] == "scramble"
    assert "loop body" in run(vmscope, "annotate", "profile.vmscope", cwd=folder).stdout
    assert "scramble" in run(vmscope, "view", "profile.vmscope", cwd=folder).stdout
    spied = run(LUAJIT, "work.lua", "spy", cwd=folder, env={"LUA_PATH": lua_path})
    assert "loop body" in spied.stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")
            if path.is_symlink() or not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "my tools"
    make("install", f"PREFIX={folder}")
    return folder


def test_a_prefix_does_the_main_job(prefix, tmp_path):
    assert_the_main_job(tmp_path, prefix / "bin/vmscope", f"{prefix}/share/lua/5.1/?.lua")


def test_a_jit_builds_with_pkg_config(prefix, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", "vmscope",
                env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}).stdout
    shutil.copy(ROOT / "examples/tiny_jit.c", tmp_path)
    run("cc", "tiny_jit.c", *shlex.split(flags), f"-Wl,-rpath,{prefix}/lib", cwd=tmp_path)
    assert "libvmscope.so.0" in run("readelf", "-d", tmp_path / "a.out").stdout
    profile = tmp_path / "tiny.vmscope"
    run(tmp_path / "a.out", profile)
    rows = json.loads(run(prefix / "bin/vmscope", "report", profile, "--json").stdout)
    assert rows[0]["category"] == "jit"


def test_the_library_exports_the_header_and_nothing_else(prefix):
    header = re.sub(r"/\*.*?\*/", "", (prefix / "include/vmscope.h").read_text(), flags=re.S)
    symbols = run("nm", "-D", "--defined-only", prefix / "lib/libvmscope.so").stdout
    exported = set(re.findall(r" [^A] ([^@\n]+)", symbols))
    assert exported == set(re.findall(r"\b(vmscope_\w+)\(", header))


def test_the_man_page_has_every_option(prefix):
    vmscope = prefix / "bin/vmscope"
    page = run("man", "--warnings", "-l", prefix / "share/man/man1/vmscope.1",
               env={"LC_ALL": "C", "MANWIDTH": "200"})
    assert page.stderr == ""
    for command in re.findall(r"^  ([a-z]+)  ", run(vmscope, "--help").stdout, re.M):
        section = page.stdout.split(f"   vmscope {command} [OPTION]")[1].split("\n   vmscope ")[0]
        flags = set(re.findall(r"--[a-z-]+", run(vmscope, command, "--help").stdout)) - {"--help"}
        assert flags <= set(re.findall(r"--[a-z-]+", section)), command


@pytest.mark.parametrize("line, offers", [
    ("an", "annotate"), ("run --ra", "--rate"), ("run --o", "--output"), ("run --mode w", "wall"),
    ("diff --fail", "--fail-above"), ("run -- luaji", "luajit"), ("run -- luajit --ra", "")])
def test_bash_completes(prefix, line, offers):
    script = """. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _vmscope "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[0]}" """
    done = run("bash", "-c", script, "-", prefix / "share/bash-completion/completions/vmscope",
               prefix / "bin/vmscope", *line.split())
    assert done.stdout.strip().split("-2.")[0] == offers


def test_zsh_completes(prefix):
    script = """zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell 'fpath+=($FUNCTIONS); autoload compinit; compinit -uD'
        zpty -w shell 'vmscope() { if [[ $* == *help ]] command vmscope $@; print got:$^@ }'
        zpty -w shell $'vmscope ann\\t--mix\\t'
        zpty -r shell seen '*got:annotate got:--mixed*'"""
    run("zsh", "-c", script, timeout=30, env={
        "FUNCTIONS": f"{prefix}/share/zsh/site-functions",
        "PATH": f"{prefix}/bin:{os.environ['PATH']}"})


def test_uninstall_takes_ours_and_leaves_the_rest(tmp_path):
    places = f"DESTDIR={tmp_path}", "PREFIX=/opt/x"
    root = tmp_path / "opt/x"
    make("install", *places)
    assert "prefix=/opt/x\n" in (root / "lib/pkgconfig/vmscope.pc").read_text()
    assert all((root / name).exists() for name in files_in(root)), "a link leads nowhere"

    stale = "lib/vmscope/hosts/of_an_earlier_release.so"
    (root / stale).touch()
    with open(root / "share/vmscope/installed-files", "a") as listed:
        print(stale, file=listed)
    make("install", *places)
    assert stale not in files_in(root)

    (root / "bin/another").touch()
    make("uninstall", *places)
    assert files_in(tmp_path) == {"opt/x/bin/another"}
    assert not list(tmp_path.rglob("vmscope"))
    assert "nothing is installed" in make("uninstall", *places, status=2).stderr


@pytest.fixture(scope="module")
def debian_package():
    """Installed on this machine, for as long as the tests of this file run."""
    assert not shutil.which("vmscope", path="/usr/bin"), "this would replace your own vmscope"
    [package] = BUILD.glob("vmscope_*.deb")
    run(*AS_ROOT, "dpkg", "--install", package)
    yield package
    run(*AS_ROOT, "dpkg", "--purge", "vmscope")


def test_the_debian_package_does_the_main_job(debian_package, tmp_path):
    assert "luajit" in run("dpkg-deb", "--field", debian_package, "Depends").stdout
    assert_the_main_job(tmp_path, "/usr/bin/vmscope")


def test_the_debian_package_names_its_own_functions(debian_package, tmp_path):
    stored = [ROOT / "tests/profiles/version-1.vmscope"] * 30
    run("/usr/bin/vmscope", "run", "--", "/usr/bin/vmscope", "export", *stored, "-o", "a.html",
        cwd=tmp_path)
    report = run("/usr/bin/vmscope", "report", tmp_path / "profile.vmscope", "--json")
    names = [row["name"] for row in json.loads(report.stdout)]
    assert "main" in names and not [name for name in names if name.startswith("vmscope+0x")]


def test_lintian_finds_no_error_in_the_debian_package():
    [package] = BUILD.glob("vmscope_*.deb")
    assert "unused-override" not in run("lintian", "--fail-on", "error", "--display-info", package,
                                        timeout=600).stdout


def test_a_rock_from_a_git_url_does_the_main_job(tmp_path):
    clone, tree = tmp_path / "clone", tmp_path / "rocks"
    run("git", "clone", "--depth=1", ROOT.as_uri(), clone)
    run("luarocks", "--lua-version=5.1", f"--tree={tree}", "make", cwd=clone, timeout=600,
        env={"MAKEFLAGS": f"-j{os.cpu_count()} CFLAGS=-O0 WERROR="})
    shutil.rmtree(clone)
    assert_the_main_job(tmp_path, tree / "bin/vmscope", f"{tree}/share/lua/5.1/?.lua")
    run("luarocks", "--lua-version=5.1", f"--tree={tree}", "remove", "vmscope")
    assert not [name for name in files_in(tree) if "vmscope" in name]
