RELEASES += ruby
TESTS_ruby := tests/hosts/ruby_runs.py

# Nothing refers to a dialect, so it would stay behind in the archive.
$(BUILD)/tests/dialects_test: $(call objects,vm-plugin/hosts/ruby/outside/dialect.c)
