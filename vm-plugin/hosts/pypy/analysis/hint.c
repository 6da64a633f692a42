#include "protocol/stream/hint.h"

static const struct hint pypy = {"PyPy", "libpypy*-c.so", .generates_code = true,
                                 .interprets = true, .host_notes = "pypy"};
HINT(pypy);
