"""Debug information is found in each form that it is shipped in, or else a note says why not.

Each form is a library of its own. One process runs them all, in an unrelated working directory.
"""

import lzma
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from export_support import export
from support import PROGRAMS, VMSCOPE, WITH_RECORDER, Profile, compile_c, lua, record, run

SOURCE = PROGRAMS / "symbols_library.c"
SPLIT = [("cc", 5), ("cc", 4), ("clang", 4), ("clang", 5)]
PACKED = SPLIT[1:]  # llvm-dwp 14 never ends on GCC's DWARF 5


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


WITH_DWARF = [("divide", line_of("the hot line")), ("hot", line_of("the inlined call")),
              ("work", line_of("before(HOT"))]


def stack_in(profile, library):
    """The commonest stack that begins in the library, innermost first, as (function, line)."""
    with closing(sqlite3.connect(profile.path)) as database:
        return database.execute("""
            WITH RECURSIVE walk(stack) AS (
              SELECT * FROM (SELECT stack FROM vmscope_samples JOIN vmscope_stacks USING (stack)
                             WHERE library = ? ORDER BY samples DESC LIMIT 1)
              UNION ALL SELECT caller FROM walk JOIN vmscope_stacks USING (stack))
            SELECT function, line FROM walk JOIN vmscope_stacks USING (stack)
            ORDER BY stack DESC""", [library]).fetchall()


def notes_on(profile, library):
    with closing(sqlite3.connect(profile.path)) as database:
        return [text for text, in database.execute("SELECT text FROM vmscope_notes")
                if f"/{library} " in text or f"/{library}:" in text]


def has_source(profile, library):
    with closing(sqlite3.connect(profile.path)) as database:
        return database.execute("""
            SELECT count(*) FROM function JOIN library ON library.id = library
            WHERE library.name = ? AND function.name = 'divide' AND source""",
                                [library]).fetchone() == (1,)


# ---- Ways to ship a library ----

def build(path, *flags, compiler="cc", source=SOURCE):
    """Its unit comes second, so that its parts are not at the start of their sections."""
    (path.parent / "first.c").write_text(
        "static inline int twice(int x) { return x < 0 ? x / 7 : 2 * x; }\n"
        "int first(int *x) { int sum = 0; while (*x) sum += twice(*x++); return sum; }\n")
    run(compiler, "-O2", "-g", "-fPIC", *flags, "-c", "first.c", source, cwd=path.parent)
    run("cc", "-shared", "-Wl,--build-id", *path.parent.glob("*.o"), "-o", path)


def compress(path, kind):
    run("objcopy", f"--compress-debug-sections={kind}", path)


def separate(path, debug):
    debug.parent.mkdir(exist_ok=True)
    run("objcopy", "--only-keep-debug", path, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
    return debug


def share(path, *flags):
    """Moves all that it can to a shared file, as dwz does for two files that are alike."""
    run("dwz", "-m", "common", *flags, path.name, shutil.copy(path, path.parent / "twin"),
        cwd=path.parent)
    return path.parent / "common"


def overwrite(path, section, offset, data):
    line = next(line for line in run("readelf", "-SW", path).stdout.splitlines()
                if f" {section} " in line)
    with open(path, "r+b") as file:
        file.seek(int(line.split(section)[1].split()[2], 16) + offset)
        file.write(data)


def add_mini(path, damage=0):
    mini = path.parent / "mini"
    run("objcopy", "--only-keep-debug", "--remove-section=.debug_*", path, mini)
    mini.write_bytes(lzma.compress(mini.read_bytes())[damage:])
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={mini}", path)


def ship_whole(place, plain):
    for kind in ("zlib-gabi", "zlib-gnu", "zstd"):
        compress(place(kind, plain), kind)
        compress(separate(path := place(f"separate-{kind}", plain), path.with_suffix(".debug")),
                 kind)
    run("objcopy", "--remove-section=.debug_aranges", place("no-aranges", plain))

    link = place("linked")
    (link.parent / "real").mkdir()
    link.symlink_to(shutil.copy(plain, link.parent / "real" / "library.so"))
    separate(link.resolve(), link.parent / "real" / ".debug" / "library.debug")

    compress(share(place("shared-relative", plain), "-r"), "zstd")
    share(path := place("shared-absolute", plain), "-M", path.parent / "common")
    share(place("supplement", plain), "-5", "-r")
    share(path := place("separate-shared", plain), "-M", "../common")
    separate(path, path.parent / ".debug" / "library.debug")


def ship_split(place):
    for compiler, version in SPLIT:
        path = place(f"dwo-{compiler}-{version}")
        build(path, "-gsplit-dwarf", f"-gdwarf-{version}", f"-fdebug-prefix-map={path.parent}=.",
              compiler=compiler)
        units = sorted(path.parent.glob("*.dwo"))
        if (compiler, version) in PACKED:
            run("llvm-dwp", *units, "-o", f"{place(f'dwp-{compiler}-{version}', path)}.dwp")
        compress(units[-1], "zstd" if version == 5 else "zlib-gnu")
    return path


def ship_frames(place):
    """Code that has neither .eh_frame nor a frame pointer."""
    flags = ["-fno-asynchronous-unwind-tables", "-fomit-frame-pointer"]
    build(place("frames-clang"), *flags, compiler="clang")
    build(plain := place("frames"), *flags)
    compress(place("frames-zlib-gnu", plain), "zlib-gnu")
    compress(separate(path := place("frames-separate", plain), path.with_suffix(".debug")), "zstd")
    run("strip", "--keep-section=.debug_frame", place("frames-stripped", plain))
    compress(path := place("frames-damaged", plain), "zstd")
    overwrite(path, ".debug_frame", 24, bytes(8))


def ship_faulty(place, plain, split):
    separate(path := place("stale", plain), path.with_suffix(".debug"))
    shutil.copy(split, path.with_suffix(".debug"))
    os.truncate(separate(path := place("cut-short", plain), path.with_suffix(".debug")), 2000)
    separate(path := place("pipe", plain), path.with_suffix(".debug")).unlink()
    os.mkfifo(path.with_suffix(".debug"))
    compress(path := place("unknown-compression", plain), "zstd")
    overwrite(path, ".debug_info", 0, b"\x63")
    compress(path := place("damaged-zstd", plain), "zstd")
    overwrite(path, ".debug_info", 24, bytes(8))
    overwrite(place("damaged-dwarf", plain), ".debug_info", 4, b"\x63")
    add_mini(place("damaged-mini", plain), damage=1)
    share(place("no-shared", plain), "-r").unlink()
    shutil.copy(plain, share(place("stale-shared", plain), "-r"))
    place("no-dwo", split)
    newer = place("newer-dwo", split).parent / "symbols_library.dwo"
    run("objcopy", "--decompress-debug-sections", split.parent / newer.name, newer)
    overwrite(newer, ".debug_info.dwo", 4, b"\x06")
    shutil.copy(split.parent / "first.dwo",
                place("stale-dwo", split).parent / "symbols_library.dwo")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return compile_c("symbols_host.c", tmp_path_factory.mktemp("host") / "host", *WITH_RECORDER)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory, host):
    folder, steps = tmp_path_factory.mktemp("shipped"), []

    def place(name, original=None):
        path = folder / name / f"{name}.so"
        path.parent.mkdir()
        # The first one lasts until even a late sampler thread has brought the rate up.
        steps.extend(["load", path, "work", 1 if steps else 200])
        return shutil.copy(original, path) if original else path

    build(plain := place("plain"))
    ship_whole(place, plain)
    ship_frames(place)
    add_mini(place("mini", plain))
    ship_faulty(place, plain, ship_split(place))
    return record(folder, host, *steps, flags=["--rate", "10000"], cwd="/")


@pytest.mark.parametrize("form", [
    "plain", "zlib-gabi", "zlib-gnu", "zstd", "separate-zlib-gabi", "separate-zlib-gnu",
    "separate-zstd", "no-aranges", "linked", "shared-relative", "shared-absolute", "supplement",
    "separate-shared",
    *(f"dwo-{compiler}-{version}" for compiler, version in SPLIT),
    *(f"dwp-{compiler}-{version}" for compiler, version in PACKED)])
def test_each_form_gives_lines_inlined_calls_and_source(shipped, form):
    assert stack_in(shipped, f"{form}.so")[:3] == WITH_DWARF
    assert has_source(shipped, f"{form}.so")
    assert notes_on(shipped, f"{form}.so") == []


@pytest.mark.parametrize("form", ["frames", "frames-clang", "frames-zlib-gnu", "frames-separate"])
def test_debug_frame_gives_whole_stacks(shipped, form):
    stack = stack_in(shipped, f"{form}.so")
    assert stack[:3] == WITH_DWARF
    assert stack[3:] == stack_in(shipped, "plain.so")[3:]
    assert stack[-1][0] == "_start"


def test_debug_frame_bounds_a_function_that_has_no_name(shipped):
    symbols = run("nm", shipped.path.parent / "frames" / "frames.so").stdout
    address = int(symbols.split(" t hot\n")[0][-16:], 16)
    assert stack_in(shipped, "frames-stripped.so")[:2] == [
        (f"frames-stripped.so+{address:#x}", None), ("work", None)]


def test_a_program_that_samples_itself_is_told_of_debug_frame(shipped, tmp_path):
    path = tmp_path / "own.vmscope"
    lua("""
        local ffi, vmscope = require "ffi", require "vmscope"
        ffi.cdef "double work(long rounds);"
        local library = ffi.load(arg[1])
        vmscope.start()
        library.work(100000)
        vmscope.save(arg[2])""", shipped.path.parent / "frames" / "frames.so", path)
    note, = notes_on(Profile(path), "frames.so")
    assert ".debug_frame" in note


def test_minidebuginfo_gives_names(shipped):
    assert stack_in(shipped, "mini.so")[:2] == [("hot", None), ("work", None)]
    assert notes_on(shipped, "mini.so") == []


@pytest.mark.parametrize("form, cause", [
    ("stale", "stale.debug is from another build"),
    ("cut-short", "cut-short.debug is damaged"),
    ("pipe", "pipe.debug cannot be read"),
    ("unknown-compression", "is compressed in an unknown way"),
    ("damaged-zstd", "its debug information is damaged"),
    ("damaged-dwarf", "its debug information is damaged, or in a form that this system's libdw"),
    ("newer-dwo", "symbols_library.dwo is damaged, or in a form that this system's libdw"),
    ("frames-damaged", "its debug information is damaged"),
    ("damaged-mini", "(.gnu_debugdata) is damaged"),
    ("no-shared", "its shared debug file common is missing"),
    ("stale-shared", "/common is from another build"),
    ("no-dwo", "symbols_library.dwo is missing"),
    ("stale-dwo", "symbols_library.dwo is from another build")])
def test_what_cannot_be_read_has_a_note(shipped, form, cause):
    note, = notes_on(shipped, f"{form}.so")
    assert cause in note
    function, _ = stack_in(shipped, f"{form}.so")[0]
    assert function in ("hot", "divide") or function.startswith(f"{form}.so+0x")


def test_stacks_that_are_cut_for_a_stopped_collector_have_a_note(shipped, host, tmp_path):
    path = tmp_path / "profile.vmscope"
    with subprocess.Popen(
            [VMSCOPE, "run", "-o", path, "sh", "-c", 'echo; read go; "$@"; echo done', "sh", host,
             "load", shipped.path.parent / "frames" / "frames.so", "work", "30"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        process.stdin.close()
        has_ended = b"done\n" in process.stdout
        process.send_signal(signal.SIGCONT)
        assert has_ended and process.wait(60) == 0
    note, = notes_on(Profile(path), "frames.so")
    assert "before the process had its .debug_frame" in note


def test_files_are_found_in_the_root_of_a_container(host, tmp_path):
    """There, the library and its debug file are behind absolute links."""
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    inside.mkdir()
    (real := outside / "real").mkdir(parents=True)
    shutil.copy(SOURCE, real / "hot.c")
    build(path := real / "boxed.so", f"-fdebug-prefix-map={outside}={inside}", source="hot.c")
    separate(path, real / "boxed.debug").rename(outside / "moved")
    (real / "boxed.debug").symlink_to(inside / "moved")
    (outside / "boxed.so").symlink_to(inside / "real" / "boxed.so")
    profile = record(tmp_path, "bwrap", "--dev-bind", "/", "/", "--bind", outside, inside, host,
                     "load", inside / "boxed.so", "work", 1500)
    assert stack_in(profile, "boxed.so")[:3] == WITH_DWARF
    assert has_source(profile, "boxed.so")


# ---- debuginfod ----

def build_id(path):
    return run("readelf", "-n", path).stdout.split("Build ID: ")[1].split()[0]


class Server(ThreadingHTTPServer):
    """Serves `files` by debuginfod's protocol, and answers only while `is_open` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.server.is_open.wait(60)
            content = self.server.files.get(self.path.replace("%2F", "/"), b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    def handle_error(self, request, address):
        """A client that was told to finish hangs up."""

    def __init__(self, files, cache):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.files, self.asked, self.is_open = files, [], threading.Event()
        self.environment = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{self.server_port}",
                            "DEBUGINFOD_CACHE_PATH": str(cache), "no_proxy": "127.0.0.1"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A stripped library, and the files of it that only the server has."""
    path = tmp_path_factory.mktemp("served") / "served.so"
    source = shutil.copy(SOURCE, path.parent / "hot.c")
    build(path, source=source)
    shared, debug = share(path, "-r"), separate(path, path.with_suffix(".debug"))
    names = {f"{build_id(path)}/debuginfo": debug, f"{build_id(shared)}/debuginfo": shared,
             f"{build_id(path)}/source{source}": source}
    files = {f"/buildid/{name}": file.read_bytes() for name, file in names.items()}
    for file in names.values():
        file.unlink()
    return path, files


@pytest.fixture
def server(tmp_path, served):
    with Server(served[1], tmp_path / "cache") as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.is_open.set()
        server.shutdown()


def test_no_server_is_asked_without_the_option(tmp_path, host, served, server):
    server.is_open.set()
    profile = record(tmp_path, host, "load", served[0], "work", 30, env=server.environment)
    assert stack_in(profile, "served.so")[0][0].startswith("served.so+0x")
    assert server.asked == []


def test_the_option_needs_a_server(tmp_path):
    done = run(VMSCOPE, "run", "--debuginfod", "touch", "ran", env={"DEBUGINFOD_URLS": ""},
               cwd=tmp_path, status=2)
    assert "DEBUGINFOD_URLS" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_slow_server_loses_no_sample(tmp_path, host, served, server):
    """It answers only once a second process has filled its buffer several times over."""
    path = tmp_path / "profile.vmscope"
    script = '"$@" 30; "$@" 400; echo done'
    with subprocess.Popen(
            [VMSCOPE, "run", "--debuginfod", "--rate", "2000", "--buffer", "128K", "-o", path, "sh",
             "-c", script, "sh", host, "load", served[0], "work"],
            env={**os.environ, **server.environment}, stdout=subprocess.PIPE) as process:
        assert b"done\n" in process.stdout
        server.is_open.set()
        assert process.wait(60) == 0
    profile = Profile(path)
    assert profile.info()["lost"] == 0
    assert stack_in(profile, "served.so")[:3] == WITH_DWARF
    assert has_source(profile, "served.so")
    exported = export(profile, ".callgrind").read_text()
    assert Path(re.search(r"^c?f[il]=\(\d+\) (.*hot\.c)$", exported, re.M)[1]).is_file()
    assert not any(row["name"].startswith("served.so+") for row in profile.report("code"))


def test_the_user_can_finish_without_the_server(tmp_path, host, served, server):
    path = tmp_path / "profile.vmscope"
    with subprocess.Popen(
            [VMSCOPE, "run", "--debuginfod", "-o", path, host, "load", served[0], "work", "30"],
            env={**os.environ, **server.environment, "DEBUGINFOD_TIMEOUT": "30"},
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert b"waiting for debuginfod" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=20)
    assert process.returncode == 0
    note, = notes_on(Profile(path), "served.so")
    assert "debuginfod did not deliver" in note
