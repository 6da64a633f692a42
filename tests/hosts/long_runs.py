"""A VM that keeps making code fills neither the disk nor its heap.

Each test must wait for seconds, so they run in `make test-current` and not in `make test`."""

from pathlib import Path

from stacks import line_of, notes, percent, tallies, under
from support import PROGRAMS, VMSCOPE, Profile, record, run
from switches import PHP_JIT, code_maps_of


def test_node_frees_its_jitdump_and_still_names_old_code(tmp_path: Path) -> None:
    done = run(VMSCOPE, "run", "-o", "app.vmscope", "--rotate", 1, "--keep", 2, "--", "node",
               PROGRAMS / "churn.js", cwd=tmp_path)
    assert float(done.stdout) <= 50
    late = [Profile(path) for path in tmp_path.glob("app.*.vmscope")]
    found = [tally for profile in late for tally in tallies(profile)]
    assert percent(found, lambda tally: tally.category == "unknown") <= 1
    line = line_of((PROGRAMS / "churn.js").read_text(), "x * 31")
    assert percent(under(found, "veteran"), lambda tally: tally.frames[-1].line == line) > 80


def test_node_does_not_keep_every_script_in_its_heap(tmp_path: Path) -> None:
    """Together they are 60 MB. Node 16 and 18 drop them by age, which takes full collections."""
    profile = record(tmp_path, "node", "--expose-gc", "--gc-global", "--max-semi-space-size=2",
                     "-p", """
        for (let i = 0; i < 600; i++) vm.runInThisContext(`${i} // ${"x".repeat(1e5)}`);
        gc();
        process.memoryUsage().heapUsed""")
    assert int(profile.done.stdout) < 30 << 20


ERLANG = r"""#!/usr/bin/env escript
-mode(compile).
veteran(0, X) -> X;
veteran(N, X) -> veteran(N - 1, (X * 31 + N) rem 1009).
churn(Turns) ->
    code:purge(erl_lint), code:load_file(erl_lint), timer:sleep(100),
    Sizes = os:cmd("stat -c '%b %s' /tmp/jit-" ++ os:getpid() ++ ".dump"),
    {ok, [Blocks, Size], _} = io_lib:fread("~d ~d", Sizes),
    if Blocks * 512 * 2 > Size, Turns > 0 -> churn(Turns - 1); true -> 51200 * Blocks / Size end.
main(_) -> code:unstick_mod(erl_lint), io:write(churn(300)), veteran(60000000, 1).
"""


def test_erlang_that_keeps_loading_a_module(tmp_path: Path) -> None:
    (tmp_path / "churn").write_text(ERLANG)
    profile = record(tmp_path, "escript", tmp_path / "churn")
    assert float(profile.done.stdout) <= 50
    assert profile.report("function", "--category", "jit")[0]["name"].endswith(":veteran/2")


# The child is stopped while its parent makes the hole, and must then find its way past it.
PHP = r"""<?php
function compile($name, $turns, $more) {
  $loop = "for (\$i = 0; \$i < $turns; \$i++) \$x = (\$x * 31 + \$i) % 1009;";
  file_put_contents("$name.php", "<?php function $name(\$x) { $loop $more return \$x; }");
  require "$name.php";
}
$dump = "/tmp/jit-" . getmypid() . ".dump";
$child = pcntl_fork();
if (!$child) {
  exec("kill -STOP " . getmypid());
  compile("late", 60000000, "");
  exit(late(1) < 0);
}
pcntl_waitpid($child, $status, WUNTRACED);
for ($made = 0, $percent = 100; $percent > 50 && $made < $argv[1]; $made++, usleep(50000)) {
  compile("made$made", 1, str_repeat('$x[$i++] = $x[$i] + $x[0];', 150));
  clearstatcache();
  $percent = 51200 * stat($dump)["blocks"] / stat($dump)["size"];
}
exec("kill -CONT $child");
pcntl_waitpid($child, $status);
echo $percent;
"""


def churn_php(folder: Path, turns: int, *settings: str, flags: tuple[str, ...] = ()) -> Profile:
    (folder / "churn.php").write_text(PHP)
    return record(folder, "php", *PHP_JIT, "-dopcache.jit=function",
                  "-dopcache.jit_buffer_size=64M", *settings, "churn.php", turns, flags=flags,
                  cwd=folder)


def test_php_with_a_child_that_falls_behind(tmp_path: Path) -> None:
    profile = churn_php(tmp_path, 300)
    assert float(profile.done.stdout) <= 50
    assert profile.report("function", "--category", "jit")[0]["name"] == "late"
    assert "had freed its part" in notes(profile) and "damaged" not in notes(profile)


def test_php_while_sampling_is_paused(tmp_path: Path) -> None:
    assert float(churn_php(tmp_path, 300, flags=("--paused", "--listen")).done.stdout) <= 50


def test_php_keeps_all_of_a_jitdump_that_the_user_asked_for(tmp_path: Path) -> None:
    profile = churn_php(tmp_path, 40, "-dopcache.jit_debug=32")
    files = {path: path.read_bytes() for path in code_maps_of(profile)}
    for path in files:
        path.unlink()
    dump = max(files.values(), key=len)
    assert len(dump) > 3 << 20 and bytes(4096) not in dump
