#include "protocol/stream/hint.h"

static const struct hint julia = {
    "Julia", "libjulia.so* libjulia-internal.so*", .generates_code = true,
    .host_notes = "julia jitdump",
    .advice = "It names its functions if it is started with ENABLE_JITPROFILING=1."};
HINT(julia);
