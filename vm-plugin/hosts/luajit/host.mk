LUAJIT_MODULE := $(BUILD)/lib/lua/5.1/vmscope/core.so

all: $(LUAJIT_MODULE)

$(LUAJIT_MODULE): $(BUILD)/lib/vmscope/hosts/luajit.so
	@mkdir -p $(@D)
	@ln -sfr $< $@

# The tests whose outcome depends on how LuaJIT was built.
RELEASES += luajit luajit-openresty
TESTS_luajit := $(patsubst %,tests/hosts/test_luajit_%.py,stacks lines runtime_names tail_calls \
  traces) -k 'not five_seconds and not tarantool and not flushing'
TESTS_luajit-openresty := $(TESTS_luajit)
