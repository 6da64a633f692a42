"""The exported page in headless Chromium."""

import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from chromium import browser, load
from export_support import ODD_SOURCE, export, record_odd_name, record_odd_source, record_orchard
from native import program
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait
from support import LUAJIT, PROGRAMS, PYTHON_ENVIRONMENT, Profile, record, run

HOSTS = Path(__file__).parent


@pytest.fixture(scope="module")
def orchard(tmp_path_factory):
    return record_orchard(tmp_path_factory.mktemp("orchard"))


@pytest.fixture(scope="module")
def driver():
    with browser() as opened:
        yield opened


class Page:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def expect(self, selector, pattern):
        WebDriverWait(self.driver, 30, 0.05).until(
            lambda _: re.search(pattern, self.find(selector).text), f"{pattern} in {selector}")
        return self.find(selector).text

    def click(self, container, text):
        self.driver.find_element(
            "xpath", f"//*[@id='{container}']//*[starts-with(text(), '{text}')]").click()

    def first_row(self):
        return self.find("#table-rows .row")


@pytest.fixture
def page(driver):
    yield Page(driver)
    assert driver.get_log("browser") == []
    assert driver.execute_script("return performance.getEntriesByType('resource')") == []


def blur_spans(profile):
    """Says that some generated code may be from `litter`, as where a JIT knows only a range."""
    with closing(sqlite3.connect(profile.path)) as database, database:
        [(function,)] = database.execute("SELECT id FROM function WHERE name = 'litter'")
        step = bytes([function & 127 | 128, function >> 7, 1, 0])
        database.execute("UPDATE span SET steps = ? WHERE rowid % 2 AND code IN"
                         " (SELECT id FROM code WHERE library IS NULL)", (step,))


def test_every_row_is_that_of_the_views_under_every_filter(tmp_path, page):
    profile = record(tmp_path, "sh", "-c", '"$0" & "$1" "$2"; wait', program("page_work.c"),
                     LUAJIT, PROGRAMS / "page_work.lua", flags=("--rate", "3000"))
    blur_spans(profile)
    threads = profile.report("thread")
    assert len(threads) > len({row["pid"] for row in threads}) > 2
    assert len(profile.report("label")) == 4
    assert any(row["up_to_percent"] for row in profile.report("function"))
    samples = profile.json("report", "--view", "samples?limit=100000")
    assert max(row["weight"] for row in samples) > 2 * min(row["weight"] for row in samples)
    for recursion in "mix < descend < descend", "even < odd < even":
        assert any(recursion in row["stack"] for row in samples)

    load(page.driver, export(profile, ".html"))
    page.driver.set_script_timeout(120)
    shown = page.driver.execute_script(
        (HOSTS / "web_page_rows.js").read_text() + "return collect();")
    run(sys.executable, HOSTS / "web_page_views.py", profile.path, input=shown,
        env=PYTHON_ENVIRONMENT)


def test_the_table_has_our_figures_and_sorts_and_searches(orchard, page):
    load(page.driver, export(orchard, ".html"))
    rows = orchard.report("function")
    page.expect("#facts", f"{sum(row['self'] for row in rows):,} samples")
    page.click("tabs", "Functions")
    assert page.first_row().text.split()[0] == f"{rows[0]['self_percent']:.1f}%"
    assert rows[0]["name"] in page.first_row().text
    page.click("table-head", "Total")
    assert rows[0]["name"] not in page.first_row().text.split()
    page.find("#search").send_keys("harv")
    assert "press" not in page.expect("#table-rows", r"\A(.*\n){0,6}harvest")


def test_a_click_on_a_frame_shows_its_source_beside_its_instructions(orchard, page):
    load(page.driver, export(orchard, ".html", "--name", "press"))
    canvas = page.find("#flame-canvas")
    for depth in range(1, 9):
        offset = 21 * depth + 10 - canvas.size["height"] // 2
        pointer = ActionChains(page.driver, 0)
        pointer.move_to_element_with_offset(canvas, 0, offset).click().perform()
        if page.expect("#detail-name", ".") == "press":
            break
    page.expect("#source", r"math\.sin\(apple\)")
    page.expect("#instructions", r"%(.*\n)*.*sd\b")


def test_marks_show_and_samples_beyond_the_bytes_count_for_no_instruction(orchard, page, tmp_path):
    code = orchard.report("code")[0]
    hottest = max(orchard.annotate(f"#{code['id']}"), key=lambda row: row["self"])
    cut = Profile(shutil.copyfile(orchard.path, tmp_path / "cut.vmscope"))
    with closing(sqlite3.connect(cut.path)) as database, database:
        database.execute("UPDATE code_version SET bytes = x'90' WHERE code = ?", (code["id"],))
        database.execute("UPDATE tally SET landed = 0, uncertain = 1")
        database.execute("UPDATE frame SET offset = iif(offset = ?, 1, 0) WHERE code = ?",
                         (hottest["offset"], code["id"]))
    load(page.driver, export(cut, ".html"))
    page.click("tabs", "Machine code")
    page.first_row().click()
    page.expect("#instructions-note", rf"Beyond the bytes .*: {hottest['self']:,} samples")
    page.expect("#instructions", "nop +; several ways in")
    kept = code["self"] - hottest["self"]
    title = page.find("#instructions .machine").get_attribute("title")
    assert title.split()[:1] == ([f"{kept:,}"] if kept else [])


def test_dragging_over_the_timeline_narrows_the_time(orchard, page):
    load(page.driver, export(orchard, ".html"))
    ActionChains(page.driver, 0).drag_and_drop_by_offset(page.find("#timeline"), 300, 0).perform()
    chosen = re.search(r"([\d,]+) samples", page.expect("#selection", "samples"))[1]
    assert 0 < int(chosen.replace(",", "")) < orchard.info()["samples"] / 2


def test_a_filter_that_leaves_few_samples_gets_a_warning(tmp_path, page):
    load(page.driver, export(record_orchard(tmp_path, "--rate", 250), ".html"))
    ActionChains(page.driver, 0).drag_and_drop_by_offset(page.find("#timeline"), 4, 0).perform()
    page.expect("#selection", r"\d samples?, .* Too few samples")


def test_an_odd_name_stays_text(tmp_path, page):
    load(page.driver, export(record_odd_name(tmp_path), ".html"))
    page.click("tabs", "Functions")
    page.first_row().click()
    page.expect("#detail-name", re.escape("</script><b id=odd>\"a\";'b'\\nc\\xff 7"))
    assert not page.driver.find_elements("id", "odd")


def test_odd_source_stays_text(tmp_path, page):
    load(page.driver, export(record_odd_source(tmp_path), ".html"))
    page.click("tabs", "Functions")
    page.first_row().click()
    page.expect("#source", re.escape(ODD_SOURCE))
    assert page.driver.title != "taken"
