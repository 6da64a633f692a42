RELEASES += julia
TESTS_julia := tests/hosts/julia_runs.py --dist loadfile

$(BUILD)/tests/dialects_test: $(call objects,vm-plugin/hosts/julia/outside/dialect.c)
