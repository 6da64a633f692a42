#include "viewer/cli/obstacle.h"

#include "protocol/base/error.h"
#include "protocol/symbols/elf_file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { SCRIPTS_DEEP = 4, SCRIPT_LINE_SIZE = 256 };

static bool search_path(const char *command, char path[PATH_MAX]) {
  if (strchr(command, '/')) return snprintf(path, PATH_MAX, "%s", command) < PATH_MAX;
  const char *folders = getenv("PATH");
  for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
    int size = (int)strcspn(at, ":");
    struct stat status;
    if (snprintf(path, PATH_MAX, "%.*s%s%s", size, at, size ? "/" : "", command) < PATH_MAX &&
        stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
      return true;
    at += size;
    if (!*at) return false;
  }
}

/* Replaces the path of a script by that of its interpreter. */
static bool follow_script(char path[PATH_MAX]) {
  char line[SCRIPT_LINE_SIZE] = "";
  struct stat status;
  int descriptor = regular_file_open(path, &status);
  if (descriptor < 0) return false;
  bool is_script = read(descriptor, line, sizeof line - 1) > 2 && memcmp(line, "#!", 2) == 0;
  close(descriptor);
  if (!is_script) return false;
  const char *name = line + 2 + strspn(line + 2, " \t");
  (void)snprintf(path, PATH_MAX, "%.*s", (int)strcspn(name, " \t\n"), name);
  return true;
}

static const char *privilege_of(const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) return NULL;
  if (status.st_mode & S_ISUID && status.st_uid != getuid()) return "is setuid";
  if (status.st_mode & S_ISGID && status.st_gid != getgid()) return "is setgid";
  if (getuid() && getxattr(path, "security.capability", NULL, 0) > 0)
    return "has file capabilities";
  return NULL;
}

static const char *linking_of(const char *path) {
  struct elf_file *file = elf_file_open(path), *own = elf_file_open("/proc/self/exe");
  GElf_Ehdr header, own_header;
  const char *obstacle = NULL;
  if (file && own && gelf_getehdr(file->elf, &header) && gelf_getehdr(own->elf, &own_header)) {
    obstacle = "is statically linked";
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
      if (segment.p_type == PT_INTERP) obstacle = NULL;
    if (header.e_machine != own_header.e_machine) obstacle = "is built for another processor";
  }
  elf_file_close(file);
  elf_file_close(own);
  return obstacle;
}

#define UNLOADED "no profile was written, because %s never loaded the recorder"

vmscope_status obstacle_explain(const char *command) {
  char path[PATH_MAX];
  const char *privilege = NULL, *linking = NULL;
  if (search_path(command, path)) {
    for (int depth = 0; depth < SCRIPTS_DEEP && follow_script(path);) depth++;
    privilege = privilege_of(path);
    linking = linking_of(path);
  }
  if (!privilege && !linking)
    return error_set(VMSCOPE_NOT_FOUND,
                     UNLOADED ". It may have ended before that, or use another C library", command);
  return error_set(VMSCOPE_NOT_FOUND,
                   UNLOADED ": %s %s, so it ignores LD_PRELOAD. To profile it from outside, start "
                            "it yourself and run%s: vmscope attach PID",
                   command, path, privilege ? privilege : linking, privilege ? " as root" : "");
}
