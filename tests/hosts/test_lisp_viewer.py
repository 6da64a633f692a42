"""The Lisp viewer. The checks are in tests/lisp/checks.lisp."""

import json
import re

import pytest
from servers import attached, started, wait_for
from support import LISP_ENVIRONMENT, ROOT, SBCL, run

CHECKS = ROOT / "tests/lisp/checks.lisp"


@pytest.fixture(scope="module")
def lisp(tmp_path_factory):
    """Gives the command that calls a function of the checks. Its core has the viewer loaded."""
    folder = tmp_path_factory.mktemp("lisp")
    run(SBCL, "--script", input=f"""(require :asdf) (asdf:load-system "vmscope")
        (load "{CHECKS}") (save-lisp-and-die "{folder}/core")""",
        env={**LISP_ENVIRONMENT, "XDG_CACHE_HOME": str(folder.parent / "lisp-cache")})
    return lambda name, *arguments: (
        SBCL, "--core", folder / "core", "--noinform", "--non-interactive", "--no-userinit",
        "--eval", f'(setf *load-truename* #p"{CHECKS}")', "--eval",
        f"(vmscope-checks::{name} {' '.join(json.dumps(str(word)) for word in arguments)})")


@pytest.mark.parametrize("name", re.findall(r"^\(defun (\w+(?:-\w+){2,}) \(\)", CHECKS.read_text(),
                                            re.MULTILINE))
def test_check(tmp_path, lisp, name):
    run(*lisp(name), cwd=tmp_path)


def test_a_process_that_listens_is_reached_from_lisp_and_by_attach(tmp_path, lisp):
    with started(*lisp("serve")) as server:
        run(*lisp("a-connection-samples-another-process", server.pid))
        with attached(tmp_path, server.pid) as profile:
            wait_for(lambda: profile.path.exists() and profile.info()["samples"] > 100)
    assert profile.share("function", "vmscope-checks::crunch") > 90


def test_an_image_that_was_saved_while_sampling_can_profile_again(tmp_path, lisp):
    run(*lisp("save-while-sampling", tmp_path / "saved"))
    assert "vmscope-checks::crunch" in run(tmp_path / "saved").stdout
