#include "protocol/primitives/analysis_library.h"

#include "protocol/base/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char folder[PATH_MAX];
static void *library;
static const char *(*library_error)(void);
static locale_t (*library_use_locale)(locale_t);

/* At load time, since the path may be relative and the program may change its directory. */
__attribute__((constructor(101))) static void find_folder(void) {
  Dl_info self;
  if (dladdr(folder, &self) && realpath(self.dli_fname, folder))
    *strrchr(folder, '/') = '\0';
  else
    folder[0] = '\0';
}

const char *recorder_folder(void) { return folder; }

static vmscope_status load(void) {
  char path[PATH_MAX + 32];
  (void)snprintf(path, sizeof path, "%s/vmscope/analysis.so", folder);
  library = dlmopen(LM_ID_NEWLM, path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return error_set(VMSCOPE_SYSTEM, "cannot load the analysis library: %s", dlerror());
  library_error = (const char *(*)(void))dlsym(library, "vmscope_error");
  library_use_locale = (locale_t(*)(locale_t))dlsym(library, "uselocale");
  return VMSCOPE_OK;
}

vmscope_status analysis_library_find(const char *symbol, void (**function)(void)) {
  vmscope_status status = library ? VMSCOPE_OK : load();
  if (status) return status;
  *function = (void (*)(void))dlsym(library, symbol);
  if (!*function || !library_error || !library_use_locale)
    return error_set(VMSCOPE_SYSTEM, "the analysis library in %s is from another release", folder);
  /* Only the program's libc sets up a new thread. This gives the other its character tables. */
  library_use_locale(LC_GLOBAL_LOCALE);
  return VMSCOPE_OK;
}

vmscope_status analysis_library_result(vmscope_status status) {
  return status ? error_set(status, "%s", library_error()) : VMSCOPE_OK;
}
