# One file-in, with the line ends that an image expects. Classes.st comes first, since the others
# refer to each other's classes. Install.st comes last, since it runs what they define.
SMALLTALK_VIEWER := $(BUILD)/share/vmscope/smalltalk/VMScope.st

all: $(SMALLTALK_VIEWER)

$(SMALLTALK_VIEWER): viewer/smalltalk/Classes.st \
  $(sort $(wildcard viewer/smalltalk/VMScope*.st viewer/smalltalk/*/VMScope*.st)) \
  $(BUILD)/smalltalk/primitives.st viewer/smalltalk/Install.st
	@mkdir -p $(@D)
	@cat $^ | tr '\n' '\r' > $@

$(BUILD)/smalltalk/primitives.st: protocol/primitives/table.def viewer/smalltalk/primitives.awk \
  | goal-packages
	@mkdir -p $(@D)
	@$(CC) -E -P -x c -D'PRIMITIVE(n,Name,f,parameters,r,o,help)=Name parameters help' $< -o $@.table
	@awk -f $(lastword $^) $@.table > $@

# Debian's interpreter, and a working copy of the one image that Debian has. Its wrapper script takes
# no folder of plugins.
SQUEAK ?= $(firstword $(shell echo /usr/lib/squeak/*/squeakvm))
SCRATCH_IMAGE ?= /usr/share/scratch/Scratch.image
WORKING_IMAGE := $(BUILD)/smalltalk/working.image
export SQUEAK

PACKAGES_demo-smalltalk := squeak-vm scratch python3
PACKAGES_test += squeak-vm? scratch? xvfb xdotool

$(WORKING_IMAGE): tests/smalltalk/prepare_image.py | goal-packages
	@mkdir -p $(@D)
	$(PYTHON) $< $(SCRATCH_IMAGE) $@

# Debian 13 has neither the interpreter nor the image. The tests that need them are then not run.
.PHONY: working-image
host-programs: working-image
working-image: | goal-packages
	@[ ! -e $(SCRATCH_IMAGE) ] || $(MAKE) --silent --no-print-directory $(WORKING_IMAGE)

.PHONY: demo-smalltalk
demo-smalltalk: all $(WORKING_IMAGE)
	@rm -f $(BUILD)/smalltalk/report
	timeout 60 $(SQUEAK) -plugins $(abspath $(BUILD))/lib/vmscope/squeak:$(dir $(SQUEAK)) \
	  -vm-display-null -vm-sound-null $(abspath $(WORKING_IMAGE) tests/smalltalk/harness.st \
	  $(SMALLTALK_VIEWER) $(BUILD)/smalltalk/report tests/smalltalk/demo.st)
	@tr '\r' '\n' < $(BUILD)/smalltalk/report
	@! grep -q FAILED: $(BUILD)/smalltalk/report
