"""Enters PyPy under `vmscope run`, which puts this folder first on PYTHONPATH, and then takes it
off again and imports the sitecustomize that the program would have had."""

import os
import sys


def leave_path(folder: str) -> None:
    first, colon, users = os.environ.get("PYTHONPATH", "").partition(":")
    if colon or first.endswith("/"):
        os.environ["PYTHONPATH"] = users
    else:
        os.environ.pop("PYTHONPATH", None)
    for entry in list(sys.path):
        if os.path.abspath(entry) == folder:
            sys.path.remove(entry)
            sys.path_importer_cache.pop(entry, None)


def enter(share: str) -> None:
    path = os.path.join(share, "python", "vmscope", "_pypy.py")
    scope = {"__name__": "vmscope._pypy", "__file__": path}
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec"), scope)
    load: "object" = scope["load"]
    assert callable(load)
    load("libvmscope.so.0", is_first=True)
    sys.path.append(os.path.join(share, "python"))


def main() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    leave_path(folder)
    try:
        enter(os.path.dirname(folder))
    finally:
        ours = sys.modules.pop(__name__)
        try:
            __import__(__name__)
        except ImportError as error:
            if error.name != __name__:
                raise
            sys.modules[__name__] = ours  # the import that runs us expects a module


main()
