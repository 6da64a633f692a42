"""The manual's table names just the releases that `make test-current` takes from conda-forge."""

import json
import os
import re
from pathlib import Path

MANUAL = Path(__file__).resolve().parents[2] / "docs/install.md"
NUMBERS_THAT_NAME_A_RELEASE = {"nodejs": 1, "erlang": 1, "openjdk": 1}  # for the others, 2


def release_in(prefix):
    package = re.sub(r"-[\d.]+$", "", prefix.name)
    [version] = [record["version"] for path in prefix.glob(f"conda-meta/{package}-*.json")
                 if (record := json.loads(path.read_text()))["name"] == package]
    numbers = re.findall(r"\d+", version)[:NUMBERS_THAT_NAME_A_RELEASE.get(package, 2)]
    return package, ".".join(numbers)


def test_the_table_lists_what_is_run():
    table = MANUAL.read_text().partition("| conda-forge |\n")[2].partition("\n\n")[0]
    cells = " ".join(row.split("|")[-2] for row in table.splitlines())
    listed = {(package, release)
              for package, releases in re.findall(r"`([a-z-]+)` ([\d., ]+)", cells)
              for release in re.findall(r"\d[\d.]*", releases)}
    assert listed == {release_in(Path(prefix)) for prefix in os.environ["RELEASE_PREFIXES"].split()}
