"""The rules by which Parca takes a pprof file: those of its pkg/normalizer. It uses ids as indexes,
and it takes a profile for time spent only if that has a duration."""

import time

import pytest
from export_support import export, message, number, packed_numbers, pprof_message
from support import LUAJIT, PROGRAMS, ROOT, VMSCOPE, Profile, record, run

SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING = range(1, 7)
TIME, DURATION, PERIOD_TYPE, PERIOD = range(9, 13)


def samples_for_parca(path):
    """Fails where Parca would refuse or misread the file."""
    profile = pprof_message(path)
    strings = [text.decode() for text in profile[STRING]]
    assert strings[0] == ""
    mappings, locations, functions = ([message(entry) for entry in profile[table]]
                                      for table in (MAPPING, LOCATION, FUNCTION))
    for table in mappings, locations, functions:
        assert [number(entry, 1) for entry in table] == list(range(1, len(table) + 1))
    for mapping in mappings:
        assert strings[number(mapping, 5)] and number(mapping, 6) < len(strings)
    for function in functions:
        assert strings[number(function, 2)] and number(function, 4) < len(strings)
    for location in locations:
        assert number(location, 2) <= len(mappings) and location[4]
        assert all(1 <= number(message(line), 1) <= len(functions) for line in location[4])
    assert [(strings[number(kind, 1)], strings[number(kind, 2)])
            for kind in map(message, profile[SAMPLE_TYPE] + profile[PERIOD_TYPE])] == [
        ("samples", "count"), ("cpu", "nanoseconds"), ("cpu", "nanoseconds")]
    total = 0
    for sample in map(message, profile[SAMPLE]):
        stack, (count, _) = packed_numbers(*sample[1]), packed_numbers(*sample[2])
        assert stack and all(1 <= location <= len(locations) for location in stack)
        keys = [strings[number(message(label), 1)] for label in sample[3]]
        assert all(keys) and len(set(keys)) == len(keys)
        assert all(number(message(label), 2) < len(strings) for label in sample[3])
        total += count
    assert not total or all(number(profile, field) for field in (TIME, DURATION, PERIOD))
    return total


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return record(tmp_path_factory.mktemp("family"), "sh", "-c", '"$@" & "$@"; wait', "-", LUAJIT,
                  "-e", f'dofile [[{PROGRAMS / "viewer_orchard.lua"}]] (0.3)',
                  flags=("--label", "pid=mine", "--label", "empty="))


def count(profile, *filters):
    return sum(row["self"] for row in profile.report("category", *filters))


@pytest.mark.parametrize("filters", [(), ("--category", "jit"), ("--from", "0.05")])
@pytest.mark.parametrize("machinery", [(), ("--machinery",)])
def test_parca_takes_every_sample(family, filters, machinery):
    path = export(family, ".pb.gz", *filters, *machinery)
    assert samples_for_parca(path) == count(family, *filters) > 0


def test_parca_takes_one_of_several_processes(family):
    process = "--process", str(family.report("process")[1]["pid"])
    assert 0 < samples_for_parca(export(family, ".pb.gz", *process)) == count(family, *process)


def test_parca_takes_an_empty_selection(family):
    assert samples_for_parca(export(family, ".pb.gz", "--from", "1000")) == 0


def test_parca_takes_merged_profiles_of_every_version(family, tmp_path):
    paths = [family.path, *(ROOT / "tests" / "profiles").glob("*.vmscope")]
    run(VMSCOPE, "export", *paths, "-o", tmp_path / "a.pb.gz")
    assert samples_for_parca(tmp_path / "a.pb.gz") == sum(count(Profile(path)) for path in paths)


def test_a_range_of_time_has_its_own_date_and_duration(family):
    whole = pprof_message(export(family, ".pb.gz"))
    assert 0 < time.time() - number(whole, TIME) / 1e9 < 3600
    part = pprof_message(export(family, ".pb.gz", "--from", "0.1", "--to", "0.25"))
    later = pprof_message(export(family, ".pb.gz", "--from", "0.2"))
    assert number(part, TIME) > number(whole, TIME)
    assert number(later, TIME) - number(part, TIME) == pytest.approx(0.1e9, abs=0.02e9)
    assert number(part, DURATION) == pytest.approx(0.15e9, abs=0.02e9)
