#include "protocol/stream/hint.h"

static const struct hint php = {
    "PHP",
    "php php[0-9-]* libphp*",
    .generates_code = true,
    .interprets = true,
    .host_notes = "php",
    .advice = "Its JIT names the code that it compiles if opcache.jit_debug is 32."};
HINT(php);
