"""The real speedscope, in headless Chromium, shows our names and totals."""

import os
import re
from pathlib import Path

import pytest
from chromium import browser
from export_support import ODD_NAME, evened, export, record_orchard
from native import program
from selenium.webdriver.support.wait import WebDriverWait
from support import ROOT, record

PAGE = Path(os.environ["SPEEDSCOPE"]) / "node_modules/speedscope/dist/release/index.html"
ROWS = """return Array.from(document.querySelectorAll("tr:has(td)"),
                            row => Array.from(row.cells, cell => cell.textContent))"""
SPELLINGS = {ODD_NAME: "</script><b id=odd>\"a\"\\x3b'b'\\nc\\xff_7",
             "two\u2028lines\r": "two\\u2028lines\\x0d", "naïve 函数 🔥": "naïve 函数 🔥",
             "# [a] {b}": "# [a] {b}", "42": "42", "try 2 after 1.5: x": "try 2 after_1.5: x"}


@pytest.fixture(scope="module")
def driver():
    with browser("--enable-unsafe-swiftshader") as opened:  # it draws with WebGL
        opened.set_window_size(600, 4000)  # its table has only the rows that fit
        yield opened


def shown(driver, path):
    """The self and total samples in its Sandwich view, by name."""
    driver.get("about:blank")
    driver.get(PAGE.as_uri())
    wait = WebDriverWait(driver, 30, 0.05)
    wait.until(lambda _: driver.find_element("id", "file")).send_keys(str(path))
    wait.until(lambda _: driver.find_element("xpath", "//*[text()='Sandwich']")).click()
    rows = wait.until(lambda _: driver.execute_script(ROWS))
    return {name: tuple(int(cell.split()[0].replace(",", "")) for cell in (own, total))
            for total, own, name in rows}


def test_a_lua_program_has_our_functions_and_totals(driver, tmp_path):
    profile = evened(record_orchard(tmp_path), tmp_path)
    theirs = shown(driver, export(profile, ".folded"))
    assert sorted((re.sub(r" \((\S+|\(command line\):1)\)$", "", name), *counts)
                  for name, counts in theirs.items()) == sorted(
        (row["name"], row["self"], row["total"]) for row in profile.report("function"))
    assert theirs["press (viewer_orchard.lua:4)"][0] > 0


def test_awkward_names_stay_whole_and_apart(driver, tmp_path):
    steps = [step for slot, name in enumerate(SPELLINGS)
             for step in (f"dump,{slot},{name}", f"run,{slot},{50 + 20 * slot}")]
    profile = evened(record(tmp_path, program("announcer.c", f"-I{ROOT}"), *steps, cwd=tmp_path),
                     tmp_path)
    ours = [(row["name"], (row["self"], row["total"])) for row in profile.report("function")]
    theirs = shown(driver, export(profile, ".folded"))
    assert sorted(theirs.values()) == sorted(counts for _, counts in ours)
    for name, spelling in SPELLINGS.items():
        assert theirs[spelling] == dict(ours)[name.replace("\udcff", "\ufffd")]


def test_a_first_line_is_not_taken_for_the_output_of_perf(driver, tmp_path):
    name = "try 2 after 1.5: x"
    profile = record(tmp_path, program("announcer.c", f"-I{ROOT}"), f"dump,0,{name}", "run,0,100",
                     cwd=tmp_path)
    assert SPELLINGS[name] in shown(driver, export(profile, ".folded", "--name", name))
