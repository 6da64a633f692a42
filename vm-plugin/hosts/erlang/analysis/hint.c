#include "protocol/stream/hint.h"

static const struct hint erlang = {
    "Erlang", "beam.smp beam.*.smp", .generates_code = true, .host_notes = "erlang",
    .advice = "It names its code if it is started with +JPperf true."};
HINT(erlang);
