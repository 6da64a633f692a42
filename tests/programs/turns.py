"""Two functions take turns, and print their CPU seconds."""

from time import thread_time


def first(finish):
    x = 0
    while thread_time() < finish:
        for i in range(100000):
            x = (x * 31 + i) % 1000003


def second(finish):
    x = 1
    while thread_time() < finish:
        for i in range(100000):
            x = (x * 37 + i) % 1000003


spent = {first: 0.0, second: 0.0}
for _ in range(4):
    for phase, seconds in (first, 0.45), (second, 0.15):
        start = thread_time()
        phase(start + seconds)
        spent[phase] += thread_time() - start
for phase, seconds in spent.items():
    print(phase.__name__, seconds)
