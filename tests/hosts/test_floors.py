"""Each folder uses only the folders below it. docs/architecture.md draws them."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath

import pytest

from support import BUILD, ROOT, run

# Lowest first. Folders on one floor do not use each other.
FLOORS = {
    "protocol": ["", "base", "stream", "primitives code_maps launch"],
    "analysis": ["machine", "symbols", "profile", "views text", "diff export browser"],
    "recording": ["collector", "remote observer supervisor", "session"],
    "vm-plugin": ["machine", "process", "output", "stack", "code", "sampler", "publish", "kit",
                  "hosts control", "libc sanitizer"],
    "viewer": ["cli"],
}
BUILT_ON = {"protocol": [], "analysis": ["protocol"], "recording": ["protocol", "analysis"],
            "vm-plugin": ["protocol"]}
PUBLIC = ("protocol/vmscope.h", "protocol/base/", "protocol/primitives/")

FLOOR_OF = {f"{top}/{name}".rstrip("/"): number for top, floors in FLOORS.items()
            for number, floor in enumerate(floors) for name in floor.split(" ")}
SOURCES = sorted(str(path.relative_to(ROOT)) for top in FLOORS
                 for path in (ROOT / top).rglob("*.[ch]"))


def folder_of(file):
    parts = PurePosixPath(file).parent.parts
    return "/".join(parts[:3] if parts[1:2] == ("hosts",) else parts[:2])


def floor_of(folder):
    return FLOOR_OF["/".join(folder.split("/")[:2])]


def is_below(lower, upper):
    lower_top, upper_top = lower.split("/")[0], upper.split("/")[0]
    if lower_top == upper_top:
        return floor_of(lower) < floor_of(upper)
    return lower_top in BUILT_ON.get(upper_top, BUILT_ON.keys() - {"vm-plugin"})


def may_include(file, header):
    folder = folder_of(file)
    if "/outside/" in file:
        return header.startswith((*PUBLIC, "protocol/code_maps/dialect.h", f"{folder}/outside/"))
    if "/analysis/" in file:  # a host's part of the analysis, which the recorder must not need
        return header.startswith((*PUBLIC, "protocol/stream/", "analysis/machine/", f"{folder}/"))
    if folder_of(header) == folder:
        return "/analysis/" not in header
    if folder.startswith("vm-plugin/hosts/"):
        return header.startswith((*PUBLIC, "vm-plugin/kit/"))
    if folder.startswith("viewer/"):
        return header.startswith((*PUBLIC, "recording/session/session.h"))
    return is_below(folder_of(header), folder)


def includes(file):
    return re.findall(r'^\s*#\s*include "(.+)"', (ROOT / file).read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def links():
    """For each C file, the C files that define what it uses."""
    objects = {str(BUILD / "objects" / f"{file[:-2]}.o"): file
               for file in SOURCES if file.endswith(".c")}
    defined, wanted = {}, []
    for line in run("nm", "--extern-only", "--print-file-name", *objects).stdout.splitlines():
        path, kind, name = re.fullmatch(r"(.+):[\da-f ]+ (.) (\S+)", line).groups()
        if kind in "Uw":
            wanted.append((objects[path], name))
        elif "/entry/" not in path:
            defined.setdefault(name, []).append(objects[path])
    found = {file: set() for file in objects.values()}
    for file, name in wanted:
        # The public functions are there for every floor.
        if not name.startswith("vmscope_"):
            found[file].update(defined.get(name, []))
    assert sum(map(len, found.values())) > 500
    return found


def test_every_folder_has_a_floor_and_is_in_the_manual():
    folders = {"/".join(folder_of(file).split("/")[:2]) for file in SOURCES}
    assert folders == set(FLOOR_OF)
    manual = (ROOT / "docs" / "architecture.md").read_text()
    assert [name for name in sorted(folders) if f"{name.split('/')[-1]}/" not in manual] == []


def test_a_folder_includes_only_lower_floors():
    assert [f"{file}: {header}" for file in SOURCES for header in includes(file)
            if not may_include(file, header)] == []


def test_a_folder_calls_only_lower_floors(links):
    assert [f"{file}: {used}" for file in links for used in links[file]
            if folder_of(used) != folder_of(file)
            and not ("/analysis/" in file and used.startswith("analysis/machine/"))
            and not is_below(folder_of(used), folder_of(file))] == []


def cycle_in(uses):
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        return error.args[1]
    return None


@pytest.mark.parametrize("folder", ["analysis/profile/", "analysis/views/"])
def test_the_files_of_a_folder_form_no_cycle(links, folder):
    assert cycle_in({file: used for file, used in links.items() if file.startswith(folder)}) is None


def test_no_header_includes_itself_through_others():
    assert cycle_in({file: includes(file) for file in SOURCES}) is None
