# Real programs that embed LuaJIT, which the tests profile unedited.
REAL_HOSTS := $(BUILD)/real-hosts

$(REAL_HOSTS)/unpacked: tests/unpack_hosts.sh
	@sh $< $(@D)
	@touch $@

test-hosts: $(REAL_HOSTS)/unpacked
