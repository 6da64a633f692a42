"""Profiles, rows and the prompt, on the saved profile $PROFILE. Runs on each Python."""

import contextlib
import gc
import html.parser
import io
import itertools
import json
import os
import pathlib
import shutil
import sqlite3
import subprocess
import tempfile
import unittest
from unittest import mock

import vmscope

PROFILE = os.environ["PROFILE"]
NASTY = "</td><script>&%26=\x1b[2J\n\udcff"


def command(*words):
    return subprocess.run([os.environ["VMSCOPE"], *words], check=True, timeout=60,
                          capture_output=True, encoding="utf-8").stdout


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


class Case(unittest.TestCase):
    def setUp(self):
        self.profile = vmscope.open(PROFILE)
        self.folder = pathlib.Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)


class Views(Case):
    def test_rows_hold_what_the_command_reports(self):
        expected = json.loads(command("report", PROFILE, "--json"))
        rows = self.profile.functions()
        self.assertEqual([(row.name, row.self, row["file"], row.line) for row in rows],
                         [(row["name"], row["self"], row["file"], row["line"]) for row in expected])
        self.assertAlmostEqual(rows[0].self_percent, expected[0]["self_percent"])
        self.assertEqual(list(dict(rows[0])), list(expected[0]))

    def test_rows_print_as_the_command_prints_them(self):
        expected = command("report", PROFILE, "--by", "function", "--all").split("\n\n")[0]
        self.assertEqual(str(self.profile.functions()).split("\nNote: ")[0], expected.rstrip())

    def test_every_method_reaches_its_view(self):
        for name in ("categories libraries code functions lines threads processes labels tree "
                     "inverted_tree timeline aborts").split():
            self.assertEqual(str(getattr(self.profile, name)()),
                             str(self.profile.view(name.replace("_", "-"))))
        self.assertEqual([row.name for row in self.profile.callers("press")], ["harvest"])
        self.assertIn("press", [row.name for row in self.profile.callees("harvest")])
        self.assertIn("math.sin(apple)", str(self.profile.source("press")))
        self.assertIn("ir", {row.kind for row in self.profile.mixed()})
        self.assertIn("samples at 1,000 Hz of CPU time\n\nCategories\n", str(self.profile))

    def test_a_row_opens_down_to_instructions(self):
        [jit] = [row for row in self.profile.categories() if row.name == "jit"]
        code = jit.open()[0]
        for listing in (code.open(), code.instructions(), jit.instructions(),
                        self.profile.instructions(), self.profile.instructions(code.name)):
            instructions = [row for row in listing if row.kind == "instruction"]
            self.assertEqual(sum(row.self for row in instructions), code.self)
            self.assertIsInstance(instructions[0].bytes, bytes)
        self.assertEqual(sum(row.self for row in code.histogram()), code.self)
        self.assertEqual(self.profile.stack_at(instructions[-3].address)[-1].file,
                         self.profile.callers("press")[0].file)
        press = self.profile.callees("harvest")[0]
        self.assertEqual(press.callers()[0].callees()[0].source().title, press.source().title)

    def test_rows_are_a_sequence(self):
        rows = self.profile.code()
        names = [row.name for row in rows]
        self.assertEqual(rows[-1].name, names[-1])
        self.assertEqual([row.name for row in rows[1:][1:3]], names[2:4])
        self.assertEqual([row.name for row in rows[::-2]], names[::-2])
        self.assertIn(names[1], str(rows[1:2]))
        self.assertNotIn(names[0] + " ", str(rows[1:2]))
        self.assertIn("(nothing)", str(rows[3:1]))
        self.assertRaises(IndexError, rows.__getitem__, len(rows))
        self.assertRaisesRegex(AttributeError, "no 'nome'; it has .*name", getattr, rows[0], "nome")

    def test_a_long_table_is_cut_only_at_the_prompt(self):
        rows = self.profile.view("samples", limit=100)
        self.assertIn("100 rows in all", repr(rows))
        self.assertLess(repr(rows).count("\n"), 50)
        self.assertGreater(str(rows).count("\n"), 100)

    def test_filters_go_along(self):
        early, late = self.profile.filter(to=0.2), self.profile.filter(from_=0.2)
        counts = early.info().samples, late.info().samples
        self.assertEqual(sum(counts), self.profile.info().samples)
        self.assertNotIn(0, counts)
        category = late.categories()[0]
        self.assertEqual(sum(row.self for row in category.open()), category.self)
        self.assertEqual(len(self.profile.filter(limit=1).categories(category="jit")[0].mixed()), 1)
        labelled = self.profile.info(label={"crop": "a&b=%"}).samples
        self.assertEqual(labelled, self.profile.labels()[0].self)

    def test_a_call_opens_its_target_without_the_category_of_a_filtered_profile(self):
        call = next(row for code in self.profile.filter(category="runtime").code() if code.self
                    for row in code.instructions() if row.key and "category" not in row.key)
        self.assertNotIn("[category", call.open().title)

    def test_samples_come_in_order_and_whole_across_pages(self):
        whole = list(self.profile.samples())
        self.assertEqual(len(whole), self.profile.info().samples)
        self.assertEqual([s.time for s in whole], sorted(s.time for s in whole))
        self.assertEqual({(s.thread_id, s.thread_name) for s in whole},
                         {(whole[0].process, self.profile.processes()[0].name.split()[0])})
        [press] = [row for row in self.profile.functions() if row.name == "press"]
        stacks = [[frame.name for frame in sample.stack] for sample in whole]
        self.assertEqual(sum(stack[0] == "press" for stack in stacks), press.self)
        self.assertEqual({stack[1] for stack in stacks if stack[0] == "press"}, {"harvest"})
        with mock.patch("vmscope._samples._PAGE", 97):
            self.assertEqual(list(self.profile.samples()), whole)
            self.assertEqual(list(self.profile.samples(limit=120)), whole[:120])

    def test_samples_of_one_moment_may_fill_a_page(self):
        first = list(self.profile.samples(limit=2))
        with mock.patch("vmscope._samples._PAGE", 2), vmscope.open(*[PROFILE] * 3) as merged:
            times = [sample.time for sample in itertools.islice(merged.samples(), 6)]
        self.assertEqual(times, [first[0].time] * 3 + [first[1].time] * 3)


class Files(Case):
    def test_save_open_and_merge(self):
        path = self.folder / "caf\xe9 \udcff.vmscope"
        self.profile.save(path)
        self.assertEqual(vmscope.open(path, PROFILE, path).info().samples,
                         3 * self.profile.info().samples)

    def test_export_keeps_the_filters(self):
        path = self.folder / "jit.folded"
        [written] = self.profile.filter(category="jit").export("folded", path)
        self.assertEqual(written.bytes, path.stat().st_size)
        self.assertNotIn("sin", path.read_text().replace("math.sin", ""))

    def test_diff(self):
        twice = vmscope.open(PROFILE, PROFILE)
        self.assertEqual({row.verdict for row in self.profile.diff(twice, by="line")}, {"noise"})
        self.assertIn("slower", str(self.profile.diff(twice, same_work=True, total=True)))
        self.assertRaisesRegex(vmscope.Error, "filters", self.profile.diff, twice.filter(to=1))

    def test_mistakes_name_their_cause(self):
        notes = self.folder / "notes.txt"
        notes.write_text("mine")
        for message, mistake in [
                ("No such file", lambda: vmscope.open(self.folder / "absent")),
                ("not a .*profile", lambda: vmscope.open(PROFILE, notes)),
                ("not a .*profile", lambda: self.profile.save(notes)),
                ("zero byte", lambda: vmscope.open("a\0b")),
                ("zero byte", lambda: self.profile.callers("press\0ed")),
                ("colour", lambda: self.profile.functions(colour=1)),
                ("nobody", lambda: self.profile.filter(thread="nobody")),
                ("'jit' has no callers", self.profile.categories(category="jit")[0].callers)]:
            self.assertRaisesRegex(vmscope.Error, message, mistake)
        self.assertEqual(notes.read_text(), "mine")
        self.assertRaises(TypeError, vmscope.open, 3)
        self.assertRaises(OverflowError, self.profile.stack_at, 1 << 64)

    def test_rows_outlive_their_profile(self):
        with self.profile:
            rows = self.profile.functions()
        self.assertIn("press", str(rows))
        self.assertRaisesRegex(vmscope.Error, "closed", rows[0].open)
        self.assertIn("closed", repr(self.profile))

    def test_a_forgotten_profile_is_freed(self):
        row = vmscope.open(PROFILE).functions()[0]
        handle = row._origin.handle.number
        gc.collect()
        self.assertTrue(row.open())
        del row
        gc.collect()
        self.assertRaises(vmscope.Error, vmscope._native.call, "view", handle, "info")


class Text(Case):
    def test_a_name_stays_text(self):
        path = shutil.copy(PROFILE, self.folder)
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE function SET name = CAST(? AS TEXT) WHERE name = 'press'",
                             [os.fsencode(NASTY)])
        profile = vmscope.open(path)
        self.assertEqual(profile.callers(NASTY)[0].name, "harvest")
        self.assertIn(NASTY, [row.name for row in profile.functions()])
        spelled = "</td><script>&%26=\\x1b[2J\\n\\xff"
        for shown in (profile, profile.functions(), profile.callers(NASTY)):
            self.assertIn(spelled, str(shown))
            page = Page(shown._repr_html_())
            self.assertIn(spelled, "".join(page.texts))
            self.assertNotIn("script", page.tags)

    def test_a_notebook_gets_a_table(self):
        rows = self.profile.code()[1:4]
        page = Page(rows._repr_html_())
        self.assertEqual(page.tags.count("tr"), 1 + 3)
        self.assertEqual(page.tags.count("td"), 3 * page.tags.count("th"))
        self.assertIn(rows[0].name, page.texts)
        self.assertIn(f"{rows[0].self_percent:.1f}%", page.texts)
        self.assertNotIn("tr", Page(self.profile.aborts()[:0]._repr_html_()).tags)

    def test_bars_suit_the_stream(self):
        for encoding, bar in ("ascii", "#"), ("utf-8", "\u2588"):
            with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)):
                self.assertIn(bar, str(self.profile))


class Prompt(Case):
    def walk(self, *lines, start=None):
        """What was shown at first, and after each line."""
        with mock.patch("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines))), \
                mock.patch.dict(os.environ, LINES="20", COLUMNS="200"), \
                contextlib.redirect_stdout(io.StringIO()) as screen:
            (start or self.profile).browse()
        return screen.getvalue().split("(vmscope) ")

    def test_down_and_back(self):
        first, callees, deeper, back, source, _, listing, hot, *_ = self.walk(
            "callees harvest", "1", "back", "source 1", "b", "instructions 1", "hot")
        self.assertTrue(first.startswith("Functions"))
        self.assertRegex(callees, r"\n *1 .* press ")
        self.assertTrue(deeper.startswith("Callees of press"))
        self.assertIn("math.sin(apple)", source)
        self.assertEqual(back, callees)
        rows = self.profile.callees("harvest")[0].instructions()
        self.assertTrue(listing.startswith(rows.title))
        self.assertIn(max((row for row in rows if row.kind == "instruction"),
                          key=lambda row: row.self_percent).text, hot)

    def test_pages_filters_and_saving(self):
        path = self.folder / "two words.vmscope"
        _, one, two, again, filtered, kept, whole, *_ = self.walk(
            "samples", "", "up", "filter category=jit", "lines", "filter", f"save {path}", "quit")
        self.assertRegex(one, r"\n *1  ")
        self.assertNotRegex(two, r"\n *1  ")
        self.assertEqual(again, one)
        self.assertEqual(["[category jit]" in text for text in (filtered, kept, whole)],
                         [True, True, False])
        self.assertEqual(vmscope.open(path).info().samples, self.profile.info().samples)

    def test_it_starts_from_any_table_and_keeps_the_profiles_filters(self):
        jit = self.profile.filter(category="jit")
        first, lines, *_ = self.walk("lines", start=jit.code())
        self.assertTrue(first.startswith("Code [category jit]"))
        self.assertIn("[category jit]", lines)
        address = [row.address for row in jit.instructions("press") if row.address][-3]
        self.assertIn("press", self.walk(start=jit.stack_at(address))[0])

    def test_a_mistake_leaves_the_prompt_open(self):
        mistakes = {"9999": "no row", "0": "no row", "nonsense": "try help", "source '": "quot",
                    "filter x": "KEY=VALUE", "save": "path", "source \x1b[2J": r"\x1b[2J",
                    "lines self=1": "self", "row": "no row", "!ls": "try help", "''": "try help"}
        for answer, expected in zip(self.walk(*mistakes, "help")[1:], [*mistakes.values(), "quit"]):
            self.assertIn(expected, answer)


if __name__ == "__main__":
    unittest.main()
