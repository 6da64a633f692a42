"""Profiles to export: an ordinary one, and ones whose names and source look like syntax."""

from native import program
from support import LUAJIT, PROGRAMS, ROOT, VMSCOPE, record, run

ODD_NAME = "</script><b id=odd>\"a\";'b'\nc\udcff 7"
ODD_SOURCE = "--</script><script>document.title = 'taken'</script><!--"


def record_orchard(folder, *flags, seconds=0.6):
    return record(folder, LUAJIT, "-e", f'dofile [[{PROGRAMS / "viewer_orchard.lua"}]] ({seconds})',
                  flags=flags)


def record_odd_name(folder):
    return record(folder, program("announcer.c", f"-I{ROOT}"), f"dump,0,{ODD_NAME}", "run,0,200",
                  flags=("--label", f"odd={ODD_NAME}"), cwd=folder)


def record_odd_source(folder):
    (folder / "odd.lua").write_text(
        f"local function spin()\n  for _ = 1, 4e8 do end {ODD_SOURCE}\nend\nspin()\n")
    return record(folder, LUAJIT, folder / "odd.lua")


def export(profile, suffix, *options):
    path = profile.path.with_suffix(suffix)
    run(VMSCOPE, "export", profile.path, "-o", path, *options)
    return path
