"""On PyPy, what the JIT has inlined or left out is in the stack, and the code stays as it is."""

import re

import pytest
from pypy_support import TIERS, record_python, write_script
from stacks import guest_frames, line_of, names, percent, tallies, under
from support import PROGRAMS, PYPY, as_shares, expect_share, record, run

DELEGATION = PROGRAMS / "pypy_delegation.py"
GAP = "(yield from or await)"


@pytest.fixture(scope="module", params=TIERS.values(), ids=TIERS)
def delegating(request, tmp_path_factory):
    profile = record(tmp_path_factory.mktemp("delegating"), PYPY, DELEGATION, 0.1,
                     flags=("--rate", 8000, *request.param))
    return [tally for tally in under(tallies(profile), "churn") if tally.category == "jit"]


def callers(tally, count):
    return " ".join(names(tally)[:names(tally).index("churn")][-count:])


@pytest.mark.parametrize("chain", [
    "direct inner", "single middle inner", "double outer middle inner",
    "short_lived outer middle inner", "with_bridges above_branching branching",
    "piped above_filtering filtering middle inner", "not_inlined above_twice twice",
    "recursive descend descend descend inner", "accept handle serve"])
def test_frames_that_wait_in_yield_from_or_await_are_callers(delegating, chain):
    words = chain.split()
    found = under(delegating, "awaiting" if words[0] == "accept" else words[0])
    assert percent(found, lambda tally: callers(tally, len(words)) == chain) > 98


def test_two_chains_to_one_generator_stay_apart(delegating):
    assert {callers(tally, 3) for tally in under(delegating, "side_by_side")} == {
        "side_by_side middle inner", "side_by_side other inner"}


def test_a_frame_that_cannot_be_named_is_marked(delegating):
    assert percent(under(delegating, "listed"), lambda tally: callers(tally, 3) in (
        f"listed {GAP} inner", "listed middle inner")) > 98


def test_a_waiting_frame_is_on_the_line_of_its_yield_from(delegating):
    assert {frame.line for tally in under(delegating, "double") for frame in tally.frames
            if frame.function == "outer"} == {line_of(DELEGATION.read_text(), "# in outer")}


def divisions(count):
    return "(" * count + "x" + " // d + B)" * count


NESTED = f"""
def deepest(x, d):
    return {divisions(30)}  # in deepest
def helper(x, d):
    x = {divisions(18)}  # in helper
    return deepest(x, d)
class Shape:
    def method(self, x, d):
        return {divisions(6)}  # in method
def caller(d, rounds):
    x, shape = B, Shape()
    for i in range(rounds):
        x = shape.method(helper(x, d), d)
        x = {divisions(6)}  # in caller
    return x
B = 1 << 60
"""


def test_nested_helpers_have_their_shares_on_their_own_lines(tmp_path):
    """The loop is one chain of like divisions. Within 2 points, which is four standard deviations.
    """
    profile = record_python(tmp_path, NESTED + "spend(1.1, caller, len(sys.argv) + 2, 20000)",
                            rate=10000)
    found = [tally for tally in under(tallies(profile), "caller") if any(
        (frame.code or "").startswith(("loop ", "bridge ")) for frame in tally.frames)]
    truth = {"deepest": 30, "helper": 18, "method": 6, "caller": 6}

    def share(name):
        line = line_of(NESTED, f"# in {name}")
        return percent(found, lambda tally: guest_frames(tally)[-1][:4] == (
            name, str(tmp_path / "script.py"), line, line))

    assert percent(under(found, "deepest"),
                   lambda tally: "caller helper deepest" in " ".join(names(tally))) == 100
    expect_share({name: share(name) for name in truth}, as_shares(truth), within=2)


def test_the_generated_code_is_what_it_is_unprofiled(tmp_path):
    """By PyPy's own log, which has each operation with its offset in the machine code."""
    script = write_script(tmp_path, NESTED + """
def numbers():
    for i in range(9000): yield [i, str(i)] if i % 3 else [i]
def chain(): yield from numbers()
def consume():
    for item in chain(): item.append(1)
caller(3, 9000), consume()""")
    log = tmp_path / "log"
    addresses = r"0x\w+|\d{7,}|ptr\d+|(?<=enter_portal_frame).*"  # the last has a code's number

    def traces():
        found = re.findall(r"(?s)\{jit-log-opt-\w+\n(.*?)\n\[\w+\] jit-log-opt", log.read_text())
        return [[re.sub(addresses, "", line) for line in trace.split("\n")[1:]]
                for trace in found if str(script) in trace]

    env = {"PYPYLOG": f"jit-log-opt:{log}"}
    run(PYPY, script, env=env)
    unprofiled = traces()
    record(tmp_path, PYPY, script, env=env)
    assert len(unprofiled) >= 3 and traces() == unprofiled
