#include "vm-plugin/hosts/sbcl/vm.h"

#include "protocol/base/hash.h"
#include "vm-plugin/code/describe.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/stack/libraries.h"

#include <ctype.h>
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

struct runtime runtime;

static const struct named_role {
  const char *name;
  enum role role;
  uint32_t flags;
} named_roles[] = {{"collect_garbage", ROLE_COLLECTS, 0},
                   {"gc_stop_the_world", ROLE_COLLECTS, 0},
                   {"gc_start_the_world", ROLE_COLLECTS, 0},
                   {"gc_and_save", ROLE_COLLECTS, 0},
                   {"sig_stop_for_gc_handler", ROLE_IS_HALTED, 0},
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
  const void *address = dlsym(RTLD_DEFAULT, name);
  runtime.is_complete &= address != NULL;
  return address;
}

/* A function that this build lacks gets an empty range. */
static struct role_range range_of(const struct named_role *named) {
  void *address = dlsym(RTLD_DEFAULT, named->name);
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
  while (at < end && !*runtime.version) {
    size_t length = strnlen(at, (size_t)(end - at));
    if (length < sizeof runtime.version && at + length < end && version_of(at))
      memcpy(runtime.version, at, length);
    at += length + 1;
  }
}

/* Takes the bounds and the version from the library or program that has the address. */
static int read_object(struct dl_phdr_info *object, size_t size, void *address) {
  (void)size;
  const ElfW(Phdr) *segments = object->dlpi_phdr, *end = segments + object->dlpi_phnum;
  runtime.start = runtime.end = 0;
  for (const ElfW(Phdr) *at = segments; at < end; at++) {
    if (at->p_type != PT_LOAD) continue;
    if (!runtime.end) runtime.start = object->dlpi_addr + at->p_vaddr;
    runtime.end = object->dlpi_addr + at->p_vaddr + at->p_memsz;
  }
  if ((uintptr_t)address - runtime.start >= runtime.end - runtime.start) return 0;
  for (const ElfW(Phdr) *at = segments; at < end; at++) {
    const char *start = (const char *)(object->dlpi_addr + at->p_vaddr);
    if (at->p_type == PT_LOAD && at->p_flags == PF_R) find_version(start, start + at->p_filesz);
  }
  return 1;
}

bool runtime_find(void) {
  void *collector = dlsym(RTLD_DEFAULT, "collect_garbage");
  runtime.is_present =
      collector && dlsym(RTLD_DEFAULT, "core_string") && libraries_each(read_object, collector);
  if (runtime.is_present) {
    runtime.release = version_of(runtime.version);
    runtime.is_complete = true;
    runtime.is_collecting = variable("gc_active_p");
    runtime.next_collection = variable("auto_gc_trigger");
    runtime.threads = variable("all_threads");
    runtime.packages = variable("lisp_package_vector");
    runtime.routines_start = variable("asm_routines_start");
    runtime.routines_end = variable("asm_routines_end");
    runtime.text_start = variable("TEXT_SPACE_START");
    runtime.text_size = variable("text_space_size");
    runtime.dynamic_start = variable("DYNAMIC_SPACE_START");
    runtime.dynamic_size = variable("dynamic_space_size");
    runtime.control_stack_size = dlsym(RTLD_DEFAULT, "thread_control_stack_size");
    runtime.alien_stack_size = dlsym(RTLD_DEFAULT, "thread_alien_stack_size");
    runtime.decompress = dlsym(RTLD_DEFAULT, "ZSTD_decompress");
    for (; runtime.role_count < NAMED_ROLES; runtime.role_count++)
      runtime.roles[runtime.role_count] = range_of(&named_roles[runtime.role_count]);
  }
  dlerror();
  return runtime.is_present;
}

void runtime_describe(void) {
  char name[sizeof runtime.version + sizeof "SBCL "];
  (void)snprintf(name, sizeof name, "SBCL%s%s", *runtime.version ? " " : "", runtime.version);
  report_property("vm", name);
  report_property("line_precision", "blocks and calls");

  struct buffer records = {0};
  struct record_symbol symbol = {
      .address = runtime.start, .size = runtime.end - runtime.start, .category = CATEGORY_RUNTIME};
  describe_symbol(&records, symbol, text_of(""));
  for (size_t i = 0; i < runtime.role_count; i++) {
    symbol.address = runtime.roles[i].start;
    symbol.size = runtime.roles[i].end - symbol.address;
    symbol.flags = named_roles[i].flags;
    if (symbol.size && symbol.flags)
      describe_symbol(&records, symbol, text_of(named_roles[i].name));
  }
  report_retained(hash_word(RECORD_SYMBOL, runtime.start), RETAIN_ALWAYS, &records);
  buffer_free(&records);
}
