#include "protocol/stream/hint.h"

static const struct hint dotnet = {
    ".NET", "libcoreclr.so", .generates_code = true, .host_notes = "dotnet",
    .advice = "It names its methods if it is started with DOTNET_PerfMapEnabled=3."};
HINT(dotnet);
