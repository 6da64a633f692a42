/* Ruby: has YJIT and ZJIT name their code. On a command line the switch would also turn the JIT on,
 * so it goes straight to the JIT's parser of options. It then holds however and whenever the JIT is
 * turned on, and the program sees nothing of it. The generated code stays as it is. */
#include "vm-plugin/kit/host.h"
#include "vm-plugin/hosts/ruby/perf_map.h"
#include "vm-plugin/hosts/ruby/yjit.h"
#include "vm-plugin/kit/activities.h"
#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/fault_exits.h"
#include "vm-plugin/kit/runtime.h"
#include "vm-plugin/kit/vm_switches.h"

#include <stdlib.h>

#define JIT_IS_OFF                                                                                 \
  "Ruby's JIT is off or has compiled nothing, so Ruby's methods have no names. To turn it on, "    \
  "give "                                                                                          \
  "ruby --yjit, or set RUBY_YJIT_ENABLE=1."

/* As from switches_release_of. */
enum { OLDEST_TRIED = 303 /* the first with the switch */, NEWEST_TRIED = 400 };

typedef bool option_parser(const char *option);

static const void *_Atomic inside_ruby;

static enum category classify(const char *name) {
  static const char *const collector[] = {"garbage_collect", "gc_start", "gc_rest", "gc_continue",
                                          "gc_marks",        "gc_sweep", NULL};
  static const char *const compiler[] = {"_ZN4yjit4core15branch_stub_hit",
                                         "_ZN4yjit4core14entry_stub_hit",
                                         "_ZN4zjit7codegen17function_stub_hit",
                                         "rb_yjit_compile_iseq",
                                         "rb_yjit_iseq_gen_entry_point",
                                         "rb_zjit_iseq_gen_entry_point",
                                         NULL};
  return symbol_begins_with_any(name, collector)  ? CATEGORY_GC
         : symbol_begins_with_any(name, compiler) ? CATEGORY_COMPILER
                                                  : CATEGORY_NONE;
}

static void mark_function(void *library, const char *name, uint64_t start, uint64_t size) {
  if (symbol_begins_with_any(name, (const char *[]){"fiber_entry", "co_start", NULL}))
    host_mark_outermost(start, size);
  if (text_has_prefix(text_of(name), "vm_exec_core"))
    runtime_mark(
        library,
        (struct record_symbol){.address = start, .size = size, .category = CATEGORY_INTERPRETER},
        "");
}

static void upkeep(bool is_last) {
  (void)is_last;
  struct runtime_library library;
  const void *inside = inside_ruby ? atomic_exchange(&inside_ruby, NULL) : NULL;
  if (!inside || !runtime_at((uintptr_t)inside, &library)) return;
  activities_find(&ruby_activities, inside, classify);
  runtime_mark_whole(&library);
  runtime_each_function(&library, mark_function, &library);
  runtime_report(&library);
}

static bool has_own_switch(char **arguments) {
  const char *variable = getenv("RUBYOPT");
  bool has_switch = variable && strstr(variable, "jit-perf");
  for (; *arguments && !has_switch; arguments++)
    has_switch = text_has_prefix(text_of(*arguments), "--yjit-perf") ||
                 text_has_prefix(text_of(*arguments), "--zjit-perf");
  return has_switch;
}

/* A parser refuses what it does not know. In Ruby 3.3, "map" is what "iseq" is later. */
static void add_switch(const struct runtime_library *ruby, unsigned long release) {
  option_parser *parse_yjit = (option_parser *)runtime_symbol("rb_yjit_parse_option");
  option_parser *parse_zjit = (option_parser *)runtime_symbol("rb_zjit_parse_option");
  bool is_first = release == OLDEST_TRIED;
  if (!parse_yjit) {
    switches_report_not_added("this build of Ruby has no YJIT, or hides its options. If it has, "
                              "give ruby --yjit-perf");
  } else if (!perf_map_divert(ruby) || !parse_yjit(is_first ? "perf=map" : "perf=iseq")) {
    switches_report_not_added("this build of YJIT is not as vmscope knows it. To try it, give ruby "
                              "--yjit-perf");
  } else {
    bool has_zjit = parse_zjit && parse_zjit("perf");
    perf_map_expect();
    switches_report_added(is_first   ? "--yjit-perf=map"
                          : has_zjit ? "--yjit-perf=iseq --zjit-perf"
                                     : "--yjit-perf=iseq");
    code_map_note_silence(JIT_IS_OFF, JIT_IS_OFF);
  }
}

static void preload(char **arguments) {
  const void *inside = runtime_symbol("ruby_process_options");
  const char *name = inside ? runtime_symbol("ruby_version") : NULL;
  struct runtime_library library;
  if (!name || !runtime_at((uintptr_t)inside, &library)) return;
  runtime_name_vm("Ruby", inside);
  inside_ruby = inside;
  fault_exits_follow(&library);
  yjit.ruby_start = library.start;
  yjit.ruby_end = library.end;
  unsigned long release = switches_release_of(name);
  if (has_own_switch(arguments)) return;
  if (release < OLDEST_TRIED)
    switches_report_not_added("Ruby %.20s cannot. That needs YJIT, and Ruby 3.3 or later", name);
  else if (release > NEWEST_TRIED)
    switches_report_not_added("Ruby %.20s is newer than 4.0, and might print more than it does "
                              "alone. To try it, give ruby --yjit-perf",
                              name);
  else
    add_switch(&library, release);
}

static const struct host ruby_host = {"ruby", .preload = preload, .upkeep = upkeep,
                                      .visit = ruby_visit};
HOST(ruby_host);
