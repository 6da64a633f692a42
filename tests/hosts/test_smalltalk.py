"""The plugin and the viewer, headless, on Debian's interpreter."""

import re

from smalltalk_support import SCRIPTS, command, facts, smalltalk
from stacks import names, notes, percent, tallies, under, view
from support import (LUAJIT, PROGRAMS, ROOT, VMSCOPE, Profile, as_shares, compile_c, expect_share,
                     record, run)


def test_a_block_gets_a_report_in_the_originals_sections(tmp_path):
    report = smalltalk(tmp_path, """Out print: (VMScope
        spyOn: [Work untilSampled: 1500 do: [Work light; allocate]] options: 'rate=3000')""")
    assert re.findall(r"(?m)^(Totals|Methods|Senders|VM: [\w ]+|Memory|Garbage collections)",
                      report) == ["Totals", "Methods", "Senders", "VM: interpreter",
                                  "VM: garbage collector", "VM: primitives and plugins", "Memory",
                                  "Garbage collections"]
    assert float(re.search(r"known for ([\d.]+)%", report)[1]) > 50
    for expected in "Work class>>light", "  from ", "interpret\n", "markAndTrace":
        assert expected in report


def test_two_methods_that_time_themselves_come_out_within_three_points(tmp_path):
    """That is over four standard deviations. The clock is slow to read, so it is read seldom."""
    truth = facts(smalltalk(tmp_path, """| light heavy before |
        light := heavy := 0.
        VMScope start: 'rate=4000'.
        [light + heavy < 1.5] whileTrue:
            [before := Work cpu.  8 timesRepeat: [Work light].
            light := light + Work cpu - before.
            before := Work cpu.  8 timesRepeat: [Work heavy].
            heavy := heavy + Work cpu - before].
        VMScope stop; save: 'FOLDER/two.vmscope'.
        Work say: 'light' is: light * 100 / (light + heavy)"""))
    profile = Profile(tmp_path / "two.vmscope")
    light, heavy = (profile.share("function", f"Work class>>{name}", "total_percent")
                    for name in ("light", "heavy"))
    assert light + heavy > 90
    expect_share(100 * light / (light + heavy), float(truth["light"]), within=3)


def test_a_hundred_runs_under_heavy_allocation_at_the_top_rate(tmp_path):
    said = facts(smalltalk(tmp_path, """| profile samples collecting |
        samples := collecting := 0.
        1 to: 100 do: [:turn |
            profile := VMScope
                spyOn: [Work allocate.  turn \\\\ 10 = 0 ifTrue: [Smalltalk garbageCollect]]
                options: (turn odd ifTrue: ['rate=10000'] ifFalse: ['rate=10000&mode=wall']).
            samples := samples + (profile info at: #samples).
            collecting := collecting + (profile view: 'code?category=gc') size.
            profile close].
        Work say: 'samples' is: samples; say: 'collecting' is: collecting"""))
    assert int(said["samples"]) > 5000 and int(said["collecting"]) > 100


def test_rows_open_down_to_a_functions_prolog(tmp_path):
    printed = smalltalk(tmp_path, """| profile |
        profile := VMScope spyOn: [Work untilSampled: 300 do: [Work allocate]].
        Out print: ((profile categories named: 'gc') open named: 'sweepPhase') open""")
    assert re.search(r"prolog\n(.*\n){0,2}.* push ", printed)


def test_a_wrong_argument_fails_the_primitive_and_the_image_can_ask_why(tmp_path):
    said = facts(smalltalk(tmp_path, """
        Work say: 'type' is: (Work whyNot: [VMScopePrimitives start: 7]);
            say: 'object' is: (Work whyNot: [VMScopePrimitives open: Object new]);
            say: 'nil' is: (Work whyNot: [VMScopePrimitives close: nil]);
            say: 'huge' is: (Work whyNot: [VMScopePrimitives close: 100 factorial]);
            say: 'table' is: (Work whyNot: [VMScopePrimitives render: #(1 2) options: '']);
            say: 'rate' is: (Work whyNot: [VMScope start: 'rate=0']);
            say: 'file' is: (Work whyNot: [VMScope open: 'FOLDER/missing']);
            say: 'closed' is: (Work whyNot: [VMScope profile close; report]);
            say: 'running' is: VMScope isRunning"""))
    assert said.pop("running") == "false"
    for name, cause in {"type": "string", "object": "argument 1", "nil": "close", "table": "render",
                        "huge": "argument 1", "rate": "rate", "file": "missing",
                        "closed": "closed"}.items():
        assert cause in said[name], name


def test_every_primitive_of_the_table_is_in_the_plugin(tmp_path):
    printed = smalltalk(tmp_path, """| name |
        (VMScopeTable on: VMScopePrimitives primitives profile: nil) rows do: [:row |
            name := (row name findTokens: '_') inject: 'primitive'
                into: [:all :word | all , word capitalized].
            Work class compile: 'a: a b: b c: c d: d e: e <primitive: ', name printString,
                ' module: ''VMScopePlugin''> ^ VMScopePrimitives lastError'.
            Work say: row name is: (Work a: 1 b: 2 c: 3 d: 4 e: 5)]""")
    assert len(facts(printed)) > 30
    assert [name for name, said in facts(printed).items() if f"{name} takes" not in said] == []


def test_without_the_plugin_the_viewer_says_where_to_put_it(tmp_path):
    printed = smalltalk(tmp_path, "Out nextPutAll: (Work whyNot: [VMScope start])",
                        plugins=tmp_path)
    assert "-plugins" in printed


def test_a_luajit_profile_opens(tmp_path):
    record(tmp_path, LUAJIT, "-e", f'dofile [[{PROGRAMS / "viewer_orchard.lua"}]] (0.3)')
    report = smalltalk(tmp_path, "Out print: (VMScope open: 'FOLDER/profile.vmscope')")
    assert report.startswith("LuaJIT") and re.search(r"Generated code.*\n.*\n.* trace \d", report)


def test_an_unedited_image_is_profiled_by_run(tmp_path):
    (tmp_path / "script.st").write_text("Work for: 500 do: [Work heavy]")
    profile = record(tmp_path, *command(tmp_path, tmp_path / "script.st"), cwd=tmp_path)
    assert percent(under(tallies(profile), "Work class>>heavy"),
                   lambda tally: "Work class>>for:do:" in names(tally)) > 90


def on_fake_cog(folder, code):
    compile_c("cog_zone.c", folder / "so.CogZone", "-shared", "-fPIC", f"-I{ROOT}")
    printed = smalltalk(folder, f"""| cog |
        VMScope classPool at: #CogReporter put: (cog := FakeCog new).
        cog place: #(light heavy size).
        VMScope start: 'rate=5000'.
        {code}.
        VMScope stop; save: 'FOLDER/cog.vmscope'.
        Out print: VMScope profile""", SCRIPTS / "FakeCog.st")
    return Profile(folder / "cog.vmscope"), printed


def samples_by_code(profile):
    return {row["name"]: row["self"] for row in profile.report("code", "--category", "jit")
            if row["self"] > 20}


def test_cogs_methods_get_subtotals_for_the_prolog_and_each_range_of_bytecodes(tmp_path):
    """The loops take 20%, 60% and 20%; within 7 points."""
    profile, report = on_fake_cog(tmp_path, "cog spend: 1500 in: #heavy; spend: 200 in: #size")
    assert list(samples_by_code(profile)) == ["Work class>>heavy", "inline cache for #size"]
    regions = view(profile, "regions?code=Work class>>heavy")
    assert "bytecodes up to 21" in report
    expect_share({row["name"]: row["self_percent"] for row in regions},
                 {"prolog": 20, "bytecodes up to 21": 60, "bytecodes from 22": 20}, within=7)


def test_a_compaction_puts_no_sample_on_the_wrong_method(tmp_path):
    profile, report = on_fake_cog(tmp_path, """
        cog spend: 300 in: #heavy; compactTo: #(heavy allocate); spend: 300 in: #heavy.
        cog spend: 300 in: #allocate; report; spend: 300 in: #heavy; spend: 300 in: #allocate""")
    assert "uncertain" in report and "compacted" in notes(profile)
    expect_share(as_shares(samples_by_code(profile)),
                 {"Work class>>heavy": 40, "(unknown)": 40, "Work class>>allocate": 20}, within=8)


def test_code_that_is_new_since_the_last_report_gets_its_name_later(tmp_path):
    profile, _ = on_fake_cog(tmp_path, """
        cog place: #(light heavy size allocate); spend: 300 in: #allocate""")
    assert list(samples_by_code(profile)) == ["Work class>>allocate"]
    assert "dec ecx" in run(VMSCOPE, "annotate", profile.path).stdout
