"""cpython_scenes.py LIBRARY: one scene after another, each with a stack that the tests know."""

import ast
import asyncio
import atexit
import contextlib
import ctypes
import gc
import importlib
import json
import multiprocessing
import sys
import threading
import time
import traceback
import unittest
from typing import Any, Callable, Generator

library = ctypes.CDLL(sys.argv[1])


def spend(work: Callable[[], object], seconds: float = 0.04) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        work()


def spin() -> int:
    total = 0
    for number in range(5000):
        total += number % 7
    return total


def burn() -> int:
    spend(spin)
    return 0


def calls_back() -> None:
    library.call_back(ctypes.CFUNCTYPE(ctypes.c_int)(burn))


def inner_generator() -> Generator[int, None, None]:
    try:
        yield burn()
    except KeyError:
        yield burn()


def outer_generator() -> Generator[int, None, None]:
    yield from inner_generator()


def resumes(generator: Generator[int, None, None]) -> None:
    next(generator)


def throws(generator: Generator[int, None, None]) -> None:
    generator.throw(KeyError())


async def inner_coroutine() -> None:
    await asyncio.sleep(0)
    burn()


async def outer_coroutine() -> None:
    await inner_coroutine()


class Made:
    def __init__(self) -> None:
        spin()


def constructs() -> None:
    Made()


class Finalized:
    def __init__(self) -> None:
        self.cycle = self

    def __del__(self) -> None:
        burn()


def collects() -> None:
    Finalized()
    gc.collect()


def renames() -> None:
    burn()
    vars(threading.current_thread())  # from now on it has a real dictionary
    threading.current_thread().name = "second"
    burn()


def threads() -> None:
    for name, target in ("wörker ✓", burn), (None, burn), ("first", renames):
        thread = threading.Thread(target=target, name=name)
        thread.start()
        thread.join()


def defines(name: str, file: str, lines: int = 0) -> Callable[[], object]:
    scope: dict[str, Any] = {"burn": burn, "spin": spin}
    exec(compile(f"def {name}():\n" + "  spin\n" * lines + "  burn()", file, "exec"), scope)
    return scope.pop(name)  # type: ignore[no-any-return]


def names() -> None:
    for name, file in ("größe", "/é.py"), ("函数", "/文件.py"), ("𠀀", "/\udcff😀.py"):
        defines(name, file)()
    defines("long", "<long>", 3000)()


def even(work: Callable[[], object]) -> None:
    work()


def odd(work: Callable[[], object]) -> None:
    work()


def reuses_memory() -> None:
    """Each function is freed before the next is made, and they differ only in name."""
    for caller, name in (even, "made_0"), (odd, "made_1"):
        scope: dict[str, Any] = {"spin": spin}
        exec(compile(f"def {name}(): spin(); spin(); spin()", "<made>", "exec"), scope)
        caller(scope.pop(name))


def descends(depth: int) -> int:
    return descends(depth - 1) if depth else burn()


def deep() -> None:
    sys.setrecursionlimit(100000)
    descends(50000)


def nearly_too_deep(depth: int = 150) -> int:
    return sum(map(nearly_too_deep, [depth - 1])) if depth else burn()


def generated() -> None:
    library.run_generated(20000000)


def other_interpreter() -> None:
    module = importlib.import_module(
        "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    module.run_string(interpreter := module.create(), """if True:
        import time
        def elsewhere(end):
            while time.thread_time() < end: sum(range(1000))
        elsewhere(time.thread_time() + 0.04)""")
    module.destroy(interpreter)


def in_child() -> None:
    burn()


def forks() -> None:
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)


def library_code() -> None:
    with open(contextlib.__file__) as file:
        ast.unparse(ast.parse(file.read()))


def tells(_: object) -> int:
    """Prints the stack that Python itself sees."""
    stack = [(frame.f_code.co_qualname, frame.f_code.co_filename, line)
             for frame, line in traceback.walk_stack(sys._getframe(1))]
    print(json.dumps(stack[::-1]))
    return burn()


def through_libraries() -> None:
    async def encodes() -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(json.dumps, {"a": [object()]}, default=tells, indent=1)

    unittest.FunctionTestCase(lambda: asyncio.run(encodes())).run(unittest.TestResult())


def at_exit() -> None:
    burn()


# These run in the opposite order. Deep stacks come last, since they soon fill the ring.
for last in deep, nearly_too_deep, at_exit:
    atexit.register(last)
forks()
calls_back()
resumes(suspended := outer_generator())
throws(suspended)
asyncio.run(outer_coroutine())
spend(constructs)
collects()
threads()
library.run_thread()
names()
spend(reuses_memory, 0.15)
spend(generated)
other_interpreter()
spend(library_code, 0.2)
through_libraries()
