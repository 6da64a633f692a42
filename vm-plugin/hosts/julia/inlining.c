#include "vm-plugin/hosts/julia/inlining.h"

#include "protocol/base/containers.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/runtime.h"

#include <stdlib.h>
#include <unistd.h>

#define SHARED "/share/julia/"

/* jl_frame_t. Its array and its texts are from malloc. */
struct julia_frame {
  char *function, *file;
  int line;
  void *instance;
  int is_from_c, is_inlined;
};

typedef int frame_finder(struct julia_frame **frames, size_t address, int skips_c,
                         int skips_inlined);

/* All under LOCK_UPKEEP. */
static frame_finder *find_frames;
static pid_t first_pid;
static char *shared_folder;
static struct buffer lines;
static struct buffer owned; /* pointers to what `lines` refers to */

void inlining_begin(const char *runtime) {
  find_frames = (frame_finder *)runtime_symbol("jl_getFunctionInfo");
  first_pid = getpid();
  struct buffer path = {0};
  buffer_format(&path, "%.*s../.." SHARED, (int)(basename(runtime) - runtime), runtime);
  shared_folder = realpath(buffer_string(&path), NULL);
  buffer_free(&path);
}

/* Returns NULL when out of memory, and has then freed it. */
static void *own(void *memory) {
  void **place = buffer_extend(&owned, sizeof memory);
  if (place)
    *place = memory;
  else
    free(memory);
  return place ? memory : NULL;
}

/* Base's files have bare names, and the standard library's those from where it was built. */
static struct text find_file(const char *file) {
  const char *shared = strstr(file, SHARED "stdlib/");
  char *found = NULL;
  if (!shared_folder || (*file == '/' ? !shared : !strstr(file, ".jl"))) return text_of(file);
  if (text_has_prefix(text_of(file), "./")) file += strlen("./");
  if (asprintf(&found, "%s/%s%s", shared_folder, shared ? "" : "base/",
               shared ? shared + strlen(SHARED) : file) < 0)
    return text_of(file);
  return text_of(own(found) ?: "");
}

/* The frames are innermost first, and the last is the code's own function. */
static bool add_line(uint64_t address, struct load *load) {
  struct julia_frame *frames = NULL;
  int count = find_frames(&frames, address, true, false);
  if (!own(frames)) return false;
  for (int i = 0; i < count; i++) {
    frames[i].function = own(frames[i].function);
    frames[i].file = own(frames[i].file);
  }
  struct inlined *calls = count > 0 ? own(calloc((size_t)count, sizeof *calls)) : NULL;
  if (!calls) return false;
  for (int i = 0; i + 1 < count; i++) {
    const char *name = frames[i].function ?: "";
    if (!*name) return false;
    calls[i] =
        (struct inlined){{{name, strcspn(name, ";")}, .file = find_file(frames[i].file ?: "")},
                         i + 2 < count ? &calls[i + 1] : NULL,
                         .call_line = frames[i + 1].line > 0 ? (uint32_t)frames[i + 1].line : 0};
  }
  if (!load->file.size && frames[count - 1].file) load->file = find_file(frames[count - 1].file);
  struct load_line line = {address, frames->line > 0 ? (uint32_t)frames->line : 0,
                           .inlined = count > 1 ? calls : NULL};
  buffer_add(&lines, &line, sizeof line);
  return true;
}

/* LLVM's own objects are about to be destroyed. */
static void stop_asking(void) {
  lock(LOCK_UPKEEP);
  find_frames = NULL;
  unlock(LOCK_UPKEEP);
}

/* In a forked child, Julia's lock may be held by a thread that is not there. */
void inlining_amend(struct load *load) {
  for (EACH_ITEM(void *, memory, owned)) free(*memory);
  buffer_reset(&owned);
  buffer_reset(&lines);
  if (!find_frames || !load->line_count || getpid() != first_pid) return;
  struct load amended = *load;
  uint64_t bias = load->lines->address - load->address;
  if (bias != 0 && bias != DUMP_LINE_BIAS) return;
  for (size_t i = 0; i < load->line_count; i++) {
    uint64_t address = load->lines[i].address - bias;
    if (address - load->address < load->size && !add_line(address, &amended)) return;
  }
  static bool will_stop;
  will_stop = will_stop || atexit(stop_asking) == 0;
  if (lines.failed || !amended.file.size) return;
  amended.lines = ITEMS(lines, struct load_line);
  amended.line_count = ITEM_COUNT(lines, struct load_line);
  amended.has_stacks = true;
  *load = amended;
}
