"""cpython_hazards.py LIBRARY: keeps frames, code and threads coming and going, and prints a digest
that must not depend on being sampled."""

import ctypes
import gc
import os
import sys
import threading
import time
import zlib
from typing import Any, Iterator

library = ctypes.CDLL(sys.argv[1])
results: list[object] = []


class Finalized:
    def __del__(self) -> None:
        sum(range(20))


def unwinds(depth: int) -> int:
    """Deep enough that the VM maps and unmaps the memory of its frames."""
    kept = Finalized()  # noqa: F841
    if not depth:
        raise KeyError(depth)
    return unwinds(depth - 1)


def chain(depth: int) -> Iterator[int]:
    yield from chain(depth - 1) if depth else range(50)


def churn(turn: int) -> int:
    scope: dict[str, Any] = {}
    exec(f"def f{turn}(x): return sorted(range(x), key=lambda y: -y)[0] + {turn}", scope)
    try:
        unwinds(600)
    except KeyError:
        pass
    return int(scope.pop(f"f{turn}")(300)) + sum(chain(20)) + library.keeps_errno()


def divides(depth: int) -> None:
    divides(depth - 1) if depth else library.divide(2 ** 31 - 1)


def work(turns: range) -> None:
    threading.current_thread().name = f"turn {turns.start} " * 20
    results.extend((turn, churn(turn)) for turn in turns)


for turn in range(8):
    if (child := os.fork()) == 0:
        os._exit(churn(turn) % 100)
    results.append(os.waitpid(child, 0)[1])
threading.stack_size(256 << 10)
for start in range(0, 96, 8):
    threads = [threading.Thread(target=work, args=[range(at, at + 2)])
               for at in range(start, start + 8, 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    gc.collect()
began = time.monotonic()
time.sleep(0.02)
results += [time.monotonic() - began >= 0.02, sys.gettrace(), sys.getprofile(), sorted(sys.modules)]
print(len(results), zlib.crc32(repr(sorted(map(repr, results))).encode()))
# These run into the shutdown, the second without the GIL.
threading.Thread(target=work, args=[range(10 ** 9)], daemon=True).start()
threading.Thread(target=divides, args=[400], daemon=True).start()
time.sleep(0.01)
