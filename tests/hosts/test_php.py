"""Whichever PHP is on PATH, with its JIT on and off."""

from pathlib import Path

import pytest
from stacks import notes
from support import PROGRAMS, record
from switches import (PHP_JIT, as_alone, assert_library_is_named, assert_no_files_left,
                      code_maps_of, expect_shares_of_own_clocks)

WORK = """<?php
function crunch() { for ($x = 1, $i = 0; $i < 60000000; $i++) $x = ($x * 31 + $i) % 1009;
  return $x; }
echo crunch(), " ", implode(" ", $argv);
"""
PARSE = r"""<?php
require "/usr/share/php/PhpParser/autoload.php";
$parser = new PhpParser\Parser\Php7(new PhpParser\Lexer);
$text = file_get_contents("/usr/share/php/PhpParser/ParserAbstract.php");
for ($i = 0; $i < 25; $i++)
  (new PhpParser\PrettyPrinter\Standard)->prettyPrint($parser->parse($text));
"""


@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_compiled_code_has_names_and_listings(tmp_path: Path, mode: str) -> None:
    (tmp_path / "work.php").write_text(WORK)
    profile = as_alone(tmp_path, "php", *PHP_JIT, f"-dopcache.jit={mode}", "work.php", "word")
    assert "opcache.jit_debug" in profile.done.stderr
    assert "JIT is off" not in notes(profile) and "vmscope knows only" not in notes(profile)
    assert profile.share("function", "crunch") > 70
    assert any("0x3f1" in row["text"] for row in profile.annotate())
    assert_no_files_left(profile, "work.php")


def test_functions_have_the_shares_of_their_own_clocks(tmp_path: Path) -> None:
    expect_shares_of_own_clocks(record(tmp_path, "php", *PHP_JIT, "-dopcache.jit=tracing",
                                       PROGRAMS / "shares.php", flags=("--rate", 10000)))


def test_a_library_from_debian(tmp_path: Path) -> None:
    (tmp_path / "parse.php").write_text(PARSE)
    assert_library_is_named(record(tmp_path, "php", *PHP_JIT, "-dopcache.jit=tracing",
                                   tmp_path / "parse.php", flags=("--rate", 4000)), "PhpParser\\")


@pytest.mark.parametrize("settings", [[], [*PHP_JIT, "-dopcache.jit=off"]],
                         ids=["no opcache", "opcache"])
def test_without_its_jit_it_is_told_how_to_turn_that_on(tmp_path: Path,
                                                        settings: list[str]) -> None:
    (tmp_path / "work.php").write_text(WORK.replace("60000000", "25000000"))
    found = notes(record(tmp_path, "php", *settings, tmp_path / "work.php"))
    assert "JIT is off" in found and "opcache.jit=tracing" in found


@pytest.mark.parametrize("value", ["32", "0x30"])
def test_a_setting_in_php_ini_holds_and_its_files_stay(tmp_path: Path, value: str) -> None:
    (tmp_path / "own.ini").write_text(f"opcache.jit_debug={value}\n")
    (tmp_path / "work.php").write_text(
        WORK.replace("60000000", "10000000") + 'var_dump(ini_get("opcache.jit_debug"));'
        'var_dump(getenv("opcache.jit_debug"));')
    profile = record(tmp_path, "php", "-c", "own.ini", *PHP_JIT, "-dopcache.jit=function",
                     "work.php", cwd=tmp_path)
    files = {path: path.read_bytes() for path in code_maps_of(profile)}
    for path in files:
        path.unlink()
    assert f'"{value}"\nbool(false)' in profile.done.stdout
    assert [b"crunch" in content for content in files.values()] == [True, True]
    assert "opcache.jit_debug" not in profile.done.stderr
    assert profile.share("function", "crunch") > 0
