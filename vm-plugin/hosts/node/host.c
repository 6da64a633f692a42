/* Node: has V8 write a jitdump, and a log for what that lacks. The flags go straight to V8 before
 * main, so the program sees none of them in its arguments or environment. */
#include "vm-plugin/kit/host.h"
#include "protocol/base/clock.h"
#include "vm-plugin/hosts/node/activities.h"
#include "vm-plugin/hosts/node/builtins.h"
#include "vm-plugin/hosts/node/cache.h"
#include "vm-plugin/hosts/node/log.h"
#include "vm-plugin/hosts/node/positions.h"
#include "vm-plugin/hosts/node/script.h"
#include "vm-plugin/hosts/node/visit.h"
#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/file_claim.h"
#include "vm-plugin/kit/runtime.h"
#include "vm-plugin/kit/vm_switches.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NODE_START "_ZN4node5StartEiPPc"
#define V8_SET_FLAGS "_ZN2v82V818SetFlagsFromStringEPKc"
#define V8_GET_VERSION "_ZN2v82V810GetVersionEv"
#define DUMP_FOLDER "/tmp"
#define LINK_PATIENCE (2 * SECOND)

/* As from release_of. V8 aborts over a flag or file that it dislikes, so only the releases that
 * the tests run, and those between them, get any. */
enum { OLDEST_TRIED = 904 /* Node 16 */, FIRST_WITH_PATH = 1204 /* 22 */, NEWEST_TRIED = 1406 };

enum { DUMP_PATH_SIZE = 64 };
enum { NODE_20 = 1103 };

enum { EAGER_SEARCHES = 10 };

typedef void set_flags_function(const char *flags);
typedef const char *version_function(void);

static const void *_Atomic inside_v8;
static bool is_before_20;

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

static bool is_in_text(const char *text, const char *const *options) {
  static const char separators[] = " \t\r\n\"'`=";
  for (const char *at = text; at && *at; at += strspn(at, separators)) {
    struct text word = {at, strcspn(at, separators)};
    if (is_among(word, options)) return true;
    at += word.size;
  }
  return false;
}

/* A pipe can be read only once, and is left to Node. */
static bool is_in_environment_file(const char *path, const char *const *options) {
  struct stat status;
  FILE *file =
      path && stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
  if (!file) return false;
  char *line = NULL;
  bool is_found = false;
  for (size_t size = 0; !is_found && getline(&line, &size, file) > 0;) {
    line[strcspn(line, "#")] = '\0';
    is_found = is_in_text(strstr(line, "NODE_OPTIONS"), options);
  }
  free(line);
  (void)fclose(file);
  return is_found;
}

/* Only Node knows which options take a value, so its own are taken to end at a word that is
 * neither an option nor follows one. */
static bool is_given(char **arguments, const char *const *options) {
  const char *variable = getenv("NODE_OPTIONS");
  for (char **at = arguments + !!*arguments; *at && strcmp(*at, "--") != 0; at++) {
    if (**at != '-' && (at == arguments + 1 || *at[-1] != '-')) break;
    if (is_among(text_of(*at), options)) return true;
    const char *value = strchr(*at, '=');
    if (!variable && text_has_prefix(text_of(*at), "--env-file") &&
        is_in_environment_file(value ? value + 1 : at[1], options))
      return true;
  }
  return is_in_text(variable, options);
}

#define IS_GIVEN(arguments, ...) is_given(arguments, (const char *const[]){__VA_ARGS__, NULL})

/* V8 14.6.202.34-node.34 is 1406. Returns 0 for a V8 that is not Node's own, such as Electron's. */
static unsigned long release_of(const char *version) {
  char *rest;
  unsigned long major = strtoul(version, &rest, 10);
  if (*rest != '.' || !strstr(rest, "-node.")) return 0;
  return major * 100 + strtoul(rest + 1, NULL, 10);
}

/* An older V8 writes the dump in the working directory, where the program would find it. So that
 * name is a link, and V8 is told to remove the name as soon as it has opened it. A Node with our
 * pid in another pid namespace may be at that point just now. */
static bool link_from_working_directory(const char *dump) {
  char folder[PATH_MAX], link[PATH_MAX + 32];
  if (!getcwd(folder, sizeof folder)) return false;
  (void)snprintf(link, sizeof link, "%s/jit-%d.dump", folder, getpid());
  struct stat other;
  for (uint64_t end = clock_now() + LINK_PATIENCE; symlink(dump, link) != 0; usleep(2000)) {
    if (errno != EEXIST || clock_now() > end) return false;
    bool is_old =
        lstat(link, &other) == 0 && (!S_ISLNK(other.st_mode) || time(NULL) - other.st_ctime > 5);
    if (is_old) return false;
  }
  switches_remove_at_exit(link);
  return true;
}

/* The link needs another name than the dump, since the working directory may be that folder. */
static bool make_dump(char dump[DUMP_PATH_SIZE], const char *folder, bool takes_path) {
  (void)snprintf(dump, DUMP_PATH_SIZE, "%s/jit-%d%s.dump", folder, getpid(),
                 takes_path ? "" : "-v8");
  return switches_make_jitdump(dump);
}

static bool divert_dump(set_flags_function *set_flags, unsigned long release) {
  bool takes_path = release >= FIRST_WITH_PATH;
  char dump[DUMP_PATH_SIZE], flag[DUMP_PATH_SIZE], spare[] = DUMP_FOLDER "/vmscope-XXXXXX";
  const char *folder = DUMP_FOLDER;
  bool is_made = make_dump(dump, folder, takes_path);
  if (!is_made && file_is_claimed_by_another(dump) && (folder = mkdtemp(spare))) {
    is_made = make_dump(dump, folder, takes_path);
    switches_remove_at_exit(folder);
  }
  if (!is_made || (!takes_path && !link_from_working_directory(dump))) return false;
  (void)snprintf(flag, sizeof flag, "--perf-prof-path=%s", folder);
  set_flags(takes_path ? flag : "--perf-prof-delete-file");
  code_map_expect_temporary(dump);
  return true;
}

static const char *choose_output(set_flags_function *set_flags, unsigned long release) {
  if (divert_dump(set_flags, release)) return "--perf-prof";
  if (!switches_make_perf_map()) return NULL;
  report_note("switches", "Node cannot make its jitdump, so its code has names but no lines. That "
                          "needs a /tmp without noexec and, before Node 22, a working directory "
                          "that it can write to.");
  return "--perf-basic-prof";
}

/* In Node, only V8's log asks for one. */
static FILE *temporary_file(const void *caller) {
  struct runtime_library v8;
  bool is_log = runtime_at((uintptr_t)inside_v8, &v8) && (uintptr_t)caller >= v8.start &&
                (uintptr_t)caller < v8.end;
  return is_log ? log_open(is_before_20) : NULL;
}

static void ask_for_positions(set_flags_function *set_flags, unsigned long release) {
  if (!script_find_layout()) return;
  set_flags("--log-code --no-log-source-code");
  is_before_20 = release < NODE_20;
  if (!is_before_20) set_flags("--log-source-position"); /* earlier, --log-code implies it */
  cache_find_functions();
  host_temporary_file = temporary_file;
}

static void amend(struct load *load) {
  builtins_amend(inside_v8, load);
  positions_amend(load);
}

static void preload(char **arguments) {
  set_flags_function *set_flags =
      runtime_symbol(NODE_START) ? (set_flags_function *)runtime_symbol(V8_SET_FLAGS) : NULL;
  if (!set_flags) return;
  inside_v8 = (const void *)set_flags;
  runtime_name_vm("Node", inside_v8);
  host_trust_frame_pointers();
  code_map_set_amender(amend);
  version_function *get_version = (version_function *)runtime_symbol(V8_GET_VERSION);
  const char *version = get_version ? get_version() : "of an unknown version";
  unsigned long release = release_of(version);
  bool is_tried = release >= OLDEST_TRIED && release <= NEWEST_TRIED;
  if (IS_GIVEN(arguments, "--perf-prof", "--perf-basic-prof", "--perf-basic-prof-only-functions")) {
    if (!is_tried) switches_report_untried("V8", version, "that of Node 16 to 26");
    code_map_note_silence(
        "Node has announced no code where vmscope looks, so generated code has no "
        "names. Leave out your own --perf switches.",
        NULL);
    return;
  }
  if (!is_tried) {
    switches_report_not_added(
        "V8 %s is not that of Node 16 to 26, and might refuse. To try it, give "
        "--perf-prof --interpreted-frames-native-stack yourself",
        version);
    return;
  }
  /* V8 refuses our flags beside the first three, and a snapshot holds the flags that built it. */
  if (IS_GIVEN(arguments, "--jitless", "--lite-mode", "--disallow-unsafe-flags",
               "--build-snapshot*", "--snapshot-blob")) {
    switches_report_not_added(
        "that does not go with --jitless, --lite-mode, --disallow-unsafe-flags or a "
        "snapshot of your own");
    return;
  }
  if (IS_GIVEN(arguments, "--perf-prof-path", "--perf-basic-prof-path")) {
    switches_report_not_added(
        "it might fail to write to the folder that you named. Add --perf-prof");
    return;
  }
  const char *output = choose_output(set_flags, release);
  if (!output) return;
  /* Either flag also begins V8's log, which only gets a name if the user asked for it. + is a
   * temporary file; given /dev/null, V8 would log to stdout. */
  if (!IS_GIVEN(arguments, "--prof*", "--log*", "--no-log*", "--ll-prof")) {
    set_flags("--no-logfile-per-isolate --logfile=+");
    if (strcmp(output, "--perf-prof") == 0) ask_for_positions(set_flags, release);
  }
  char flags[80];
  (void)snprintf(flags, sizeof flags, "%s --interpreted-frames-native-stack", output);
  set_flags(flags);
  switches_report_added(flags);
}

/* The first copy comes as Node starts, and one more with each worker. */
static void upkeep(bool is_last) {
  static uint64_t searches, due;
  static bool has_activities;
  if (!inside_v8 || is_last || clock_now() < due) return;
  if (!has_activities) activities_find(&v8_activities, inside_v8, v8_activity_of);
  has_activities = true;
  builtins_find_copies(inside_v8);
  if (builtins_copy_count || ++searches > EAGER_SEARCHES) due = clock_now() + SECOND;
}

static const struct host node_host = {"node", .preload = preload, .upkeep = upkeep,
                                      .visit = node_visit};
HOST(node_host);
