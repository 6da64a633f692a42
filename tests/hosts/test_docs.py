"""The manual says what the product does."""

import re

from support import ROOT, lua

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_lists_the_table_of_primitives():
    table = lua("""
        require "vmscope"
        for _, row in ipairs(require "vmscope.core".call "primitives") do
          local result = row.result == "nothing" and "" or row.result
          print(("| `%s(%s)` | %s | %s |"):format(row.name, row.parameters, result, row.help))
        end""")
    assert f"|---|\n{table}\n" in (ROOT / "docs" / "protocol.md").read_text()


def test_links_lead_to_files():
    links = [(page, target) for page in PAGES
             for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())]
    assert len(links) > 20
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []


def test_the_source_files_that_are_named_exist():
    files = [str(path) for path in ROOT.glob("[!b]*/**/*.[ch]")]
    named = {name for page in PAGES
             for name in re.findall(r"`([a-z][a-z_./-]*/[a-z_.]+\.c)`", page.read_text())}
    assert len(named) > 5
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
