"""The kit for hosts, as docs/hosting.md offers it."""

import json
import re
import shutil
from pathlib import Path

from support import BUILD, ROOT, compile_c, run


def test_the_manuals_host_gives_a_vm_its_stacks(tmp_path: Path) -> None:
    folder = tmp_path / "vm-plugin/hosts/toy"
    folder.mkdir(parents=True)
    manual = (ROOT / "docs/hosting.md").read_text()
    for name, text in re.findall(r"```c\n/\* (\S+) \*/\n(.*?)```", manual, re.DOTALL):
        (folder / name).write_text(text)
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, tmp_path / part, symlinks=True)
    objects = [BUILD / "objects" / source.relative_to(ROOT).with_suffix(".o")
               for top in ("vm-plugin", "protocol") for source in sorted((ROOT / top).rglob("*.c"))
               if source.parent.name not in ("entry", "analysis")]
    run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", f"-I{tmp_path}",
        f"-I{ROOT}", *folder.glob("*.c"), *objects, f"@{BUILD}/libraries/recorder",
        f"-Wl,-z,now,-soname,libvmscope.so.0,--version-script,{ROOT}/protocol/vmscope.map",
        "-Wl,--wrap=stdin", "-o", tmp_path / "lib/libvmscope.so.0")

    vmscope, profile = tmp_path / "bin/vmscope", tmp_path / "toy.vmscope"
    run(vmscope, "run", "-o", profile, "--", compile_c("toy_vm.c", tmp_path / "toy", "-rdynamic"))
    folded = run(vmscope, "export", profile, "--format", "folded").stdout
    assert "main;outer (work.toy);inner (work.toy) " in folded
    hottest = json.loads(run(vmscope, "report", profile, "--by", "line", "--json").stdout)[0]
    assert (hottest["file"], hottest["line"], hottest["category"]) == ("work.toy", 7, "interpreter")
