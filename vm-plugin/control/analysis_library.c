#include "vm-plugin/control/analysis_library.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/source_path.h"
#include "protocol/primitives/analysis.h"
#include "protocol/primitives/recording.h"
#include "vm-plugin/kit/sources.h"
#include "vm-plugin/output/local.h"
#include "vm-plugin/process/identity.h"

#include <dlfcn.h>
#include <limits.h>
#include <locale.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static void *_Atomic library;
static const char *(*_Atomic library_error)(void);
static __typeof__(analysis_find_sources) *_Atomic find_sources;

/* Each copy would take static TLS, which soon runs out, so threads take turns. This is no lock: a
 * forked child must not wait for its parent's thread, nor a holder of the loader's lock for ever.
 */
static vmscope_status load(void) {
  static _Atomic pid_t loading; /* the process in which a thread is loading it, or 0 */
  uint64_t deadline = clock_now() + 10 * SECOND;
  while (atomic_exchange(&loading, getpid()) == getpid() && clock_now() < deadline) usleep(1000);
  char path[PATH_MAX + 32];
  (void)snprintf(path, sizeof path, "%s/vmscope/analysis.so", recorder_folder());
  void *loaded = library ? library : dlmopen(LM_ID_NEWLM, path, RTLD_NOW | RTLD_LOCAL),
       *none = NULL;
  atomic_compare_exchange_strong(&library, &none, loaded);
  loading = 0;
  return loaded ? VMSCOPE_OK
                : error_set(VMSCOPE_SYSTEM, "cannot load the analysis library: %s", dlerror());
}

vmscope_status analysis_library_find(const char *symbol, void (**function)(void)) {
  recording_viewer(true);
  vmscope_status status = library ? VMSCOPE_OK : load();
  recording_viewer(false);
  if (status) return status;
  *function = (void (*)(void))dlsym(library, symbol);
  library_error = (const char *(*)(void))dlsym(library, "vmscope_error");
  find_sources = (__typeof__(analysis_find_sources) *)dlsym(library, "analysis_find_sources");
  locale_t (*use_locale)(locale_t) = (locale_t(*)(locale_t))dlsym(library, "uselocale");
  if (!*function || !library_error || !find_sources || !use_locale)
    return error_set(VMSCOPE_SYSTEM, "the analysis library in %s is from another release",
                     recorder_folder());
  /* Only the program's libc sets up a new thread. This gives the other its character tables. */
  use_locale(LC_GLOBAL_LOCALE);
  return VMSCOPE_OK;
}

vmscope_status analysis_library_result(vmscope_status status) {
  return status ? error_set(status, "%s", library_error()) : VMSCOPE_OK;
}

vmscope_status analysis_library_build(void (*build)(void), struct local_stream *stream,
                                      int64_t *profile) {
  vmscope_status status =
      analysis_library_result(((__typeof__(analysis_build) *)build)(local_supply, stream, profile));
  struct buffer folders = {0};
  if (!status) sources_list_folders(&folders);
  /* A folder that has gone since `start` is no reason to lose the profile. */
  FOR_FOLDERS(folder, folders)(void) find_sources(*profile, folder);
  buffer_free(&folders);
  return status;
}
