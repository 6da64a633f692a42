#include "analysis/symbols/julia_symbols.h"

#include "protocol/base/cursor.h"

enum { KIND_SIZE = 6 };

/* A symbol has each of these signs as a word, and a full stop. */
static const char signs[] = " !\"#%&'()*+-./:<=>?@[\\]^`{|}~";
static const char words[sizeof signs - 1][5] = {
    "SP.",  "NOT.", "DQT.", "YY.",  "REM.", "AND.", "SQT.", "LPR.", "RPR.", "MUL.",
    "SUM.", "SUB.", "DOT.", "DIV.", "COL.", "LT.",  "EQ.",  "GT.",  "QQ.",  "AT.",
    "LBR.", "RDV.", "RBR.", "POW.", "TIC.", "LCR.", "OR.",  "RCR.", "TLD."};

bool demangle_julia(struct buffer *name, const char *symbol, enum demangling how) {
  struct text whole = text_of(symbol);
  if (!text_has_prefix(whole, "julia_") && !text_has_prefix(whole, "japi1_") &&
      !text_has_prefix(whole, "japi3_"))
    return false;
  const char *number = strrchr(symbol, '_') + 1, *end = symbol + whole.size;
  if (number <= symbol + KIND_SIZE + 1 || !*number || number[strspn(number, "0123456789.")] ||
      whole.size > DEMANGLED_MAX_SIZE)
    return false;
  if (how == DEMANGLE_NAME) symbol += KIND_SIZE, end = number - 1;
  while (symbol < end) {
    size_t sign = 0;
    while (signs[sign] && strncmp(symbol, words[sign], strlen(words[sign])) != 0) sign++;
    buffer_add(name, signs[sign] ? &signs[sign] : symbol, 1);
    symbol += signs[sign] ? strlen(words[sign]) : 1;
  }
  return true;
}
