# One file-in, with the line ends that an image expects. Classes.st comes first, since the others
# refer to each other's classes.
SMALLTALK_VIEWER := $(BUILD)/share/vmscope/smalltalk/VMScope.st

all: $(SMALLTALK_VIEWER)

$(SMALLTALK_VIEWER): viewer/smalltalk/Classes.st $(sort $(wildcard viewer/smalltalk/VMScope*.st))
	@mkdir -p $(@D)
	@cat $^ | tr '\n' '\r' > $@
