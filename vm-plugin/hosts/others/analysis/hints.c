/* The VMs that have no host. */
#include "protocol/stream/hint.h"

static const struct hint racket = {
    "Racket", "racket gracket racketcs libracketcs*", .generates_code = true,
    .advice = "It cannot announce its code, so for the names of functions use `raco profile`."};
HINT(racket);

static const struct hint guile = {
    "Guile", "libguile-*", .generates_code = true, .interprets = true,
    .advice = "It cannot announce its procedures by name, so for those use its module (statprof)."};
HINT(guile);

static const struct hint lua = {
    "Lua", "lua lua5* liblua.so* liblua5* liblua-5*", .interprets = true,
    .advice = "If the program also runs on LuaJIT, vmscope shows its functions and lines there."};
HINT(lua);

static const struct hint perl = {"Perl", "perl perl5* libperl.so*", .interprets = true,
                                 .advice = "For subroutines and lines, use Devel::NYTProf."};
HINT(perl);

static const struct hint mono = {
    "Mono", "mono mono-sgen mono-boehm libmono*-2.0.so*", .generates_code = true,
    .advice = "It names its methods if it is started with MONO_ENV_OPTIONS=--jitmap."};
HINT(mono);

static const struct hint wasmtime = {
    "Wasmtime", "wasmtime libwasmtime.so* _libwasmtime.so", .generates_code = true,
    .advice = "It names its functions if it is started with --profile=perfmap, or with that "
              "profiling strategy where it is embedded."};
HINT(wasmtime);

static const struct hint pcre2 = {
    "PCRE2's JIT", "libpcre2-*", .generates_code = true, .is_library = true,
    .advice = "It cannot announce its code: each such row is a part of a compiled regular "
              "expression."};
HINT(pcre2);
