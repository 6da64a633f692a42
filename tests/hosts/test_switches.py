"""No switch or file of ours stops a VM. Where one might, the VM runs without it, with a note."""

import os
from pathlib import Path

import pytest

from stacks import notes
from support import BUILD, Profile, compile_c, record, run
from switches import PHP_JIT, WITHHELD, as_alone

as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can mount, or change its user")

JAVASCRIPT = """function crunch() {
  let x = 1;
  for (let i = 0; i < 4e7; i++) x = (x * 31 + i) % 1009;
  return x;
}
console.log(crunch(), process.execArgv.length);
"""
COMMANDS = {
    "node": ["node", "-p", "6 * 7"],
    "erlang": ["erl", "-noshell", "-eval", "io:write(6 * 7), halt()."],
    "php": ["php", "-dopcache.enable_cli=1", "-dopcache.jit=function",
            "-dopcache.jit_buffer_size=16M", "-dopcache.lockfile_path=/dev/shm",
            "-r", "echo 6 * 7;"]}
each_vm = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS.keys())


def assert_crunch_is_named(profile: Profile) -> None:
    assert profile.report("function", "--category", "jit")[0]["name"].split()[0] == "crunch"


def test_node_names_its_code_and_leaves_nothing(tmp_path: Path) -> None:
    (tmp_path / "work.js").write_text(JAVASCRIPT + "console.log(require('fs').readdirSync('.'))")
    (tmp_path / "empty").mkdir()
    profile = as_alone(tmp_path, "env", "-C", "empty", "node", tmp_path / "work.js")
    assert_crunch_is_named(profile)
    assert "--perf-prof" in profile.done.stderr
    assert os.listdir(tmp_path / "empty") == []
    assert [path for process in profile.report("process")
            for path in Path("/tmp").glob(f"jit-{process['pid']}[-.]*")] == []


@pytest.mark.parametrize("folder", ["/proc", "/tmp", "gone"])
def test_node_in_an_awkward_working_directory(tmp_path: Path, folder: str) -> None:
    (tmp_path / "work.js").write_text(JAVASCRIPT)
    enter = "mkdir gone; cd gone; rmdir ../gone" if folder == "gone" else f"cd {folder}"
    assert_crunch_is_named(
        as_alone(tmp_path, "sh", "-c", f'{enter}; exec "$@"', "sh", "node", tmp_path / "work.js"))


# As php-fpm does. A posix extension that is a library of its own calls the C library directly.
DAEMON = """<?php
$parent = getmypid();
if (pcntl_fork()) exit;
for (; file_exists("/tmp/jit-$parent.dump"); clearstatcache()) usleep(999);
if (class_exists("FFI")) FFI::cdef("int setuid(int);", $argv[1])->setuid(65534);
else posix_setuid(65534);
function crunch() { for ($x = 1, $i = 0; $i < 30000000; $i++) $x = ($x * 31 + $i) % 1009;
  return $x; }
crunch();
"""


@as_root
@pytest.mark.parametrize("command, program", [
    (["node"], "process.setuid(65534);" + JAVASCRIPT),
    (["php", *PHP_JIT, "-dopcache.jit=tracing"], DAEMON)], ids=["node", "php"])
def test_a_server_that_gives_up_root(tmp_path: Path, command: list[str], program: str) -> None:
    if command == ["node"] and "disabled" in run(
            "node", "-p", "try { process.setuid(0) } catch (error) { error.message }").stdout:
        pytest.skip("this Node allows no setuid, because of io_uring")
    (tmp_path / "work").write_text(program)
    profile = record(tmp_path, *command, tmp_path / "work", BUILD / "lib/vmscope/hosts/libc.so")
    assert_crunch_is_named(profile)
    assert "permission" not in notes(profile)


def test_node_with_options_that_refuse_ours(tmp_path: Path) -> None:
    known = run("node", "--v8-options").stdout
    for option in "--jitless", "--lite-mode", "--disallow-unsafe-flags", "--perf-prof-path=/none":
        if f"  {option.partition('=')[0]} (" in known:
            assert WITHHELD in notes(as_alone(tmp_path, "node", option, "-p", "6 * 7"))
    assert WITHHELD in notes(as_alone(tmp_path, "node", "-p", "1",
                                      env={"NODE_OPTIONS": "--jitless"}))
    if "--env-file" in run("node", "--help").stdout:
        (tmp_path / ".env").write_text("A=1\nNODE_OPTIONS='--no-warnings --jitless'\n")
        assert WITHHELD in notes(as_alone(tmp_path, "node", "--env-file=.env", "-p", "1"))


@as_root
@each_vm
@pytest.mark.parametrize("how, note", [("ro", "Read-only file system"), ("noexec", "noexec"),
                                       ("size=4k", "added switches")])
def test_an_awkward_tmp(tmp_path: Path, command: list[str], how: str, note: str) -> None:
    """The build may be under /tmp, so it is mounted again inside the new one."""
    script = f"""mkdir -p new; mount -t tmpfs none new; mkdir -p "new/${{0#/tmp/}}"
        mount --bind "$0" "new/${{0#/tmp/}}"; mount -o remount,{how} new; mount --rbind new /tmp
        cd /; exec "$@" """
    profile = as_alone(tmp_path, "unshare", "--mount", "sh", "-ec", script, BUILD, *command)
    assert note in profile.done.stderr


@each_vm
def test_a_limit_on_the_size_of_files(tmp_path: Path, command: list[str]) -> None:
    limit = 1 << 27 if command[0] == "erl" else 1024  # its JIT's memory is a file too
    profile = as_alone(tmp_path, "prlimit", f"--fsize={limit}", *command)
    assert WITHHELD in notes(profile) and "ulimit -f" in notes(profile)


@each_vm
def test_a_name_in_tmp_that_is_taken(tmp_path: Path, command: list[str]) -> None:
    script = 'set -- /tmp/jit-$$.dump /tmp/jit-$$-v8.dump /tmp/perf-$$.map "$@"; mkdir $1 $2 $3; ' \
             'echo $1 $2 $3 >>made; shift 3; exec "$@"'
    try:
        assert "that name is taken" in notes(as_alone(tmp_path, "sh", "-c", script, "sh", *command))
    finally:
        for path in (tmp_path / "made").read_text().split():
            os.rmdir(path)


# Each has the symbols by which we know a VM, and takes no switch.
STAND_IN = """#include <stdlib.h>
int main(int count, char **arguments) { return count != 1; }
"""
NODE_SYMBOLS = """void _ZN4node5StartEiPPc(void) {}
void _ZN2v82V818SetFlagsFromStringEPKc(void) { abort(); }
"""
V8 = NODE_SYMBOLS + 'const char *_ZN2v82V810GetVersionEv(void) { return "%s"; }'
PHP = 'void php_module_startup(void) {} const char header[] = "X-Powered-By: PHP/%s";'
ERLANG = """void enif_alloc(void) {}
void driver_system_info(const char **fields) { fields[2] = "%s"; }
"""
JIT = 'const char texts[] = "+JPperf /jit-%d.dump";'


@pytest.mark.parametrize("name, symbols", [
    ("node", V8 % "15.1.20.3-node.4"), ("node", V8 % "7.8.279.23-node.57"), ("node", NODE_SYMBOLS),
    ("electron", V8 % "13.6.233.10-electron.0"),
    ("php", PHP % "9.0.0"), ("php", PHP % "8.4.1" + "void php_embed_init(void) {}"),
    ("phpunit-server", PHP % "8.4.1"),
    ("beam.smp", ERLANG % 29 + 'const char refusal[] = "+JPperf is not supported";'),
    ("embedder", ERLANG % 29 + JIT)],
    ids=["newer-V8", "older-V8", "no-version", "electron", "newer-zend", "embedded-zend",
         "other-zend", "beam-without-jit", "embedded-beam"])
def test_a_release_that_we_have_not_met(tmp_path: Path, name: str, symbols: str) -> None:
    (tmp_path / "vm.c").write_text(STAND_IN + symbols)
    profile = as_alone(tmp_path, compile_c(tmp_path / "vm.c", tmp_path / name, "-rdynamic"))
    assert WITHHELD in profile.done.stderr and "To try it" in profile.done.stderr


@pytest.mark.parametrize("name, symbols, release", [
    ("beam.smp", ERLANG % 30 + JIT, "Erlang/OTP 30"), ("beam.smp", ERLANG % 23, "Erlang/OTP 23"),
    ("php", PHP % "8.1.2", "PHP 8.1.2"), ("php", PHP % "7.4.33", "PHP 7.4.33")],
    ids=["newer-beam", "older-beam", "older-zend", "zend-without-jit"])
def test_an_untried_release_is_named(tmp_path: Path, name: str, symbols: str, release: str) -> None:
    (tmp_path / "vm.c").write_text("int main(void) { return 0; }\n" + symbols)
    profile = as_alone(tmp_path, compile_c(tmp_path / "vm.c", tmp_path / name, "-rdynamic"))
    assert f"This is {release}, and vmscope knows only" in profile.done.stderr


@pytest.mark.parametrize("name", ["node", "deno", "php", "beam.smp"])
def test_a_program_that_only_has_the_name(tmp_path: Path, name: str) -> None:
    (tmp_path / "vm.c").write_text(STAND_IN)
    profile = as_alone(tmp_path, compile_c(tmp_path / "vm.c", tmp_path / name))
    assert "name its code" not in profile.done.stderr
