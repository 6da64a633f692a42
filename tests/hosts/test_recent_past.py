"""What `--last` keeps while a program makes code as fast as it can."""

from pathlib import Path

from luajit_support import record_code


def test_a_flood_of_new_functions_does_not_push_out_the_samples(tmp_path: Path) -> None:
    """Each chunk has 50 kB of source, so that they soon add up to more than `run` may keep."""
    profile = record_code(tmp_path, """
        local padding = ("-"):rep(50000)
        local function flood()
          for i = 1, 3000 do
            loadstring("for k = 1, 1000 do end -- " .. i .. padding, "=chunk" .. i)()
            if i % 20 == 0 then jit.flush() os.execute "sleep 0.01" end
          end
        end
        local function spin() local x = 1 for i = 1, 1e5 do x = (x * 31 + i) % 1009 end end
        local function afterwards() spend(0.5, spin) end
        flood() afterwards()""", rate=1000, flags=["--last", 600])
    info = profile.info()
    assert (info["lost"], info["lost_records"], info["discarded"]) == (0, 0, 0)
    names = {row["name"] for row in profile.report("function")}
    assert {"flood", "afterwards"} <= names
    assert profile.share("function", "afterwards", "total") > 200
