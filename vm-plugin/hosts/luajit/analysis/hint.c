#include "protocol/stream/hint.h"

static const struct hint luajit = {"LuaJIT", "luajit* libluajit*", .generates_code = true,
                                   .interprets = true, .host_notes = "luajit"};
HINT(luajit);
