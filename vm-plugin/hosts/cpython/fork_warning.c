#include "vm-plugin/hosts/cpython/fork_warning.h"

#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/patch.h"

/* CPython opens that file for nothing but its twentieth field, the number of threads. */
static FILE *open_file(const char *path, const char *mode) {
  static char fields[] = "1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 ";
  if (strcmp(path, "/proc/self/stat") != 0 || host_program_has_threads()) return fopen(path, mode);
  return fmemopen(fields, strlen(fields), "r");
}

void cpython_hide_our_threads(const struct runtime_library *library) {
  patch_import(library, "fopen64", open_file);
}
