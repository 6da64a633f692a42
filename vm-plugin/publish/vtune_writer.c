/* Intel's JIT profiling API: we are the JIT, and call the collector that VTune names. */
#include "vm-plugin/publish/writer.h"

#include "protocol/base/error.h"
#include "protocol/code_maps/ijit_format.h"
#include "protocol/stream/options.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { LEAST_ID = 1000 };

typedef int notify_function(int event, void *data);
static notify_function *_Atomic notify;

static vmscope_status begin(void) {
  if (notify) return VMSCOPE_OK;
  const char *path = secure_getenv(VTUNE_VARIABLE);
  if (!path) return error_set(VMSCOPE_SYSTEM, "the program has unset " VTUNE_VARIABLE);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return error_set(VMSCOPE_SYSTEM, "cannot load VTune's collector: %s", dlerror());
  int (*initialize)(void) = (int (*)(void))dlsym(library, "Initialize");
  notify_function *found = (notify_function *)dlsym(library, "NotifyEvent");
  dlerror();
  if (!initialize || !found)
    return error_set(VMSCOPE_SYSTEM, "%s is not a collector: it lacks Initialize or NotifyEvent",
                     path);
  if (initialize() != IJIT_SAMPLING_ON)
    return error_set(VMSCOPE_SYSTEM, "the collector %s says that no profiler is running", path);
  notify = found;
  return VMSCOPE_OK;
}

static void add_line(struct buffer *lines, uint32_t end, uint32_t line) {
  struct ijit_line *last = lines->size ? (struct ijit_line *)(lines->data + lines->size) - 1 : NULL;
  if (last && last->line == line)
    last->end = end;
  else if (end)
    buffer_add(lines, &(struct ijit_line){end, line}, sizeof(struct ijit_line));
}

/* A method has one file, so code inlined from another stands at the line of its call. Moved code
 * keeps its id, which makes the two places one method. */
static void add(struct buffer *out, const struct announcement *code) {
  uint32_t size = (uint32_t)code->bytes.size;
  for (size_t i = 0; i < code->line_count; i++) {
    if (i == 0) add_line(out, code->lines[0].offset, 0);
    add_line(out, i + 1 < code->line_count ? code->lines[i + 1].offset : size,
             code->lines[i].own_file_line);
  }
  size_t name_at = out->size;
  announcement_add_text(out, code->name, '\0');
  size_t file_at = out->size;
  announcement_add_text(out, code->file, '\0');
  if (out->failed) return;
  struct ijit_load load = {.id = (uint32_t)(code->id % (UINT32_MAX - LEAST_ID)) + LEAST_ID,
                           .name = out->data + name_at,
                           .address = (const void *)code->address,
                           .size = size,
                           .line_count = (uint32_t)(name_at / sizeof(struct ijit_line)),
                           .lines = name_at ? (const struct ijit_line *)out->data : NULL,
                           .file = code->file.size ? out->data + file_at : NULL};
  notify(IJIT_LOAD, &load);
  out->size = 0;
}

static void end(void) { notify(IJIT_SHUTDOWN, NULL); }

const struct writer vtune_writer = {NULL, begin, add, end};
