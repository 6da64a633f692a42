#include "protocol/stream/hint.h"

static const struct hint hotspot = {
    "a JVM",
    "libjvm.so",
    .generates_code = true,
    .host_notes = "hotspot virtual",
    .advice = "For the names of compiled methods, run `jcmd PID "
              "Compiler.perfmap` before the recording ends.",
    .cut_advice = "For whole stacks, start it with -XX:+PreserveFramePointer."};
HINT(hotspot);
