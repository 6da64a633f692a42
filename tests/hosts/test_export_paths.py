"""The files that an export names are the ones that ran, for a reader in any folder."""

import re
from pathlib import Path

import pytest
from export_support import (PPROF, export, folded_stacks, message, number, page_data,
                            pprof_message)
from support import LUAJIT, PYPY, SBCL, compile_c, record, run

MARK = "the line that ran"
LUA = f"""local function spin()
  while os.clock() < 0.15 do for _ = 1, 1e6 do end end -- {MARK}
end
spin()
"""
JAVASCRIPT = f"""\
function spin(n) {{ let x = 1; while (n--) x = x * 31 % 1009; return x; }} // {MARK}
for (const end = Date.now() + 300; Date.now() < end;) spin(1e5);
"""
PYTHON = f"""import time
def spin(end):
    while time.process_time() < end: sum(range(1000))  # {MARK}
spin(time.process_time() + 0.25)
"""
C = f"""static volatile long sum;
__attribute__((noinline)) void spin(void) {{ while (sum < 100000000) sum++; }} /* {MARK} */
int main(void) {{ spin(); return 0; }}
"""


class Folders:
    """The program runs in `home`. Its exports are read in `away`, which has other files under the
    same names."""

    def __init__(self, parent):
        self.home, self.away = parent / "my café 100%", parent / "away"

    def write(self, name, text):
        for folder, content in (self.home, text), (self.away, "a wrong file\n" * 9):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
        return self.home / name

    def record(self, *command, **options):
        return record(self.home, *command, cwd=self.home, **options)

    def listings(self, profile, *options):
        return [run(PPROF, "-symbolize=none", "-list=(?i)spin", export(profile, ".pb.gz", *options),
                    cwd=self.away, status=None).stdout,
                run("callgrind_annotate", "--auto=yes", "--threshold=100",
                    export(profile, ".callgrind", *options), cwd=self.away).stdout]

    def assert_is_shown(self, profile, path, *options):
        for listing in self.listings(profile, *options):
            assert MARK in listing and str(path) in listing and "a wrong file" not in listing


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path)


def files_of(profile, name):
    """Those that pprof has for the functions of a name."""
    fields = pprof_message(export(profile, ".pb.gz"))
    strings = [text.decode() for text in fields[6]]
    return {strings[number(function, 4)] for function in map(message, fields[5])
            if strings[number(function, 2)].startswith(name)}


LONG = "/".join(["a rather long name for a folder"] * 12) + "/work.lua"
READ = "io.open('lib/work.lua'):read '*a'"


@pytest.mark.parametrize("name, words", [
    ("work.lua", ["work.lua"]), ("(1) back\\slash.lua", ["(1) back\\slash.lua"]), (LONG, [LONG]),
    ("lib/work.lua", ["-e", "package.path = './?.lua' require 'lib.work'"]),
    ("lib/work.lua", ["-e", "local C = require 'ffi'.C require 'ffi'.cdef 'int chdir(const char*)'"
                            " C.chdir 'lib' local work = loadfile 'work.lua' C.chdir '/' work()"]),
    ("lib/work.lua", ["-e", f"load({READ}, '@lib/work.lua')()"]),
    ("lib/work.lua", ["-e", f"load({READ}, '=lib.work')()"]),
    ("lib/work.lua", ["-e", f"load({READ}, 'lib/work.lua')()"])],
    ids=["relative", "odd", "long", "module", "chdir", "@", "=", "unmarked"])
def test_a_lua_file_is_found(folders, name, words):
    path = folders.write(name, LUA)
    folders.assert_is_shown(folders.record(LUAJIT, *words), path)


@pytest.mark.parametrize("name", ["@work.lua", "=work.lua", "@{home}/work.lua"])
def test_a_string_is_not_taken_for_the_file_that_it_is_named_after(folders, name):
    folders.write("work.lua", "a wrong file\n" * 9)
    name = name.format(home=folders.home)
    profile = folders.record(LUAJIT, "-e", f"load([[{LUA}]], '{name}')()")
    assert files_of(profile, "spin") == {f"<{name[1:]}>"}
    assert "a wrong file" not in "".join(folders.listings(profile))


def test_a_reader_is_not_sent_to_its_own_input(folders):
    folders.write("unused", "")
    assert files_of(folders.record(LUAJIT, "/dev/stdin", input=LUA), "spin") == {"</dev/stdin>"}


def test_namesakes_in_two_folders_keep_their_own_files(folders):
    paths = {str(folders.write(f"{name}/work.lua", f"{LUA}-- {name}".replace("0.15", seconds)))
             for name, seconds in (("a", "0.15"), ("b", "0.16"))}
    profile = folders.record("sh", "-c", "for f in a b; do (cd $f; $0 work.lua); done", LUAJIT)
    assert files_of(profile, "spin") == paths


def test_callgrind_keeps_the_bytes_of_a_path(folders):
    path = folders.write("caf\udce9 a\u200cb.lua", LUA)
    listing = folders.listings(folders.record(LUAJIT, path.name))[1]
    assert MARK in listing and "a wrong file" not in listing


def test_a_module_of_node_is_a_path_and_not_a_url(folders):
    path = folders.write("a #1.mjs", JAVASCRIPT)
    folders.write("main.mjs", "await import('./a%20%231.mjs?token=secret#part');")
    profile = folders.record("node", "main.mjs")
    folders.assert_is_shown(profile, path)
    assert all(re.fullmatch(r"|<.*>|\[.*\]|/.*|\.\.?/.*", file) for file in files_of(profile, ""))
    assert str(path) in [facts.get("file") for facts in page_data(profile)["functions"] if facts]
    stacks = folded_stacks(export(profile, ".folded"))
    assert any("spin (a #1.mjs:1)" in names for names, _ in stacks)
    assert not re.search("secret|café|%20", str(stacks))


def test_a_python_file_is_found(folders):
    path = folders.write("lib/work.py", PYTHON)
    folders.assert_is_shown(
        folders.record(PYPY, "-c", "import runpy; runpy.run_path('lib/work.py')"), path)


def test_a_logical_pathname_of_lisp_is_translated(folders):
    path = folders.write("work.lisp", "(defun spin (n)\n"
                         f"  (loop for i fixnum below n count (oddp i))) ; {MARK}\n")
    folders.assert_is_shown(folders.record(
        SBCL, "--non-interactive", "--no-userinit", "--eval",
        f'(setf (logical-pathname-translations "APP") \'(("**;*.*.*" "{folders.home}/**/*.*")))',
        "--eval", '(load (compile-file "APP:WORK.LISP"))', "--eval", "(spin 200000000)"), path)


def test_an_erlang_file_is_found(folders):
    path = folders.write("src/work.erl", "-module(work).\n-export([main/0]).\n"
                         "main() -> spin(30000000, 1), halt().\nspin(0, X) -> X;\n"
                         f"spin(N, X) -> spin(N - 1, X * 31 rem 1009). % {MARK}\n")
    run("erlc", "src/work.erl", cwd=folders.home)
    folders.assert_is_shown(folders.record("erl", "-noshell", "-s", "work", "main"), path)


def test_a_native_file_and_its_program_are_found(folders):
    path = folders.write("src/work.c", C)
    run("cc", "-O1", "-g", "src/work.c", "-o", "work", cwd=folders.home)
    profile = folders.record("./work")
    folders.assert_is_shown(profile, path)
    fields = pprof_message(export(profile, ".pb.gz"))
    program = fields[6][number(message(fields[3][0]), 5)].decode()
    assert Path(program).samefile(folders.home / "work")


def test_a_relative_native_path_starts_at_the_root_of_the_build(folders):
    path = folders.write("src/work.c", C)
    objects = folders.write("objects/unused", "").parent
    run("cc", "-O1", "-g", f"-ffile-prefix-map={folders.home}=.", "../src/work.c", cwd=objects)
    [file] = files_of(folders.record("objects/a.out"), "spin")
    assert (folders.home / file).samefile(path)


def test_a_file_under_the_source_path_is_named_where_it_was_found(folders):
    path = folders.write("src/work.c", C)
    profile = folders.record(compile_c(path, folders.home / "work",
                                       f"-ffile-prefix-map={folders.home}=/built/elsewhere"))
    folders.assert_is_shown(profile, path, "--source-path", folders.home)
