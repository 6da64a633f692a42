HOTSPOT_AGENT := $(BUILD)/lib/vmscope/jvm-agent.so

all: $(HOTSPOT_AGENT)

$(HOTSPOT_AGENT): $(BUILD)/objects/vm-plugin/hosts/hotspot/entry/agent.o $(RECORDER)
	$(LINK_LIBRARY) $< -L$(BUILD)/lib -lvmscope $(WITH_LIBC) -Wl,-rpath,'$$ORIGIN/..' -o $@

JDK_PACKAGES := $(call unless_found,javac,default-jdk-headless)
PACKAGES_test += $(JDK_PACKAGES)
PACKAGES_bench += $(JDK_PACKAGES)
PACKAGES_lint += $(JDK_PACKAGES) checkstyle

RELEASES += openjdk
TESTS_openjdk := tests/hosts/test_java.py tests/hosts/test_java_hazards.py --dist loadfile

JDK = $(dir $(realpath $(shell command -v javac)))..
$(BUILD)/lint/tests/programs/java/%: CPPFLAGS += -isystem $(JDK)/include -isystem $(JDK)/include/linux
LINTERS += lint-java

lint-java:
	checkstyle -c tests/programs/java/checkstyle.xml $(call files,*.java)

# `make test-tools` has a short form of this. It takes SURVIVAL_SECONDS for each of two collectors.
SURVIVAL_SECONDS ?= 600
PACKAGES_test-java-survival = $(PACKAGES_test)
.PHONY: test-java-survival

test-java-survival: all | goal-packages
	SURVIVAL_SECONDS=$(SURVIVAL_SECONDS) $(HOST_PYTEST) -n 2 tests/hosts/test_java_hazards.py -k survives
