#include "protocol/stream/hint.h"

static const struct hint cpython = {"CPython", "python python[23]* libpython[23]*",
                                    .interprets = true, .host_notes = "cpython"};
HINT(cpython);
