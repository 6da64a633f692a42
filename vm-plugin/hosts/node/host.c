/* Node: has V8 write a jitdump. The flags go straight to V8 before main, so the program sees none
 * of them in its arguments or environment. */
#include "vm-plugin/host.h"

#include "protocol/base/clock.h"
#include "vm-plugin/code/announced.h"
#include "vm-plugin/code/switches.h"
#include "vm-plugin/hosts/node/builtins.h"
#include "vm-plugin/output/standing.h"
#include "vm-plugin/stack/walk_frame_pointers.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NODE_START "_ZN4node5StartEiPPc"
#define V8_SET_FLAGS "_ZN2v82V818SetFlagsFromStringEPKc"
#define DUMP_SUFFIX ".dump"

enum { EAGER_LOOKS = 10 };

typedef void set_flags_function(const char *flags);

static const void *_Atomic inside_v8;

/* Whether a word is one of `options`, with any value. Node takes _ for -. */
static bool is_among(struct text word, const char *const *options) {
  for (; *options; options++) {
    size_t at = 0;
    while ((*options)[at] && at < word.size &&
           (*options)[at] == (word.data[at] == '_' ? '-' : word.data[at]))
      at++;
    if ((*options)[at] == '*' || (!(*options)[at] && (at == word.size || word.data[at] == '=')))
      return true;
  }
  return false;
}

/* Only Node knows which options take a value, so its own are taken to end at a word that is
 * neither an option nor follows one. */
static bool is_given(char **arguments, const char *const *options) {
  for (char **at = arguments + !!*arguments; *at && strcmp(*at, "--") != 0; at++) {
    if (**at != '-' && (at == arguments + 1 || *at[-1] != '-')) break;
    if (is_among(text_of(*at), options)) return true;
  }
  for (const char *at = getenv("NODE_OPTIONS"); at && *at; at += strspn(at, " \"")) {
    struct text word = {at, strcspn(at, " \"")};
    if (is_among(word, options)) return true;
    at += word.size;
  }
  return false;
}

#define IS_GIVEN(arguments, ...) is_given(arguments, (const char *const[]){__VA_ARGS__, NULL})

/* V8 writes the dump in the working directory, where the program would find it. So that name is a
 * link to a file in /tmp, and V8 is told to remove the name as soon as it has opened it. */
static bool divert_dump(void) {
  char folder[PATH_MAX], link[PATH_MAX + 32], dump[64];
  if (!getcwd(folder, sizeof folder)) return false;
  (void)snprintf(link, sizeof link, "%s/jit-%d.dump", folder, getpid());
  (void)snprintf(dump, sizeof dump, "/tmp/jit-%d-XXXXXX" DUMP_SUFFIX, getpid());
  int descriptor = mkstemps(dump, sizeof DUMP_SUFFIX - 1);
  if (descriptor < 0) return false;
  close(descriptor);
  switches_add_stray(dump);
  if (symlink(dump, link) != 0) return false;
  switches_add_stray(link);
  announced_expect_dump(dump);
  return true;
}

static const char *choose_output(set_flags_function *set_flags) {
  if (divert_dump()) {
    set_flags("--perf-prof-delete-file");
    return "--perf-prof";
  }
  if (!switches_make_perf_map()) return NULL;
  report_note("switches", "Node cannot make its jitdump in the working directory, so its code has "
                          "names but no lines.");
  return "--perf-basic-prof";
}

static void preload(char **arguments) {
  set_flags_function *set_flags =
      switches_find(NODE_START) ? (set_flags_function *)switches_find(V8_SET_FLAGS) : NULL;
  if (!set_flags) return;
  inside_v8 = (const void *)set_flags;
  switches_name_vm("Node", inside_v8);
  frame_pointers_trust();
  if (IS_GIVEN(arguments, "--perf-prof", "--perf-basic-prof*")) return;
  /* V8 refuses our flags beside the first two, and a snapshot holds the flags that built it. */
  if (IS_GIVEN(arguments, "--jitless", "--lite-mode", "--build-snapshot*", "--snapshot-blob")) {
    report_note("switches", "Node was not asked to name its code, since that does not go with "
                            "--jitless, --lite-mode or a snapshot of your own.");
    return;
  }
  const char *output = choose_output(set_flags);
  if (!output) return;
  /* Either flag also begins V8's log, which is only wanted if the user asked for it. + is a
   * temporary file; given /dev/null, V8 would log to stdout. */
  if (!IS_GIVEN(arguments, "--prof*", "--log*", "--no-log*", "--ll-prof"))
    set_flags("--no-logfile-per-isolate --logfile=+");
  char flags[80];
  (void)snprintf(flags, sizeof flags, "%s --interpreted-frames-native-stack", output);
  set_flags(flags);
  switches_tell(flags);
}

/* The first copy comes as Node starts, and one more with each worker. */
static void upkeep(bool is_last) {
  static uint64_t looks, due;
  if (!inside_v8 || is_last || clock_now() < due) return;
  builtins_find_copies(inside_v8);
  if (builtins_copy_count || ++looks > EAGER_LOOKS) due = clock_now() + SECOND;
}

static const struct host node_host = {"node", .preload = preload, .upkeep = upkeep,
                                      .visit = builtins_visit};
HOST(node_host);
