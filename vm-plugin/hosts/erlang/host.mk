RELEASES += erlang=26 erlang=28 erlang
TESTS_erlang := $(addprefix tests/hosts/,test_erlang.py test_switches.py long_runs.py) \
  --dist loadfile -k erlang
