"""pypy_delegation.py SECONDS: chains of `yield from` and `await`, each under a function of its own.
Nearly all of the time is in `churn`."""

import asyncio
import sys
import time


def churn(x):
    return (x * 31 + 7) % 1009 * x % 997 * x % 991 * x % 983 * x % 977 * x % 971 * x % 967 + 2


def inner(n):
    x = 1
    for _ in range(n):
        x = churn(x)
        yield x


def middle(n):
    yield from inner(n)  # in middle


def outer(n):
    yield from middle(n)  # in outer


def other(n):
    yield from inner(n)


def single():
    for _ in middle(5000):
        pass


def double():
    for _ in outer(5000):
        pass


def direct():
    for _ in inner(5000):
        pass


def side_by_side():
    first, second = middle(3000), other(3000)
    for _ in range(2999):
        next(first), next(second)


def short_lived():
    for _ in range(1000):
        for _ in outer(4):
            pass


def branching(n):
    x = 1
    for i in range(n):
        x = churn(x) if i % 3 else churn(x + 1)
        yield x


def above_branching(n):
    yield from branching(n)


def with_bridges():
    for _ in above_branching(5000):
        pass


def filtering(source):
    for x in source:
        yield x + 1


def above_filtering(n):
    yield from filtering(middle(n))


def piped():
    for _ in above_filtering(5000):
        pass


def twice(n):
    x = 1
    for _ in range(n):
        x = churn(x)
        yield x
        x = churn(x)
        yield x


def above_twice(n):
    yield from twice(n)


def not_inlined():
    for _ in above_twice(3000):
        pass


def descend(depth):
    if depth:
        yield from descend(depth - 1)
    else:
        yield from inner(5000)


def recursive():
    for _ in descend(2):
        pass


def listed():
    list(middle(5000))


async def serve():
    x = 1
    for _ in range(30):
        for _ in range(300):
            x = churn(x)
        await asyncio.sleep(0)


async def handle():
    await serve()


async def accept():
    await handle()


async def gather():
    await asyncio.gather(*(accept() for _ in range(10)))


def awaiting():
    asyncio.run(gather())


for work in (single, double, direct, side_by_side, short_lived, with_bridges, piped, not_inlined,
             recursive, listed, awaiting):
    for _ in range(4):  # the JIT compiles it before its time starts
        work()
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        work()
