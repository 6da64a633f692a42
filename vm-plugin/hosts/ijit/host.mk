IJIT_COLLECTOR := $(BUILD)/lib/vmscope/ijit.so

all: $(IJIT_COLLECTOR)

$(IJIT_COLLECTOR): $(BUILD)/objects/vm-plugin/hosts/ijit/entry/collector.o $(RECORDER)
	$(LINK_LIBRARY) $< -L$(BUILD)/lib -lvmscope $(WITH_LIBC) -Wl,-rpath,'$$ORIGIN/..' -o $@
