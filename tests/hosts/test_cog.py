"""The plugin on the stand-in for Cog, in the layouts of three releases."""

import re

import pytest
from smalltalk_support import PLUGINS, facts, stand_in
from stacks import names, notes, percent, tallies, under, view
from support import VMSCOPE, expect_share, record, run

UNIT = 100 / 14  # of a round of the stand-in's work
BASE = ["Process>>run", "Process>>doIt"]
PROLOG = ["prolog: cache miss or stack overflow", "prolog: inline-cache check"]
FRAME = ["prolog: building the frame", "prolog: stack check"]


@pytest.fixture(scope="module", params=["COG_2019", "COG_2023", "PHARO"])
def release(request):
    return request.param


@pytest.fixture(scope="module")
def cog(release, tmp_path_factory):
    return stand_in(tmp_path_factory.mktemp(release), release)


@pytest.fixture(scope="module")
def profile(cog):
    """Every method moves in each of the rounds."""
    return record(cog.parent, cog, "work", 250, flags=["--rate", 5000])


def regions(profile, code):
    return [row["name"] for row in view(profile, f"regions?code={code}")]


def test_time_belongs_to_its_method_whatever_code_runs_for_it(tmp_path, cog):
    """Of about 2,800 samples, 4 points are four standard deviations."""
    profile = record(tmp_path, cog, "work", 300, flags=["--rate", 5000])
    assert "does not" not in notes(profile)
    shares = {row["name"]: row["self_percent"] for row in profile.report("function")}
    assert sum(share for name, share in shares.items()
               if name.startswith(("(method not known)", "(unknown)", "unknown code"))) < 0.5
    units = {"Work>>heavy": 5,  # with an inline cache and a block
             "SmallInteger>>+": 1,  # a primitive in machine code
             "SmallInteger>>hash": 1,  # one in C, called by generated code
             "Work class>>café": 6,  # interpreted, with a scavenge and three of the VM's helpers
             "Work>>become:": 1}  # a primitive that the interpreter calls
    expect_share({name: shares[name] for name in units},
                 {name: count * UNIT for name, count in units.items()}, within=4)


def test_senders_lead_through_frames_and_contexts(profile):
    found = tallies(profile)
    for stack in (["Work>>heavy", "SmallInteger>>+"], ["Work>>heavy", "SmallInteger>>hash"],
                  ["Work class>>café", "Work>>become:"]):
        assert percent(under(found, stack[-1]), lambda tally: names(tally) == BASE + stack) > 99


def test_a_method_is_one_row_across_compactions(profile, release):
    block = [] if release == "COG_2019" else ["[2] in Work>>heavy"]
    rows = [row["name"] for row in profile.report("code", "--category", "jit") if row["self"] > 5]
    assert sorted(rows) == sorted(["Work>>heavy", "SmallInteger>>+", "inline cache for #size",
                                   *block])


def test_a_primitives_machine_code_is_no_prolog(profile):
    rows = view(profile, "regions?code=SmallInteger>>+")
    assert [row["name"] for row in rows[:5]] == [*PROLOG, "primitive 1", *FRAME]
    assert rows[2]["self_percent"] > 95
    assert sum(row["self_percent"] for row in view(profile, "prologs")) < 5


def test_the_map_divides_a_method_and_its_blocks_into_ranges_of_bytecodes(profile, release):
    if release == "COG_2019":
        assert regions(profile, "Work>>heavy") == [
            *PROLOG, *FRAME, "bytecodes 49-51", "bytecode 52", "bytecode 53", "bytecodes 54-56",
            "bytecodes 57-69", "bytecode 70", "block's header",
            *(f"block's {part}" for part in FRAME), "bytecodes 66-67, in a block",
            "bytecode 68, in a block", "block's prolog: choosing the block"]
    else:
        assert regions(profile, "Work>>heavy") == [
            *PROLOG, *FRAME, "bytecodes 57-62", "bytecode 63", "bytecode 64", "bytecodes 65-67",
            "bytecodes 68-71", "bytecode 72"]
        assert regions(profile, "[2] in Work>>heavy") == [
            "prolog: stack overflow", "prolog: entry", *FRAME, "bytecodes 17-18, in a block",
            "bytecode 19, in a block"]


def test_a_listing_has_bytecodes_and_names_calls_by_their_samples(profile):
    listing = run(VMSCOPE, "report", profile.path, "--view", "mixed?code=Work>>heavy").stdout
    assert re.search(r"pushConstant: 1009.*\n.* send: \+\n", listing)
    assert re.search(r"send: hash(.*\n){3}.* call 0x\w+  ; mostly SmallInteger>>hash\n", listing)
    assert "call ceMethodAbort0Args" in listing
    assert "pushConstant: (literal 2)" in listing and b"a secret" not in profile.path.read_bytes()


def test_the_plugin_binds_by_name_and_has_metadata_for_every_loader(cog):
    said = facts(run(cog, "plugin", PLUGINS / "VMScopePlugin.so").stdout)
    assert (said["first"], said["depth"], said["metadata"]) == ("start", "3", str(3 << 8))
    assert "refuses" not in said["name"]


def test_a_table_that_lacks_an_export_is_refused_with_the_reason(cog):
    said = facts(run(cog, "plugin", PLUGINS / "VMScopePlugin.so", "doubtful").stdout)
    assert "first" not in said
    assert re.match(r"VMScopePlugin .* refuses .* popthenPush", said["name"])


def test_the_heartbeat_and_an_idle_image_are_named_in_wall_mode(tmp_path):
    profile = record(tmp_path, stand_in(tmp_path, "COG_2023"), "idle", flags=["--mode", "wall"])
    assert "heartbeat" in [row["name"] for row in profile.report("thread")]
    assert percent(under(tallies(profile), "(idle)"),
                   lambda tally: names(tally) == [*BASE, "Work>>relinquish:", "(idle)"]) > 99
    expect_share({row["name"]: row["self_percent"] for row in profile.report("function")[:2]},
                 {"(heartbeat thread)": 50, "(idle)": 50}, within=8)


@pytest.mark.parametrize("flags, words, reason", [
    ((), ("shifted",), "does not lay out its compiled methods"),
    (("-DLACKS_AN_EXPORT",), (), "does not export newMethodAddress")])
def test_a_cog_of_another_layout_runs_and_gets_no_wrong_names(tmp_path, flags, words, reason):
    profile = record(tmp_path, stand_in(tmp_path, "COG_2023", *flags), "work", 100, *words,
                     flags=["--rate", 5000])
    assert reason in notes(profile)
    found = tallies(profile)
    assert not under(found, "Work>>heavy")
    generated = [tally for tally in found if tally.category in ("jit", "unknown")]
    assert percent(generated, lambda tally: "Process>>doIt" in names(tally)) < 5
