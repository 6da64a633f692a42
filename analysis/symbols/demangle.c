/* These forms of libiberty's demanglers never exit when memory runs out. */
#include "analysis/symbols/demangle.h"

#include "analysis/symbols/julia_symbols.h"

#define HAVE_DECL_BASENAME 1
#include <demangle.h>
#include <setjmp.h>

struct demangled_name {
  struct buffer *name;
  size_t end;
  jmp_buf is_full;
};

/* A short symbol can expand to gigabytes, and a demangler has no other way to be stopped. */
static void add_part(const char *part, size_t size, void *context) {
  struct demangled_name *writing = context;
  size_t room = writing->end - writing->name->size;
  buffer_add(writing->name, part, size < room ? size : room);
  if (size > room || writing->name->failed) longjmp(writing->is_full, 1);
}

bool demangle(struct buffer *name, const char *symbol, enum demangling how) {
  if (symbol[0] != '_') return demangle_julia(name, symbol, how);
  size_t start = name->size;
  struct demangled_name writing = {.name = name, .end = start + DEMANGLED_MAX_SIZE};
  if (setjmp(writing.is_full)) {
    buffer_add_string(name, "...");
    return true;
  }
  /* Rust's older symbols are also valid as C++, with a hash and escapes left in. */
  if (rust_demangle_callback(symbol, 0, add_part, &writing)) return true;
  name->size = start;
  int options = DMGL_ANSI | (how == DEMANGLE_SIGNATURE ? DMGL_PARAMS | DMGL_RET_DROP : 0);
  if (cplus_demangle_v3_callback(symbol, options, add_part, &writing)) return true;
  name->size = start;
  return false;
}
