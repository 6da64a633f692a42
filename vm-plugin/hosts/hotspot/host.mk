HOTSPOT_AGENT := $(BUILD)/lib/vmscope/jvm-agent.so

all: $(HOTSPOT_AGENT)

$(HOTSPOT_AGENT): $(BUILD)/objects/vm-plugin/hosts/hotspot/entry/agent.o $(RECORDER)
	$(LINK_LIBRARY) $< -L$(BUILD)/lib -lvmscope $(WITH_LIBC) -Wl,-rpath,'$$ORIGIN/..' -o $@
