# The tests compile their program with the SDK's C# compiler, and profile that too.
RELEASES += dotnet-sdk
TESTS_dotnet-sdk := tests/hosts/dotnet_runs.py --dist loadfile

$(BUILD)/tests/dialects_test: $(call objects,vm-plugin/hosts/dotnet/outside/dialect.c)
