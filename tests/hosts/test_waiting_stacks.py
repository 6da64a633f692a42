"""In wall mode, the stack of a thread that waits passes through code with frame pointers."""

import pytest
from stacks import names, percent, tallies, under
from support import compile_c, record

PROGRAM = """
#include <alloca.h>
#include <unistd.h>
#define FUNCTION __attribute__((noipa)) static int
FUNCTION keep(void *bytes) { return !bytes; }
FUNCTION bare(int n) { return usleep(40000) + 1; }
FUNCTION pushing(int a, int b, int c) { return usleep(40000) + a * b / c; }
FUNCTION small(int n) { char bytes[40]; return keep(bytes) + usleep(40000) + n; }
FUNCTION medium(int n) { char bytes[128]; return keep(bytes) + usleep(40000); }
FUNCTION large(int n) { char bytes[9000]; return keep(bytes) + usleep(40000) + n; }
FUNCTION stale(int n) { return n ? stale(n - 1) + keep(&n) : 0; }
FUNCTION varying(int n) { return keep(alloca(n)) + usleep(40000) + n; }
FUNCTION caller(void) {
  int sum = bare(1) + pushing(1, 2, 3) + small(1) + medium(1) + large(1);
  return sum + stale(100) + varying(512);
}
int main(void) { return usleep(200000) + !caller(); } /* the sampler thread may start late */
"""


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-fstack-clash-protection"]], ids=" ".join)
def test_a_frame_of_a_fixed_size_leads_to_its_caller_and_no_other_is_guessed(tmp_path, flags):
    (tmp_path / "waits.c").write_text(PROGRAM)
    program = compile_c(tmp_path / "waits.c", tmp_path / "waits", "-fno-omit-frame-pointer", *flags)
    found = tallies(record(tmp_path, program, flags=("--mode", "wall", "--rate", 5000)))
    for function in "bare", "pushing", "small", "medium", "large":
        assert percent(under(found, function), lambda tally:
                       names(tally)[:names(tally).index(function)][-2:] == ["main", "caller"]) > 90
    assert percent(under(found, "varying"), lambda tally: "stale" in names(tally)) == 0
