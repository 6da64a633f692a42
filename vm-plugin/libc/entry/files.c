/* The functions of the C library that make a temporary file. A host may stand in for its VM's. */
#include "vm-plugin/libc/entry/override.h"

EXPORTED FILE *tmpfile(void) {
  return recorder()->temporary_file(__builtin_return_address(0)) ?: NEXT(tmpfile)();
}

EXPORTED FILE *tmpfile64(void) {
  return recorder()->temporary_file(__builtin_return_address(0)) ?: NEXT(tmpfile64)();
}
