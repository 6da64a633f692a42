#include "vm-plugin/hosts/sbcl/vm.h"

#include "vm-plugin/kit/host.h"

#include <ctype.h>
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#define UNKNOWN_RELEASE "sbcl release"

/* The heap and the debug information are checked as they are read. How the compiler numbers a
 * program's forms cannot be. */
enum { FIRST_KNOWN = 20209, LAST_KNOWN = 20699 };

struct sbcl_vm sbcl;

static const struct named_role {
  const char *name;
  enum role role;
  uint32_t flags;
} named_roles[] = {{"collect_garbage", ROLE_COLLECTS, 0},
                   {"gc_stop_the_world", ROLE_COLLECTS, 0},
                   {"gc_start_the_world", ROLE_COLLECTS, 0},
                   {"gc_and_save", ROLE_COLLECTS, 0},
                   {"sig_stop_for_gc_handler", ROLE_STOPPED_FOR_GC, 0},
                   {"maybe_gc", ROLE_SERVES, 0},
                   {"alloc", ROLE_SERVES, SYMBOL_ALLOCATES},
                   {"alloc_list", ROLE_SERVES, SYMBOL_ALLOCATES},
                   {"make_list", ROLE_SERVES, SYMBOL_ALLOCATES},
                   {"listify_rest_arg", ROLE_SERVES, SYMBOL_ALLOCATES},
                   {"call_into_lisp", ROLE_CALLS_LISP, 0},
                   {"call_into_lisp_", ROLE_CALLS_LISP, 0},
                   {"funcall_alien_callback", ROLE_CALLS_LISP, 0}};
enum { NAMED_ROLES = sizeof named_roles / sizeof *named_roles };
_Static_assert((int)NAMED_ROLES <= (int)RUNTIME_ROLES, "every role has room");

static const void *variable(const char *name) {
  const void *address = runtime_symbol(name);
  sbcl.is_complete &= address != NULL;
  return address;
}

/* A function that this build lacks gets an empty range. */
static struct role_range range_of(const struct named_role *named) {
  void *address = runtime_symbol(named->name);
  const ElfW(Sym) *symbol = NULL;
  Dl_info information;
  if (!address || !dladdr1(address, &information, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
    return (struct role_range){0};
  return (struct role_range){(uintptr_t)address, (uintptr_t)address + symbol->st_size, named->role};
}

static unsigned version_of(const char *text) {
  unsigned version = 0;
  for (int part = 0; part < 3; part++) {
    char *end;
    if (!isdigit((unsigned char)*text)) return 0;
    unsigned long number = strtoul(text, &end, 10);
    if (number > 99 || (part < 2 && *end != '.')) return 0;
    version = version * 100 + (unsigned)number;
    text = end + 1;
  }
  return version;
}

/* The version has no symbol, but it is the only constant of its form. */
static void find_version(const char *at, const char *end) {
  while (at < end && !*sbcl.version) {
    size_t length = strnlen(at, (size_t)(end - at));
    if (length < sizeof sbcl.version && at + length < end && version_of(at))
      memcpy(sbcl.version, at, length);
    at += length + 1;
  }
}

/* Any one of these will do, so that a release that lacks what we read is still told of. */
static bool find_runtime(void) {
  static const char *const names[] = {"sbcl_runtime", "sbcl_runtime_home", "restore_sbcl_signals",
                                      "sbcl_fallback_sigsegv_handler"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    void *address = runtime_symbol(names[i]);
    if (address && runtime_at((uintptr_t)address, &sbcl.library)) return true;
  }
  return false;
}

bool sbcl_find(void) {
  if (!find_runtime()) return false;
  FOR_SEGMENTS(&sbcl.library, segment, PF_R) {
    const char *start = (const char *)(sbcl.library.bias + segment->p_vaddr);
    find_version(start, start + segment->p_filesz);
  }
  sbcl.release = version_of(sbcl.version);
  sbcl.is_complete = true;
  sbcl.is_collecting = variable("gc_active_p");
  sbcl.next_collection = variable("auto_gc_trigger");
  sbcl.threads = variable("all_threads");
  sbcl.packages = variable("lisp_package_vector");
  sbcl.routines_start = variable("asm_routines_start");
  sbcl.routines_end = variable("asm_routines_end");
  sbcl.text_start = variable("TEXT_SPACE_START");
  sbcl.text_size = variable("text_space_size");
  sbcl.dynamic_start = variable("DYNAMIC_SPACE_START");
  sbcl.dynamic_size = variable("dynamic_space_size");
  sbcl.control_stack_size = runtime_symbol("thread_control_stack_size");
  sbcl.alien_stack_size = runtime_symbol("thread_alien_stack_size");
  sbcl.decompress = runtime_symbol("ZSTD_decompress");
  for (; sbcl.role_count < NAMED_ROLES; sbcl.role_count++)
    sbcl.roles[sbcl.role_count] = range_of(&named_roles[sbcl.role_count]);
  sbcl.is_present = true;
  return true;
}

void sbcl_describe(void) {
  char name[sizeof sbcl.version + sizeof "SBCL "];
  (void)snprintf(name, sizeof name, "SBCL%s%s", *sbcl.version ? " " : "", sbcl.version);
  report_property("vm", name);
  report_property("line_precision", "blocks and calls");
  if (!sbcl.release)
    report_note(UNKNOWN_RELEASE,
                "vmscope could not find which release of SBCL this is, so Lisp code has no lines.");
  else if (sbcl.release < FIRST_KNOWN || sbcl.release > LAST_KNOWN)
    report_note_format(UNKNOWN_RELEASE,
                       "vmscope does not know %s, so the lines of Lisp code may be wrong. It knows "
                       "2.2.9 to 2.6.",
                       name);

  runtime_mark_whole(&sbcl.library);
  for (size_t i = 0; i < sbcl.role_count; i++) {
    const struct role_range *range = &sbcl.roles[i];
    struct record_symbol symbol = {.address = range->start,
                                   .size = range->end - range->start,
                                   .category = CATEGORY_RUNTIME,
                                   .flags = named_roles[i].flags};
    if (symbol.size && symbol.flags) runtime_mark(&sbcl.library, symbol, named_roles[i].name);
  }
  runtime_report(&sbcl.library);
}
