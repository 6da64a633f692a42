"""Runs Lua under the profiler."""

import textwrap

from support import BUILD, LUA_ENVIRONMENT, LUAJIT, PROGRAMS, compile_c, record

WITH_PROGRAMS = {"LUA_PATH": f"{PROGRAMS}/?.lua;;"}
ALONE = {"LUA_PATH": f"{PROGRAMS}/?.lua;{LUA_ENVIRONMENT['LUA_PATH']}"}  # without `run`
HOSTS = BUILD / "real-hosts"
LIBRARIES = {"LD_LIBRARY_PATH": f"{HOSTS}/usr/lib/x86_64-linux-gnu:{HOSTS}/lib/x86_64-linux-gnu"}


def record_lua(directory, *arguments, rate=5000, flags=(), env=None, **options):
    return record(directory, LUAJIT, *arguments, flags=("--rate", rate, *flags),
                  env={**WITH_PROGRAMS, **(env or {})}, **options)


def record_tarantool(directory, *arguments, rate=5000, env=None, **options):
    """Its LuaJIT is linked in, is from 2017, and has no GC64."""
    return record(directory, HOSTS / "usr/bin/tarantool", *arguments, flags=("--rate", rate),
                  env={**WITH_PROGRAMS, **LIBRARIES, **(env or {})}, **options)


def write_script(directory, code, name="script.lua"):
    """Its first line defines `spend`; the code begins on the second."""
    path = directory / name
    path.write_text('local spend = require "luajit_clock".spend;' + textwrap.dedent(code))
    return path


def record_code(directory, code, *arguments, **options):
    return record_lua(directory, write_script(directory, code), *arguments, **options)


def build_library(directory):
    return compile_c("luajit_library.c", directory / "library.so", "-shared", "-fPIC",
                     "-fomit-frame-pointer", "-fno-optimize-sibling-calls")
