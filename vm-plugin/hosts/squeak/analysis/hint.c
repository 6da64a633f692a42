#include "protocol/stream/hint.h"

static const struct hint squeak = {"a Smalltalk VM", "squeak squeakvm pharo libPharoVMCore.so",
                                   .generates_code = true, .interprets = true,
                                   .host_notes = "squeak cog"};
HINT(squeak);
