"""A line has its own time and that of the built-ins that it calls, but no distant callee's."""

import json

import pytest
from luajit_support import record_code
from stacks import view
from support import LUAJIT, SBCL, VMSCOPE, compile_c, record, run

WORK = "void work(void) { for (volatile long i = 0; i < 60000000; i++) {} }\n"
MAIN = "void work(void);\nint main(void) {\n  work();\n  return 0;\n}\n"
THREAD = """#include <pthread.h>
void work(void);
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, (void *(*)(void *))work, 0);
  return pthread_join(thread, 0);
}
"""
CALLBACK = """#include <pthread.h>
void work(void);
int main(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  return pthread_once(&once, work) + 1 > 1;
}
"""


def record_c(folder, main, *, main_flag="-g", work_flag="-c"):
    """`work` never has debug information. A sample in libc makes its lines known."""
    (folder / "main.c").write_text(main)
    (folder / "work.c").write_text(WORK + """#include <stdio.h>
        __attribute__((constructor)) static void start(void) {
          for (int i = 0; i < 100000; i++) snprintf((char[32]){0}, 32, "%d", i);
        }""")
    work = compile_c(folder / "work.c", folder / "work.o", "-g0", "-fPIC", work_flag)
    return record(folder, compile_c(folder / "main.c", folder / "main", main_flag, work))


def place(row):
    return row["name"], row["function"]


@pytest.mark.parametrize("main, options", [
    (MAIN, {"main_flag": "-g0"}), (MAIN, {}), (CALLBACK, {}), (THREAD, {"work_flag": "-shared"})],
    ids=["no-debug", "mixed", "callback", "thread-in-library"])
def test_native_code_without_lines_has_its_own_row(tmp_path, main, options):
    profile = record_c(tmp_path, main, **options)
    hottest = profile.report("line")[0]
    assert place(hottest) == ("(no line)", "work") and hottest["line"] is None
    assert hottest["self"] == profile.report("function")[0]["self"]
    assert view(profile, hottest["key"])[0]["name"] == "work"
    changes = json.loads(
        run(VMSCOPE, "diff", profile.path, profile.path, "--by", "line", "--json").stdout)
    assert [row["old_samples"] for row in changes if row["where"] == "work"] == [hottest["self"]]


def test_a_library_call_stays_on_the_line_that_made_it(tmp_path):
    profile = record_c(tmp_path, MAIN, work_flag="-shared")
    assert place(profile.report("line")[0]) == ("main.c:3", "main")


def test_a_call_that_vmscope_wraps_stays_on_the_line_that_made_it(tmp_path):
    (tmp_path / "main.c").write_text("""#include <signal.h>
        int main(void) {
          return sigtimedwait(&(sigset_t){0}, 0, &(struct timespec){0, 200000000}) != -1;
        }""")
    program = compile_c(tmp_path / "main.c", tmp_path / "main", "-g")
    profile = record(tmp_path, program, flags=["--mode", "wall"])
    assert place(profile.report("line")[0]) == ("main.c:3", "main")


def test_stripped_bytecode_keeps_its_time(tmp_path):
    (tmp_path / "module.lua").write_text(
        "return function() local x = 1 for i = 1, 1e5 do x = (x * 31 + i) % 1009 end return x end")
    run(LUAJIT, "-e", 'io.open("module.bc", "wb"):write(string.dump(loadfile "module.lua", true))',
        cwd=tmp_path)
    profile = record_code(tmp_path, " spend(0.1, dofile 'module.bc')", cwd=tmp_path)
    assert place(profile.report("line")[0]) == ("(no line)", "function in module.bc")


def test_a_built_in_of_lisp_is_never_without_a_line(tmp_path):
    (tmp_path / "sorting.lisp").write_text(
        "(defun work (list)\n  (length\n    (sort (copy-list list) #'<)))\n"
        "(let ((list (loop repeat 50000 collect (random 9999)))) (dotimes (i 20) (work list)))")
    profile = record(tmp_path, SBCL, "--script", tmp_path / "sorting.lisp")
    rows = profile.report("line", "--name", "merge-lists")
    assert sum(row["self_percent"] for row in rows if row["line"]) > 90
