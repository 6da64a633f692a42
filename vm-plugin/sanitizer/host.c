/* The runtimes of the address, leak, thread and memory sanitizers. They replace much of the C
 * library, and would take the recorder for a part of the program: one that reads red zones, leaks,
 * and races. Nor can their functions be called from a signal that they did not deliver.
 *
 * So the recorder's imports are bound to the C library itself. Two kinds stay with the sanitizer:
 * the allocator, since the C library hands us memory from it, and the start and end of threads,
 * since that allocator needs to know each thread. For those it is told to ignore what we do. */
#include "vm-plugin/control/control.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/own_thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Binding the imports again, after the loader has ---- */

/* The library is linked at address 0, so this is also what is added to each of its addresses. */
extern char base[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));

/* The loader has made the addresses among these absolute. */
static uint64_t dynamic_value(int64_t tag) {
  for (const ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == tag) return entry->d_un.d_val;
  return 0;
}

/* Of the pages that the loader has made read-only after binding. */
static bool set_protection(int protection) {
  const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)base;
  const ElfW(Phdr) *segment = (const ElfW(Phdr) *)(base + header->e_phoff);
  uint64_t page_mask = -(uint64_t)getpagesize();
  for (const ElfW(Phdr) *end = segment + header->e_phnum; segment < end; segment++) {
    uint64_t from = segment->p_vaddr & page_mask;
    uint64_t to = (segment->p_vaddr + segment->p_memsz) & page_mask;
    if (segment->p_type == PT_GNU_RELRO) return mprotect(base + from, to - from, protection) == 0;
  }
  return true;
}

static void rebind_table(int64_t table, int64_t size, void *(*choose)(const char *name)) {
  const ElfW(Sym) *symbols = (const ElfW(Sym) *)dynamic_value(DT_SYMTAB);
  const char *names = (const char *)dynamic_value(DT_STRTAB);
  const ElfW(Rela) *relocations = (const ElfW(Rela) *)dynamic_value(table);
  size_t count = symbols && relocations ? dynamic_value(size) / sizeof *relocations : 0;
  for (size_t i = 0; i < count; i++) {
    const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
    if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) continue;
    void *function = choose(names + symbol->st_name);
    if (function) *(void **)(base + relocations[i].r_offset) = function;
  }
}

/* Asks `choose` about each imported function, and binds it to the answer unless that is NULL. No
 * other thread may be in the recorder meanwhile. */
static void imports_rebind(void *(*choose)(const char *name)) {
  if (!set_protection(PROT_READ | PROT_WRITE)) return;
  rebind_table(DT_JMPREL, DT_PLTRELSZ, choose);
  rebind_table(DT_RELA, DT_RELASZ, choose);
  set_protection(PROT_READ);
}

/* gcc's static runtimes export none of these. */
#define RUNTIMES __attribute__((weak, visibility("default")))
RUNTIMES size_t __sanitizer_get_current_allocated_bytes(void);
RUNTIMES void __lsan_disable(void);
RUNTIMES void __lsan_enable(void);
RUNTIMES void AnnotateIgnoreWritesBegin(const char *file, int line);
RUNTIMES void AnnotateIgnoreWritesEnd(const char *file, int line);

static void *c_library;

static struct {
  __typeof__(malloc) *malloc;
  __typeof__(calloc) *calloc;
  __typeof__(realloc) *realloc;
  __typeof__(free) *free;
  __typeof__(pthread_create) *pthread_create;
} theirs;

/* ---- Memory ---- */

static void begin_ignoring(void) {
  if (__lsan_disable) __lsan_disable();
  if (AnnotateIgnoreWritesBegin) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

static void *end_ignoring(void *result) {
  if (AnnotateIgnoreWritesEnd) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  if (__lsan_enable) __lsan_enable();
  return result;
}

static void *unseen_malloc(size_t size) {
  begin_ignoring();
  return end_ignoring(theirs.malloc(size));
}

static void *unseen_calloc(size_t count, size_t size) {
  begin_ignoring();
  return end_ignoring(theirs.calloc(count, size));
}

static void *unseen_realloc(void *block, size_t size) {
  begin_ignoring();
  return end_ignoring(theirs.realloc(block, size));
}

static void unseen_free(void *block) {
  if (!block) return; /* after fork, another thread may have left the allocator locked */
  begin_ignoring();
  theirs.free(block);
  end_ignoring(NULL);
}

/* ---- Forks ---- */

/* A sanitizer cannot repair what other threads held at a fork. ASan's allocator may stay locked,
 * LSan warns of each thread that is gone, and TSan ends a child that starts a thread. So ours are
 * suspended, and resume in the child only if there were no others. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_suspended;             /* under that lock */
static _Atomic pid_t threaded_parent; /* set during a fork with threads; its descendants keep it */

static bool may_start_threads(void) { return !threaded_parent || threaded_parent == getpid(); }

static void before_fork(void) {
  int saved_errno = errno;
  pthread_mutex_lock(&fork_lock);
  is_suspended = control_suspend_for_fork();
  if (program_has_threads() && !threaded_parent && !sandbox_keeps_us_out())
    threaded_parent = getpid();
  errno = saved_errno;
}

static void after_fork(void) {
  int saved_errno = errno;
  if (is_suspended && may_start_threads()) control_resume();
  if (is_suspended && threaded_parent == getpid())
    report_note("sanitizer", "A program with a sanitizer forked while it, or the sanitizer, had "
                             "other threads. Such a child is not sampled until it calls exec.");
  if (may_start_threads()) threaded_parent = 0;
  pthread_mutex_unlock(&fork_lock);
  errno = saved_errno;
}

/* It must come after the recorder's own, which takes the locks that suspending needs. */
static void watch_forks(void) { pthread_atfork(before_fork, after_fork, after_fork); }

/* ---- Threads ---- */

struct own_start {
  void *(*run)(void *argument);
  void *argument;
};

static void *run_unseen(void *context) {
  struct own_start start = *(struct own_start *)context;
  begin_ignoring();
  theirs.free(context);
  return end_ignoring(start.run(start.argument));
}

static int unseen_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                 void *(*run)(void *argument), void *argument) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  if (!may_start_threads()) return ENOTSUP;
  struct own_start *start = unseen_malloc(sizeof *start);
  if (!start) return EAGAIN;
  *start = (struct own_start){run, argument};
  int error = theirs.pthread_create(thread, attributes, run_unseen, start);
  if (error) unseen_free(start);
  return error;
}

/* ---- Binding ---- */

static void *choose(const char *name) {
  static const struct {
    const char *name;
    void *function; /* NULL leaves the sanitizer's */
  } exceptions[] = {{"malloc", unseen_malloc},
                    {"calloc", unseen_calloc},
                    {"realloc", unseen_realloc},
                    {"free", unseen_free},
                    {"pthread_create", unseen_pthread_create},
                    {"pthread_join", NULL}};
  for (size_t i = 0; i < sizeof exceptions / sizeof *exceptions; i++)
    if (strcmp(name, exceptions[i].name) == 0) return exceptions[i].function;
  /* One that cannot be told to ignore us must see the locks that guard our memory. */
  if (!__sanitizer_get_current_allocated_bytes && strstr(name, "pthread_mutex_")) return NULL;
  return dlsym(c_library, name);
}

static bool is_in_program(void *function) {
  struct dl_find_object object;
  return _dl_find_object(function, &object) == 0 && !*object.dlfo_link_map->l_name;
}

/* No allocator but a sanitizer's comes with all three. */
static bool has_sanitizer(void) {
  return __sanitizer_get_current_allocated_bytes ||
         (is_in_program(malloc) && is_in_program(pthread_create) && is_in_program(sigaction));
}

__attribute__((constructor(101))) static void on_load(void) {
  if (!has_sanitizer() || is_in_program(on_load)) return;
  theirs = (__typeof__(theirs)){malloc, calloc, realloc, free, pthread_create};
  c_library = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
  if (c_library) imports_rebind(choose);
  dlerror();
}
