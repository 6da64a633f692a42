LUAJIT_MODULE := $(BUILD)/lib/lua/5.1/vmscope/core.so

all: $(LUAJIT_MODULE)

$(LUAJIT_MODULE): $(BUILD)/lib/vmscope/hosts/luajit.so
	@mkdir -p $(@D)
	@ln -sfr $< $@
