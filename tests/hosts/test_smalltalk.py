"""The plugin and the viewer, headless, on Debian's interpreter."""

import re

import pytest
from smalltalk_support import SCRIPTS, command, facts, smalltalk, stand_in
from stacks import names, percent, tallies, under
from support import LUAJIT, PROGRAMS, Profile, expect_share, record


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


def test_an_idle_image_is_shown_as_idle(tmp_path):
    (tmp_path / "script.st").write_text("(Delay forMilliseconds: 700) wait")
    profile = record(tmp_path, *command(tmp_path, tmp_path / "script.st"), cwd=tmp_path,
                     flags=["--mode", "wall"])
    assert profile.report("function")[0]["name"] == "(idle)"


def test_a_restarted_image_keeps_no_spy_and_no_counts_of_the_earlier_run(tmp_path):
    """A new number for the session is all that the viewer sees of a restart."""
    said = facts(smalltalk(tmp_path, """| profile |
        VMScope start.
        Smalltalk garbageCollect.
        profile := VMScope spyOn: [VMScopePrimitives class compile: 'session ^ 1'].
        Work say: 'spy' is: profile printString.
        VMScope start; stop.
        Work say: 'collections' is: (VMScope profile statistics at: 7)"""))
    assert said == {"spy": "a closed VMScopeProfile", "collections": "0"}


def test_the_file_in_names_only_globals_that_every_dialect_has(tmp_path):
    """Squeak 6, Cuis 4 and 7 and Pharo 13 all have these. Pharo has no Display, for example."""
    said = facts(smalltalk(tmp_path, """| named |
        named := Set new.
        (Smalltalk keys select: [:name | name beginsWith: 'VMScope']) do: [:name |
            {Smalltalk at: name. (Smalltalk at: name) class} do: [:class |
                class selectors do: [:selector |
                    (class compiledMethodAt: selector) literals do: [:each |
                        (each isKindOf: Association) ifTrue: [named add: each key asString]]]]].
        Work say: 'named' is: (named inject: '' into: [:all :each | all , ' ' , each])"""))
    own = {"Dialect", "Statistics", "Unprotected", "nil"}
    assert {name for name in said["named"].split() if not name.startswith("VMScope")} - own == {
        "Array", "Behavior", "Character", "Color", "Dictionary", "OrderedCollection", "Set",
        "Smalltalk", "SortedCollection", "String"}


@pytest.fixture(scope="module")
def cog_profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cog")
    return record(folder, stand_in(folder, "COG_2023"), "work", 250, flags=["--rate", 5000]).path


def test_inspecting_rows_leads_from_a_method_to_an_instruction_of_its_prolog(tmp_path, cog_profile):
    """An inspector sees nothing but variables, so neither does this."""
    printed = smalltalk(tmp_path, f"""| inspect row |
        inspect := [:object :name |
            object inspect.
            object instVarAt: (object class allInstVarNames indexOf: name)].
        Inspector class compile: 'openOn: anObject withEvalPane: aBoolean'.
        row := (inspect value: (VMScope open: '{cog_profile}') value: 'methods')
            named: 'Work>>heavy'.
        #(1 3 5) do: [:index |
            Out print: row; cr.
            row := (inspect value: row value: 'next') basicAt: index].
        Out print: row""")
    assert re.fullmatch(r"[\d.]+% Work>>heavy \(\d+ samples\)\n"
                        r"[\d.]+% Work>>heavy \(\d+ samples\)\n"
                        r"\d\.\d% prolog: building the frame.*\n"
                        r"\d\.\d% \+29 push rbp.*", printed), printed


def test_the_report_gives_the_same_samples_one_percentage(tmp_path, cog_profile):
    report = smalltalk(tmp_path, f"Out print: (VMScope open: '{cog_profile}')")
    generated = report[report.index("Generated code"):].replace(",", "")
    of_all, samples = re.search(r"([\d.]+)% +(\d+) +[\d.]+%  Work>>heavy\n", generated).groups()
    title, rows = re.search(r"Regions of Work>>heavy ([\d.]+)% of the time\n.*\n((?:.+\n)+)",
                            generated).groups()
    regions = re.findall(r"% +([\d.]+)% +(\d+)", rows.replace("<0.1%", "0.05%"))
    assert title == of_all
    assert sum(int(count) for _, count in regions) == int(samples)
    assert sum(float(share) for share, _ in regions) == pytest.approx(float(of_all), abs=0.3)


def test_a_listing_has_the_images_source_only_for_the_same_bytecodes(tmp_path, cog_profile):
    printed = smalltalk(tmp_path, f"""| profile show |
        VMScope classPool at: #Dialect put: CogLookalike.
        profile := VMScope open: '{cog_profile}'.
        show := [Out print: (VMScopeListing of: profile key: 'mixed?code=Work>>heavy') table].
        CogLookalike pretend.
        show value.
        #(changeBytecode changeSelector) do: [:change |
            Out nextPutAll: 'CHANGED'.
            CogLookalike pretend; perform: change.
            show value]""", SCRIPTS / "CogLookalike.st")
    same, *changed = printed.split("CHANGED")
    assert re.search(r'bytecode 64\n +line 3:  self hash\.\n.*<80> send: hash.* "hash"\n', same)
    assert [bool(re.search(r'line \d|"hash"', listing)) for listing in changed] == [False, False]
