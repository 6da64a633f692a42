#include "protocol/stream/hint.h"

static const struct hint node = {
    "Node", "node nodejs libnode.so*", .generates_code = true, .host_notes = "node",
    .advice =
        "It names its code if it is started with --perf-prof --interpreted-frames-native-stack."};
HINT(node);
