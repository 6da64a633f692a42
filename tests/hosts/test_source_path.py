"""Source that is not where its name says: found where the VM looks, or under --source-path."""

import json
import shutil

import pytest
from export_support import export
from luajit_support import record_code
from stacks import notes
from support import (LUAJIT, PYPY, PYTHON_ENVIRONMENT, SBCL, VMSCOPE, Profile, compile_c, lua,
                     record, run)

C = """static volatile long sum;

__attribute__((noinline)) void crunch(void) {
  for (long i = 0; i < 30000000; i++) sum = sum * i % 97; /* the original */
}

int main(void) { crunch(); }
"""
LUA = """local work = {}
function work.crunch()
  local x = 1 for i = 1, 1e5 do x = (x * 31 + i) % 1009 end return x -- the original
end
return work
"""
PYTHON = """def crunch():
    for i in range(15000000): x = i * i % 7  # the original
crunch()
"""
JAVASCRIPT = """function crunch() {
  let x = 1; for (let i = 0; i < 3e6; i++) x = (x * 31 + i) % 1009; return x; // the original
}
for (let i = 0; i < 10; i++) crunch();
"""
LISP = """(defun crunch ()
  (loop for i below 30000000 count (zerop (mod i 7)))) ; the original
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def has_text(profile, *options):
    return any("the original" in (row["text"] or "") for row in profile.report("line", *options))


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """A native program, recorded after its source has gone. `checkout` is a newer copy."""
    folder = tmp_path_factory.mktemp("moved")
    compile_c(write(folder / "build/src/work.c", C), folder / "work")
    shutil.rmtree(folder / "build")
    write(folder / "checkout/src/work.c", C)
    return record(folder, folder / "work")


def test_every_reading_command_searches_and_leaves_the_file_alone(moved, tmp_path):
    before = moved.path.read_bytes()
    flags = "--source-path", tmp_path, "--source-path", moved.path.parent / "checkout"
    assert not has_text(moved) and has_text(moved, *flags)
    assert "--source-path DIR" in run(VMSCOPE, "report", moved.path, "--by", "line").stdout
    for words in (("annotate", moved.path, "--source"), ("annotate", moved.path, "--mixed"),
                  ("report", moved.path, moved.path, "--by", "line"),
                  ("diff", moved.path, moved.path, "--by", "line")):
        assert "the original" in run(VMSCOPE, *words, *flags).stdout
    assert "work.c:3" in run(VMSCOPE, "view", *flags, moved.path).stdout
    assert export(moved, ".html").read_bytes() != export(moved, ".html", *flags).read_bytes()
    assert moved.path.read_bytes() == before


@pytest.mark.parametrize("text", [
    "\n" + C, C.replace("crunch", "other"), C[:C.index("  for")], C.replace("  for", "\n  for")],
    ids=["shifted", "other-names", "shorter", "blank-hot-line"])
def test_a_file_that_does_not_fit_is_not_shown(moved, tmp_path, text):
    write(tmp_path / "work.c", text)
    done = run(VMSCOPE, "report", moved.path, "--by", "line", "--json", "--source-path", tmp_path)
    # A sample in the recorder's own start has text too.
    texts = {row["text"] for row in json.loads(done.stdout) if row["name"].startswith("work.c:")}
    assert texts and not any(texts)
    assert "differs from what ran" in done.stderr
    assert has_text(moved, "--source-path", tmp_path, "--source-path",
                    moved.path.parent / "checkout/src")


@pytest.mark.parametrize("command", ["run", "attach", "info", "report", "annotate", "view", "diff",
                                     "export"])
def test_a_missing_folder_is_an_error(moved, tmp_path, command):
    rest = {"run": ["touch", "ran"], "attach": ["2147483647"], "diff": [moved.path] * 2,
            "export": [moved.path, "-o", "a.folded"]}.get(command, [moved.path])
    for folder, reason in ("gone", "No such file"), (moved.path, "Not a directory"):
        done = run(VMSCOPE, command, "--source-path", folder, *rest, status=2, cwd=tmp_path)
        assert f"--source-path: cannot look for source in '{folder}': {reason}" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flags", [(), ("--last", "5")])
def test_recording_keeps_native_source(moved, tmp_path, flags):
    assert has_text(record(tmp_path, moved.path.parent / "work", cwd=moved.path.parent,
                           flags=("--source-path", "checkout", *flags)))


@pytest.mark.parametrize("name, text, command", [
    ("work.py", PYTHON, [PYPY, "-c", f"exec(compile({PYTHON!r}, '/gone/work.py', 'exec'))"]),
    ("work.js", JAVASCRIPT, ["node", "-e", f"vm.runInThisContext({JAVASCRIPT!r}, '/x/work.js')"])],
    ids=["pypy", "node"])
def test_recording_keeps_a_guests_source(tmp_path, name, text, command):
    write(tmp_path / "copy" / name, text)
    assert has_text(record(tmp_path, *command, cwd=tmp_path, flags=("--source-path", "copy")))


def test_lisp_gets_its_lines_from_a_moved_file(tmp_path):
    write(tmp_path / "old/work.lisp", LISP)
    run(SBCL, "--non-interactive", "--eval", '(compile-file "old/work.lisp")', cwd=tmp_path)
    (tmp_path / "old").rename(tmp_path / "new")
    assert has_text(record(tmp_path, SBCL, "--non-interactive", "--load", "new/work.fasl", "--eval",
                           "(crunch)", cwd=tmp_path, flags=("--source-path", "new")))


def dump_lua(folder, name, strip="false"):
    """Writes work.bc, whose chunk is called `name`, and returns the code that runs it."""
    lua(f"io.open('work.bc', 'wb'):write(string.dump(loadstring([[{LUA}]], '{name}'), {strip}))",
        cwd=folder)
    return f" spend(0.05, loadstring(io.open('work.bc'):read '*a', '{name}')().crunch)"


@pytest.mark.parametrize("name", ["@/gone/lib/work.lua", "@...e/cut/lib/work.lua", "=lib.work"])
def test_lua_bytecode_gets_its_names_and_source(tmp_path, name):
    write(tmp_path / "copy/lib/work.lua", LUA)
    profile = record_code(tmp_path, dump_lua(tmp_path, name), cwd=tmp_path,
                          flags=("--source-path", "copy"))
    assert has_text(profile) and profile.report("function")[0]["name"] == "work.crunch"


def test_lua_that_compiles_differently_is_refused_for_good(tmp_path):
    write(tmp_path / "copy/work.lua", LUA.replace("31", "37"))
    profile = record_code(tmp_path, dump_lua(tmp_path, "@/gone/work.lua"), cwd=tmp_path,
                          flags=("--source-path", "copy"))
    assert not has_text(profile) and "differs from what ran" in notes(profile)
    assert not has_text(profile, "--source-path", tmp_path / "copy")


def test_no_name_leads_out_of_the_folder(tmp_path):
    write(tmp_path / "other/secret/work.lua", LUA)
    (tmp_path / "other/copy").mkdir()
    profile = record_code(tmp_path, dump_lua(tmp_path, "@../secret/work.lua"), cwd=tmp_path,
                          flags=("--source-path", "other/copy"))
    assert not has_text(profile)


@pytest.mark.parametrize("variable, value, strip", [("LUA_PATH", "runtime/lua/?.lua;", "false"),
                                                    ("VIMRUNTIME", "runtime", "true")])
def test_a_built_in_module_is_found_where_the_vm_looks(tmp_path, variable, value, strip):
    write(tmp_path / "runtime/lua/vim/work.lua", LUA)
    code = "local function spend(_, work) for _ = 1, 50 do work() end end"
    profile = record(tmp_path, LUAJIT, "-e", code + dump_lua(tmp_path, "@vim/work.lua", strip),
                     cwd=tmp_path, env={variable: f"{tmp_path}/{value}"})
    hottest = profile.report("function")[0]
    assert (hottest["name"], hottest["line"]) == ("work.crunch", 2)
    assert "the original" in run(VMSCOPE, "annotate", profile.path, "--source").stdout


def test_the_option_and_the_method_in_lua(moved, tmp_path):
    write(tmp_path / "copy/work.lua", LUA)
    code = dump_lua(tmp_path, "@/gone/work.lua")
    printed = lua(f"""local scope = require "vmscope"
        print(select(2, pcall(scope.start, {{ source_path = "gone" }})), scope.status().running)
        local function spend(_, work) for _ = 1, 50 do work() end end
        scope.start {{ source_path = {{ ".", "copy" }} }} {code}
        scope.save "own.vmscope"
        print(scope.open "{moved.path}":find_sources "{moved.path.parent}/checkout":lines())
        """, cwd=tmp_path)
    assert "cannot look for source in 'gone': No such file or directory\tfalse" in printed
    assert "/* the original */" in printed and has_text(Profile(tmp_path / "own.vmscope"))


def test_the_option_and_the_method_in_python(moved, tmp_path):
    write(tmp_path / "copy/work.py", PYTHON)
    printed = run(PYPY, "-c", f"""import pathlib, vmscope
with vmscope.spy(source_path=[".", pathlib.Path("copy")]) as profile:
    exec(compile({PYTHON!r}, "/gone/work.py", "exec"))
print(profile.lines()[0].text)
print(vmscope.open("{moved.path}").find_sources("{moved.path.parent}/checkout").lines()[0].text)
""", cwd=tmp_path, env=PYTHON_ENVIRONMENT).stdout
    assert printed.count("the original") == 2
