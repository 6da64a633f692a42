#include "vm-plugin/process/identity.h"

#include "protocol/base/clock.h"
#include "protocol/base/sandbox.h"
#include "protocol/stream/records.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

char process_program[PATH_MAX];
uint64_t process_entry, process_loader_entry, process_loaded_at;
static char folder[PATH_MAX];
static char command[4096];
static char name[NAME_MAX + 1];

/* glibc passes main's arguments to constructors. They are copied now, since a server may write its
 * title over them. */
__attribute__((constructor(101))) static void remember_program(int count, char **arguments) {
  if (sandbox_keeps_us_out()) return;
  process_loaded_at = clock_read(CLOCK_THREAD_CPUTIME_ID);
  size_t used = 0;
  for (int i = 0; i < count && arguments && arguments[i] && used < sizeof command; i++)
    used +=
        (size_t)snprintf(command + used, sizeof command - used, "%s%s", i ? " " : "", arguments[i]);
  (void)snprintf(name, sizeof name, "%s", program_invocation_short_name);
  int saved_errno = errno;
  process_entry = getauxval(AT_ENTRY);
  const Elf64_Ehdr *loader = (const Elf64_Ehdr *)getauxval(AT_BASE);
  if (loader) process_loader_entry = (uintptr_t)loader + loader->e_entry;
  if (readlink("/proc/self/exe", process_program, sizeof process_program - 1) <= 0 &&
      getauxval(AT_EXECFN))
    (void)snprintf(process_program, sizeof process_program, "%s", (char *)getauxval(AT_EXECFN));
  /* Now, since the path may be relative and the program may change its directory. */
  Dl_info self;
  if (dladdr(folder, &self) && realpath(self.dli_fname, folder))
    *strrchr(folder, '/') = '\0';
  else
    folder[0] = '\0';
  errno = saved_errno;
}

const char *recorder_folder(void) { return folder; }

void process_describe(struct buffer *records, struct outer_pids outer) {
  struct record_process process = {{.kind = RECORD_PROCESS, .time = clock_now()},
                                   (uint32_t)getpid(),
                                   (uint32_t)getppid(),
                                   clock_read(CLOCK_REALTIME),
                                   outer.pid,
                                   outer.parent};
  size_t begin = record_begin(records, &process, sizeof process);
  record_add_text(records, text_of(name));
  record_add_text(records, text_of(command));
  record_end(records, begin);
}
