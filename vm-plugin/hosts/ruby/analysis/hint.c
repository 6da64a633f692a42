#include "protocol/stream/hint.h"

static const struct hint ruby = {
    "Ruby",
    "ruby ruby[0-9]* libruby*",
    .generates_code = true,
    .interprets = true,
    .host_notes = "ruby yjit",
    .advice =
        "From 3.3 on, YJIT names the methods that it compiles if it is started with --yjit-perf."};
HINT(ruby);
