#include "vm-plugin/hosts/julia/jitdump.h"

#include "vm-plugin/kit/patch.h"
#include "vm-plugin/kit/vm_switches.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SWITCH "ENABLE_JITPROFILING"
#define NO_FOLDER "/vmscope-jitdump"

static const char *dump_path; /* NULL until all is in place */
static _Atomic int dump = -1;

static char *getenv_instead(const char *name) {
  if (dump_path && strcmp(name, SWITCH) == 0) return "1";
  return dump_path && strcmp(name, "JITDUMPDIR") == 0 ? NO_FOLDER : getenv(name);
}

static bool is_ours(const char *path) { return text_has_prefix(text_of(path), NO_FOLDER "/"); }

static int mkdir_instead(const char *path, mode_t mode) {
  return is_ours(path) ? 0 : mkdir(path, mode);
}

static int open_instead(const char *path, int flags, ...) {
  if (is_ours(path)) {
    dump = open(dump_path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    return dump;
  }
  va_list rest;
  va_start(rest, flags);
  int descriptor = open(path, flags, va_arg(rest, mode_t));
  va_end(rest);
  return descriptor;
}

/* After a full disk, any later record would be out of step. */
static ssize_t write_instead(int descriptor, const void *bytes, size_t size) {
  static _Atomic bool has_failed;
  if (descriptor != dump || dump < 0) return write(descriptor, bytes, size);
  ssize_t written = has_failed ? -1 : TEMP_FAILURE_RETRY(write(descriptor, bytes, size));
  if (written >= 0) return written;
  if (!atomic_exchange(&has_failed, true))
    report_note("jitdump", "A write to /tmp failed, so the code that Julia made after that has no "
                           "names.");
  return (ssize_t)size;
}

void jitdump_ask_julia(const struct runtime_library *runtime,
                       const struct runtime_library *code_generator,
                       const struct runtime_library *llvm) {
  if (!patch_import(llvm, "getenv", getenv_instead) ||
      !patch_import(llvm, "mkdir", mkdir_instead) || !patch_import(llvm, "write", write_instead) ||
      !(patch_import(llvm, "open", open_instead) || patch_import(llvm, "open64", open_instead)) ||
      !patch_import(runtime, "getenv", getenv_instead) ||
      !patch_import(code_generator, "getenv", getenv_instead))
    switches_report_not_added(
        "this build of Julia is not as vmscope knows it. To try it, set " SWITCH "=1");
  else if ((dump_path = switches_make_usual_jitdump()))
    switches_report_added(SWITCH "=1");
}
