#include "protocol/stream/hint.h"

static const struct hint sbcl = {"SBCL", "sbcl libsbcl.so*", .generates_code = true,
                                 .host_notes = "sbcl"};
HINT(sbcl);
