"""Every viewer gives the same overview of one profile, and opens its rows to the same tables."""

import re
import sys

import pytest
from smalltalk_support import smalltalk
from support import (LISP_ENVIRONMENT, LUAJIT, PROGRAMS, PYTHON_ENVIRONMENT, SBCL, VMSCOPE, lua,
                     record, run)

# A view, the way in which its first row is opened, a filter to add, and a part of the title.
OPENINGS = [
    ("categories?category=jit", "open", {}, "Code [category jit]"),
    ("categories?category=jit&to=99", "instructions", {}, "[category jit, to 99 s]"),
    ("categories?to=99", "mixed", {"category": "jit"}, "[category jit, to 99 s]"),
    ("callees?function=harvest&to=99", "open", {"to": 98}, "%) [to 98 s]"),
    ("callees?function=harvest", "callers", {}, "Callers of press"),
    ("callees?function=harvest", "source", {"category": "jit"}, "[category jit]"),
    ("callees?function=harvest&category=jit", "histogram", {}, "[category jit]"),
    ("callers?function=press", "callees", {}, "Callees of harvest"),
]
END = "== end =="  # follows the overview, and each table's title and its rows' samples


def steps(template, pair, separator):
    return "\n".join(
        template.format(view, way, separator.join(pair.format(*item) for item in added.items()))
        for view, way, added, _ in OPENINGS)


def in_python(path):
    return run(sys.executable, "-c", f"""import vmscope
profile = vmscope.open("{path}")
print(profile, "{END}", sep="\\n")
def show(rows): print(rows.title, *(row.self or 0 for row in rows), "{END}", sep="\\n")
""" + steps('show(profile.view("{}")[0].{}({}))', '{}="{}"', ", "),
               env={**PYTHON_ENVIRONMENT, "PYTHONIOENCODING": "ascii"}).stdout


def in_lua(path):
    return lua(f"""local profile = require "vmscope".open "{path}"
        print(profile) print "{END}"
        local function show(rows)
          print(rows.title)
          for _, row in ipairs(rows) do print(row.self or 0) end
          print "{END}"
        end
        """ + steps('show(profile:view "{}"[1]:{} {{ {} }})', '{} = "{}"', ", "),
               env={"LC_ALL": "C"})


def in_lisp(path):
    run(SBCL, "--script", input=f"""(require :asdf) (asdf:load-system "vmscope")
        (defvar *out* (open "out" :direction :output :external-format :latin-1))
        (vmscope:report :profile "{path}" :stream *out*)
        (write-line "{END}" *out*)
        (defun show (view &rest how)
          (let* ((row (first (vmscope:rows (vmscope:view view :profile "{path}"))))
                 (table (apply #'vmscope:open-row row how)))
            (format *out* "~A~%~{{~D~%~}}{END}~%" (vmscope:title table)
                    (loop for row in (vmscope:rows table)
                          collect (or (vmscope:cell row :self) 0)))))
        {steps('(show "{}" :{} {})', ':{} "{}"', " ")}
        (close *out*)""", cwd=path.parent,
        env={**LISP_ENVIRONMENT, "XDG_CACHE_HOME": str(path.parents[1] / "lisp-cache")})
    return (path.parent / "out").read_text()


def in_smalltalk(path):
    return smalltalk(path.parent, f"""| profile show |
        profile := VMScope open: '{path}'.
        Out nextPutAll: profile overview; nextPutAll: '{END}'; cr.
        show := [:table |
            Out nextPutAll: table title; cr.
            table rows do: [:row | Out print: row samples; cr].
            Out nextPutAll: '{END}'; cr].
        """ + steps("show value: ((profile view: '{}') first open: '{}?{}').", "{}={}", "&"))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return record(tmp_path_factory.mktemp("orchard"), LUAJIT, "-e",
                  f'dofile [[{PROGRAMS / "viewer_orchard.lua"}]] (0.2)').path


@pytest.fixture(scope="module")
def expected(path):
    return in_python(path).split(f"{END}\n")


def test_the_overview_is_the_commands_and_rows_open_under_their_filters(path, expected):
    overview, *tables, _ = expected
    report = run(VMSCOPE, "report", path, env={"LC_ALL": "C"}).stdout
    # The command has no summary line, and its own words for the rows that are left out.
    assert re.sub(r"\(and .*", "", report) == re.sub(r"\A.*\n\n|\(and .*", "", overview)
    for table, (*_, title) in zip(tables, OPENINGS, strict=True):
        heading, *samples = table.splitlines()
        assert title in heading and samples


@pytest.mark.parametrize("guest", [in_lua, in_lisp, in_smalltalk])
def test_another_guest_gives_the_same(path, expected, guest):
    assert guest(path).split(f"{END}\n") == expected
