"""What pip calls to build vmscope (PEP 517). It needs make, but nothing from the network.

The wheel holds the package, and the rest of the build tree for pip to put under its prefix.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import os
import re
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path
from typing import Iterator

ROOT = Path(__file__).resolve().parents[2]
[VERSION] = re.findall(r'VMSCOPE_VERSION "(.+)"', (ROOT / "protocol/vmscope.h").read_text())
NAME = f"vmscope-{VERSION}"
TAG = "py3-none-" + re.sub(r"\W", "_", sysconfig.get_platform())

METADATA = f"""\
Metadata-Version: 2.1
Name: vmscope
Version: {VERSION}
Summary: A sampling profiler that lives inside the VM, from functions down to instructions
Requires-Python: >=3.9
Description-Content-Type: text/markdown

"""
WHEEL = f"Wheel-Version: 1.0\nGenerator: vmscope\nRoot-Is-Purelib: false\nTag: {TAG}\n"


def _contents(build: Path) -> Iterator[tuple[str, bytes, int]]:
    """The name, bytes and mode of each file. A wheel has no links, so those become copies."""
    places = {f"{NAME}.data/data/{part}": build / part for part in ("bin", "lib", "share")}
    places["vmscope"] = build / "share/vmscope/python/vmscope"
    for place, folder in places.items():
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                yield f"{place}/{path.relative_to(folder)}", path.read_bytes(), path.stat().st_mode
    manual = (ROOT / "docs/python.md").read_bytes()
    yield f"{NAME}.dist-info/METADATA", METADATA.encode() + manual, 0o100644
    yield f"{NAME}.dist-info/WHEEL", WHEEL.encode(), 0o100644


def _pack(build: Path, path: Path) -> None:
    record, record_name = io.StringIO(), f"{NAME}.dist-info/RECORD"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data, mode in _contents(build):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            csv.writer(record).writerow([name, f"sha256={digest.decode()}", len(data)])
        wheel.writestr(record_name, f"{record.getvalue()}{record_name},,\r\n")


def build_wheel(wheel_directory: str, config_settings: dict[str, str] | None = None,
                metadata_directory: str | None = None) -> str:
    """The setting ``build=FOLDER`` packs a finished build tree instead of making one."""
    wheel = Path(wheel_directory, f"{NAME}-{TAG}.whl")
    with tempfile.TemporaryDirectory() as scratch:
        build = (config_settings or {}).get("build")
        if build is None:
            build = scratch
            jobs = os.cpu_count() or 1
            subprocess.run(["make", f"-j{jobs}", f"BUILD={build}"], cwd=ROOT, check=True)
        elif not Path(build, "bin/vmscope").is_file():
            raise SystemExit(f"{build} is not a build tree of vmscope: it has no bin/vmscope")
        _pack(Path(build), wheel)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    """The last commit, as a source archive."""
    archive = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    subprocess.run(["git", "archive", f"--prefix={NAME}/", f"--output={archive}",
                    f"--add-virtual-file={NAME}/PKG-INFO:{METADATA}", "HEAD"], cwd=ROOT, check=True)
    return archive.name
