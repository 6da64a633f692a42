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


def period(paths, *filters):
    """The date and the duration, in nanoseconds."""
    output = paths[0].with_suffix(".pb.gz")
    run(VMSCOPE, "export", *paths, "-o", output, *filters)
    profile = pprof_message(output)
    return number(profile, TIME), number(profile, DURATION)


def assert_range_is_dated(paths, origin, start, end):
    """The two clocks are read one after the other, so a date is not exact."""
    assert period(paths, "--from", start, "--to", end) == pytest.approx(
        (origin + start * 1e9, (end - start) * 1e9), abs=0.02e9)


def test_a_range_of_time_has_its_own_date_and_duration(family):
    origin, _ = period([family.path])
    assert 0 < time.time() - origin / 1e9 < 3600
    assert_range_is_dated([family.path], origin, 0.1, 0.25)


def test_a_pause_in_sampling_does_not_move_a_range(tmp_path):
    profile = record(tmp_path, LUAJIT, "-e", f'''
        local scope, harvest = require "vmscope", dofile [[{PROGRAMS / "viewer_orchard.lua"}]]
        harvest(0.2) scope.start() harvest(0.2)''', flags=["--paused"])
    assert_range_is_dated([profile.path], period([profile.path])[0], 0.25, 0.35)


def test_a_process_that_starts_after_a_range_does_not_stretch_it(tmp_path):
    profile = record(tmp_path, "sh", "-c", 'sleep 0.3; "$@"; exit', "-", LUAJIT, "-e",
                     f'dofile [[{PROGRAMS / "viewer_orchard.lua"}]] (0.05)')
    assert_range_is_dated([profile.path], period([profile.path])[0], 0, 0.1)


def test_a_range_in_a_rotated_file_has_its_date(tmp_path):
    run(VMSCOPE, "run", "--rotate", 1, "-o", tmp_path / "a.vmscope", "--", LUAJIT, "-e",
        f'dofile [[{PROGRAMS / "viewer_orchard.lua"}]] (1.6)')
    paths = sorted(tmp_path.glob("*.vmscope"))
    origin, second = period(paths[:1])[0], period(paths[1:2])[0]
    start = (second - origin) / 1e9 + 0.1
    for chosen in paths[1:2], paths, paths[::-1]:
        assert_range_is_dated(chosen, origin, start, start + 0.1)
