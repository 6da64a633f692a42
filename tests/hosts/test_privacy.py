"""Nothing from the heap, the environment or the arguments reaches a file that is for sharing."""

import gzip
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import pytest
from export_support import export, page_data, page_parts
from support import LUA_ENVIRONMENT, LUAJIT, PYPY, SBCL, Profile, compile_c, record, run

SECRET = "zq7Kx9wVtoken"
PIN = 73914628
ENVIRONMENT = {"API_TOKEN": SECRET, "PIN": str(PIN)}
SUFFIXES = ".folded", ".pb.gz", ".callgrind", ".html"
SPIN_LUA = "local n = 0 while os.clock() < 0.15 do for i = 1, 1e4 do n = n + i end end"
SPIN_PYTHON = "from time import process_time as now\nend = now() + 0.2\nwhile now() < end: pass\n"
SPIN_NODE = "for (const end = Date.now() + 200; Date.now() < end;);"
SPIN_LISP = "(loop repeat 200000000 count t)"


def record_script(folder: Path, name: str, text: str, *command: object) -> Profile:
    (folder / name).write_text(dedent(text).lstrip("\n"))
    return record(folder, *command, env=ENVIRONMENT, cwd=folder)


def page_source(profile: Profile, *options: str) -> str:
    """Its lines of source, and its listings, which quote some."""
    data = page_data(profile, *options)
    lines = [line for key in data if key.startswith("source ") for line in data[key] if line]
    return "\n".join(lines + [row[1] for key in data if key.startswith("code ")
                              for row in data[key] if row[0] == "source"])


def exports(profile: Profile) -> dict[str, bytes]:
    """What every file of every format holds, decompressed."""
    files = {suffix: export(profile, suffix, "--machinery").read_bytes() for suffix in SUFFIXES}
    files[".pb.gz"] = gzip.decompress(files[".pb.gz"])
    files[".html"] += b"".join(page_parts(profile))
    files[".elf"] = profile.path.with_suffix(".callgrind.elf").read_bytes()
    assert all(files.values())
    return files


def holders(files: dict[str, bytes], *secrets: str | bytes) -> list[str]:
    wanted = [each.encode() if isinstance(each, str) else each for each in secrets]
    return [name for name, content in files.items() if any(each in content for each in wanted)]


def compiled_text(profile: Profile) -> str:
    """The bytecode and the IR of all code."""
    with closing(sqlite3.connect(profile.path)) as database:
        rows = database.execute("SELECT steps, ir FROM span").fetchall()
    return "\n".join(f"{(steps or b'').decode('latin-1')}\n{ir or ''}" for steps, ir in rows)


def expect_in_no_file(profile: Profile) -> None:
    assert holders({"profile": profile.path.read_bytes(), **exports(profile)}, SECRET[:8]) == []


# ---- The heap ----

@pytest.mark.parametrize("padding", [0, 300], ids=["short function", "long function"])
def test_luajits_ir_has_literals_and_no_other_constants(tmp_path: Path, padding: int) -> None:
    profile = record_script(tmp_path, "app.lua", f"""
        local token, pin = os.getenv "API_TOKEN", tonumber(os.getenv "PIN")
        local sessions = {{ [token] = 1, visits = 2 }}
        local function hot(sum)
          {"sum = sum + 1 " * padding}
          for i = 1, 1e5 do
            sum = sum + sessions[token] + sessions.visits + bit.bxor(i, token:byte(1))
            sum = (sum + pin) * 0.375 + bit.band(i, 4093)
          end
        end
        while os.clock() < 0.2 do hot(0) end
        """, LUAJIT, "app.lua")
    expect_in_no_file(profile)
    text = compiled_text(profile)
    for shown in (r'HREFK +\d+ "visits"', r"HREFK +\d+ <str>", r"BXOR +\d+ <int>",
                  r"ADD +\d+ <num>", r"MUL +\d+ =0\.375", r"BAND +\d+ =4093"):
        assert re.search(shown, text), shown
    assert not re.search(rf"=({PIN}|{ord(SECRET[0])})\b", text)


def test_pypys_ir_has_literals_and_no_other_constants(tmp_path: Path) -> None:
    profile = record_script(tmp_path, "app.py", """
        import os, time
        TOKEN, PIN = os.environ["API_TOKEN"], int(os.environ["PIN"])
        SESSIONS, PRICE = {TOKEN: 1}, PIN + 0.5
        def hot():
            total, cost = 0, 0.0
            for i in range(100000):
                total += SESSIONS[TOKEN] + (i ^ ord(TOKEN[0])) + (i | PIN) + (i & 4093)
                cost = cost * 0.375 + PRICE
        end = time.process_time() + 0.2
        while time.process_time() < end:
            hot()
        """, PYPY, "app.py")
    expect_in_no_file(profile)
    text = compiled_text(profile)
    for shown in (r"int_xor\(i\d+, <int>\)", r"int_or\(i\d+, <int>\)", r"int_and\(i\d+, 4093\)",
                  r"float_add\(f\d+, <float>\)", r"float_mul\(f\d+, 0\.375000\)"):
        assert re.search(shown, text), shown
    assert str(PIN) not in text


def test_a_lisp_form_that_was_built_around_data_is_shown_without_it(tmp_path: Path) -> None:
    profile = record_script(tmp_path, "app.lisp", """
        (let* ((token (posix-getenv "API_TOKEN"))
               (pin (parse-integer (posix-getenv "PIN")))
               (check (compile nil `(lambda (given &key (wanted ,token))
                                      (dotimes (i 4000000)
                                        (when (string= given ,token) (print ,pin))
                                        (when (equal given wanted) (print i)))))))
          (funcall check "guess"))
        """, SBCL, "--script", "app.lisp")
    expect_in_no_file(profile)
    assert '(string= given "...")' in compiled_text(profile)
    assert str(PIN) not in compiled_text(profile)


def test_node_names_no_code_by_text_from_the_heap(tmp_path: Path) -> None:
    profile = record_script(tmp_path, "app.js", f"""
        const token = process.env.API_TOKEN, pattern = new RegExp(`(${{token}}|a)*b`);
        for (const end = Date.now() + 200; Date.now() < end;) pattern.test("a".repeat(500));
        import(`data:text/javascript,const key = "${{token}}"; {SPIN_NODE}`);
        """, "node", "app.js")
    expect_in_no_file(profile)
    rows = profile.report("function")
    assert any(re.fullmatch("RegExp.[0-9a-f]{6}", row["name"]) for row in rows)
    assert any(re.fullmatch("data:[0-9a-f]{6}", row["file"] or "") for row in rows)


def test_exports_lack_the_data_that_is_folded_into_machine_code(tmp_path: Path) -> None:
    profile = record_script(tmp_path, "app.lua", """
        local a, b, c, d = os.getenv("API_TOKEN"):byte(1, 4)
        local word, pin = a + b * 2^8 + c * 2^16 + d * 2^24, tonumber(os.getenv "PIN")
        local function hot(sum)
          for i = 1, 1e5 do sum = bit.bxor(sum, word) + bit.tobit(i + pin) sum = bit.tobit(sum) end
          return sum
        end
        while os.clock() < 0.2 do hot(0) end
        """, LUAJIT, "app.lua")
    numbers = int.from_bytes(SECRET[:4].encode(), "little"), PIN
    listing = "\n".join(row["text"] for row in profile.annotate("hot", "--all"))
    assert all(hex(number) in listing for number in numbers)
    files = exports(profile)
    assert holders(files, *map(hex, numbers), *(n.to_bytes(4, "little") for n in numbers)) == []
    assert re.search(rb'"xor \w+, \?"', files[".html"]) and b"????" in files[".elf"]


@pytest.mark.parametrize("name", ["nil", "'generated'", "'=generated'"])
def test_exports_lack_the_text_of_a_loaded_string(tmp_path: Path, name: str) -> None:
    profile = record_script(tmp_path, "app.lua", f"""
        local code = "return function() local key = %q {SPIN_LUA} end"
        loadstring(code:format(os.getenv "API_TOKEN"), {name})()()
        """, LUAJIT, "app.lua")
    assert SECRET in str(profile.annotate("--source"))
    assert holders(exports(profile), SECRET[:8]) == []


# ---- Arguments, the environment and titles ----

COMMANDS = {
    "arguments": ([LUAJIT, "app.lua", f"--password={SECRET}", f"{SECRET}.lua"], "luajit app.lua"),
    "option": ([LUAJIT, "-e", f"key = '{SECRET}'", "./app.lua"], "luajit app.lua"),
    "-e": ([LUAJIT, "-e", f"local key = '{SECRET}' {SPIN_LUA}", "--"], "luajit"),
    "blanks": ([LUAJIT, "my app.lua", SECRET], "luajit my app.lua"),
    "env": (["env", f"KEY={SECRET}", LUAJIT, "app.lua"], "luajit app.lua"),
    "child": (["sh", "-c", f"KEY={SECRET} {LUAJIT} app.lua {SECRET}; true"], "luajit app.lua"),
    "argv[0]": (["bash", "-c", f"exec -a {SECRET} {LUAJIT} app.lua"],
                f"{Path(LUAJIT).resolve().name} app.lua"),
    "-c": ([PYPY, "-c", f"key = '{SECRET}'\n{SPIN_PYTHON}", f"{SECRET}.py"], Path(PYPY).name),
    "-X": ([PYPY, "-X", f"{SECRET}.py", "app.py"], f"{Path(PYPY).name} app.py"),
    "no host": ([sys.executable, "app.py", SECRET], f"{Path(sys.executable).name} app.py"),
    "--eval": ([SBCL, "--non-interactive", "--eval", f'(list "{SECRET}" {SPIN_LISP})'], "sbcl"),
    "node -e": (["node", "-e", f"const key = '{SECRET}'; {SPIN_NODE}"], "node"),
    "title": (["node", f"--title={SECRET}", "-r", "./first.js", "app.js"], "node app.js"),
}


@pytest.mark.parametrize("case", COMMANDS)
def test_exports_name_the_program_and_the_script_only(tmp_path: Path, case: str) -> None:
    command, title = COMMANDS[case]
    for name, text in {"app.lua": SPIN_LUA, "my app.lua": SPIN_LUA, "app.py": SPIN_PYTHON,
                       "app.js": SPIN_NODE, "first.js": SPIN_NODE}.items():
        (tmp_path / name).write_text(text)
    profile = record(tmp_path, *command, env=ENVIRONMENT, cwd=tmp_path)
    assert SECRET in profile.info()["command"]
    files = exports(profile)
    assert holders(files, SECRET[:8]) == []
    assert page_data(profile)["command"].split("; ")[0] == title
    assert re.search(rb"^cmd: ([^;\n]*)", files[".callgrind"], re.M)[1].decode() == title


def test_a_script_without_functions_is_known_by_its_extension(tmp_path: Path) -> None:
    shown = ["python3.11 a.py", "pypy3 a.py", "perl a.pl", "ruby3.1 a.rb", "php8.2 a.php",
             "lua5.4 a.lua", "luajit-2.1 a.lua", "sh a.sh", "bash a.sh", "dash a.sh",
             "java A.java", "node a.js", "lli-14 a.ll"]
    hidden = ["python3 a.csv", "python3 -ma.py", "python3 key=a.py", "gcc a.c", "ping a.in",
              "ssh user@a.sh", "curl https://host/a.cl", "sqlite3 a.sqlite", "perl a.lp",
              "unzip a.zip", "pdftotext a.pdf", "sqlite3 a.sql"]
    profile = record(tmp_path, LUAJIT, "-e", SPIN_LUA)
    for command in shown + hidden:
        program = command.split()[0]
        with closing(sqlite3.connect(profile.path)) as database, database:
            database.execute("UPDATE process SET name = ?, command = ?", (program, command))
            database.execute("UPDATE library SET name = ?", (program,))
        title = command if command in shown else program
        assert f"\ncmd: {title}\n" in export(profile, ".callgrind").read_text()


def test_an_export_by_the_program_itself_lacks_its_arguments(tmp_path: Path) -> None:
    (tmp_path / "app.lua").write_text(f"""
        local scope = require "vmscope"
        scope.start()
        {SPIN_LUA}
        scope.stop()
        scope.profile():export("callgrind", "own.callgrind")""")
    run(LUAJIT, "app.lua", SECRET, env=LUA_ENVIRONMENT, cwd=tmp_path)
    assert "\ncmd: luajit app.lua\n" in (tmp_path / "own.callgrind").read_text()


def test_threads_keep_their_names_but_not_the_title_of_their_process(tmp_path: Path) -> None:
    (tmp_path / "titled.c").write_text(dedent("""
        #include <pthread.h>
        #include <stdlib.h>
        #include <time.h>
        static void *spin(void *name) {
          if (name) pthread_setname_np(pthread_self(), name);
          for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) {}
          return NULL;
        }
        int main(void) {
          spin(getenv("API_TOKEN"));
          pthread_t thread;
          for (int i = 0; i < 2; i++) {
            pthread_create(&thread, NULL, spin, i ? "worker" : NULL);
            pthread_join(thread, NULL);
          }
        }"""))
    program = compile_c(tmp_path / "titled.c", tmp_path / "titled")
    profile = record(tmp_path, program, env=ENVIRONMENT)
    assert SECRET in [row["name"] for row in profile.report("thread")]
    assert holders(exports(profile), SECRET[:8]) == []
    assert {each["name"] for each in page_data(profile)["threads"] if each} == {"titled", "worker"}


# ---- Source ----

SOURCES = {
    "app.lua": ([LUAJIT], """
        local password = "AT-THE-TOP"
        local function before() return "NEIGHBOUR" end
        local function outer()
          local function unused() return "IN-UNUSED" end
          local function hot()
            -- IN-HOT
            local n = 0
            while os.clock() < 0.2 do for i = 1, 1e4 do n = n + i end end
          end
          hot() -- CALLS-HOT
        end
        local function after() return "NEIGHBOUR" end
        outer()
        """),
    "app.py": ([PYPY], """
        import time
        PASSWORD = "AT-THE-TOP"
        def before(): return "NEIGHBOUR"
        def outer():
            def unused(): return "IN-UNUSED"
            def hot():
                # IN-HOT
                while time.process_time() < end: pass
            end = time.process_time() + 0.3
            hot()  # CALLS-HOT
        def after(): return "NEIGHBOUR"
        outer()
        """),
    "app.js": (["node"], """
        function before() { return "NEIGHBOUR"; }
        // AT-THE-TOP
        function outer() {
          function unused() { return "IN-UNUSED"; }
          function hot() {
            // IN-HOT
            for (const end = Date.now() + 200; Date.now() < end;);
          }
          hot();
        }
        function after() { return "NEIGHBOUR"; }
        outer();
        """),
    "app.lisp": ([SBCL, "--script"], """
        (defvar *password* "AT-THE-TOP")
        (defun before () "NEIGHBOUR")
        (defun hot ()
          ;; IN-HOT
          (loop repeat 200000000 count t))
        (defun outer ()
          (list (hot))) ; CALLS-HOT
        (defun after () "NEIGHBOUR")
        (outer)
        """),
    "app.c": ([], """
        const char *password = "AT-THE-TOP";
        const char *before(void) { return "NEIGHBOUR"; }
        __attribute__((noinline)) static void hot(void) {
          /* IN-HOT */
          for (volatile int i = 0; i < 200000000; i++) {}
        }
        int main(void) {
          hot(); /* CALLS-HOT */
        }
        const char *after(void) { return "NEIGHBOUR"; }
        """),
}


@pytest.mark.parametrize("name", SOURCES)
def test_the_page_holds_the_source_of_sampled_functions_only(tmp_path: Path, name: str) -> None:
    interpreter, text = SOURCES[name]
    (tmp_path / name).write_text(dedent(text).lstrip("\n"))
    program = name if interpreter else compile_c(tmp_path / name, tmp_path / "app")
    profile = record(tmp_path, *interpreter, program, cwd=tmp_path)
    assert b"NEIGHBOUR" in profile.path.read_bytes()
    source = page_source(profile)
    assert set(re.findall(r"\w+-HOT", source)) == set(re.findall(r"\w+-HOT", text))
    assert holders(exports(profile), "AT-THE-TOP", "NEIGHBOUR", "IN-UNUSED") == []


def test_filters_keep_source_out_of_the_page(tmp_path: Path) -> None:
    profile = record_script(tmp_path, "app.lua", """
        local function wanted() while os.clock() < 0.1 do end end
        local function other() while os.clock() < 0.2 do end end
        wanted()
        other()
        """, LUAJIT, "app.lua")
    assert "function other" in page_source(profile)
    source = page_source(profile, "--name", "wanted")
    assert "function wanted" in source and "function other" not in source


def test_the_page_lacks_a_minified_line(tmp_path: Path) -> None:
    neighbours = f"function f() return '{SECRET}' end " * 40
    profile = record_script(tmp_path, "app.lua", neighbours + SPIN_LUA, LUAJIT, "app.lua")
    assert SECRET.encode() in profile.path.read_bytes()
    assert holders(exports(profile), SECRET) == []
