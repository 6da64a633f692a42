/* Any JIT that uses Intel's JIT profiling API, to which we are the collector.
 *
 * A load is reported at once. Inlined methods may follow it, so the latest loads are kept, and one
 * that has gained some is reported again in its own place. */
#include "vm-plugin/kit/host.h"
#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/map.h"
#include "vm-plugin/hosts/ijit/entry.h"
#include "vm-plugin/kit/code.h"
#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/runtime.h"

#include <errno.h>
#include <stdlib.h>

/* ---- Methods ---- */

/* Copies of what a JIT passed for a method, and the one line table that a method and those inlined
 * in it come to. */

struct method {
  uint32_t id, parent; /* `parent` is 0 unless it is inlined */
  uint64_t address, size, time;
  struct inlined self; /* its caller is set by method_lines */
  struct text bytes;   /* none if it is inlined */
  const struct ijit_line *lines;
  size_t line_count;
  bool has_new_inlines;
};

static inline bool method_holds(const struct method *method, uint64_t address) {
  return address - method->address < method->size;
}

static struct text bounded(const char *name) {
  return name ? (struct text){name, strnlen(name, LOAD_MAX_NAME)} : text_of("");
}

static struct text append(char **end, struct text text) {
  struct text copy = {*end, text.size};
  if (text.size) *end = mempcpy(*end, text.data, text.size);
  return copy;
}

/* One block, to be freed. NULL if the code cannot be read, or when out of memory. */
static struct method *method_copy(const struct ijit_inline *given) {
  if (!given->size || given->size > CODE_MAX_SIZE ||
      !memory_is_readable((uintptr_t)given->address, given->size))
    return NULL;
  struct text name = bounded(given->name), owner = bounded(given->class_name);
  struct text file = bounded(given->file), joint = text_of("::");
  if (!owner.size || memmem(name.data, name.size, owner.data, owner.size))
    owner.size = joint.size = 0;
  struct text bytes = {given->address, given->parent ? 0 : given->size};
  struct text lines = {(const char *)given->lines,
                       given->lines ? given->line_count * sizeof *given->lines : 0};
  struct method *method = malloc(sizeof *method + lines.size + bytes.size + file.size + owner.size +
                                 joint.size + name.size);
  if (!method) return NULL;
  *method =
      (struct method){given->id,   given->parent, (uintptr_t)given->address,
                      given->size, clock_now(),   .line_count = lines.size / sizeof *given->lines};
  char *end = (char *)(method + 1);
  method->lines = (const struct ijit_line *)append(&end, lines).data;
  method->bytes = append(&end, bytes);
  method->self.function.file = append(&end, file);
  method->self.function.name = (struct text){end, owner.size + joint.size + name.size};
  append(&end, owner);
  append(&end, joint);
  append(&end, name);
  return method;
}

static uint32_t line_at(const struct method *method, uint64_t address) {
  size_t at =
      PARTITION_POINT(i, method->line_count, method->lines[i].end <= address - method->address);
  return at < method->line_count ? method->lines[at].line : 0;
}

/* `family` has each method after its caller, so the last that holds an address is the innermost. */
static void add_line(const struct buffer *family, uint64_t address, struct buffer *lines) {
  const struct method *const *first = (const struct method *const *)family->data;
  const struct method *const *at = first + family->size / sizeof(struct method *) - 1;
  while (at > first && !method_holds(*at, address)) at--;
  struct load_line line = {address, line_at(*at, address),
                           .inlined = at > first ? &(*at)->self : NULL};
  buffer_add(lines, &line, sizeof line);
}

/* Appends the load_lines of `method`. Of `inlines`, those that are NULL or not in it are ignored.
 */
static void method_lines(const struct method *method, struct method *const *inlines, size_t count,
                         struct buffer *lines) {
  enum { MEMBER = sizeof(struct method *) };
  struct buffer family = {0};
  buffer_add(&family, (const void *)&method, MEMBER);
  for (size_t at = 0; at < family.size / MEMBER && family.size / MEMBER <= count; at++) {
    const struct method *caller = ((const struct method **)family.data)[at];
    for (size_t i = 0; i < count; i++) {
      struct method *callee = inlines[i];
      if (!callee || callee == caller || callee->parent != caller->id ||
          !method_holds(caller, callee->address))
        continue;
      callee->self.caller = at ? &caller->self : NULL;
      buffer_add(&family, (const void *)&callee, MEMBER);
    }
  }
  bool has_lines = !family.failed && (family.size > MEMBER || method->line_count);
  for (size_t at = 0; has_lines && at < family.size / MEMBER; at++) {
    const struct method *member = ((const struct method **)family.data)[at];
    add_line(&family, member->address, lines);
    for (size_t i = 0; i < member->line_count; i++)
      add_line(&family, member->address + member->lines[i].end, lines);
    add_line(&family, member->address + member->size, lines);
  }
  buffer_free(&family);
}

/* ---- Events ---- */

enum { RECENT_LOADS = 16, RECENT_INLINES = 2048, PRUNE_LEAST = 1024 };

/* The code that was reported for one method id. */
struct piece {
  uint64_t code;
  struct piece *next;
};

/* All under LOCK_HOSTS. */
static struct method *loads[RECENT_LOADS], *inlines[RECENT_INLINES];
static size_t load_count, inline_count;
static struct map pieces; /* by method id */
static size_t piece_count, prune_at = PRUNE_LEAST;
static _Atomic bool has_new_inlines;

/* Many JITs reuse their memory without reporting an unload, so dead pieces pile up. */
static void prune_pieces(void) {
  for (size_t i = 0; i < pieces.capacity;) {
    struct map_entry *entry = &pieces.entries[i];
    struct piece *first = (struct piece *)(uintptr_t)entry->value;
    for (struct piece **link = &first, *piece; (piece = *link);) {
      if (code_is_alive(piece->code)) {
        link = &piece->next;
        continue;
      }
      *link = piece->next;
      free(piece);
      piece_count--;
    }
    if (first) entry->value = (uintptr_t)first;
    if (first || !entry->value)
      i++;
    else
      map_remove(&pieces, entry->key); /* which may move another entry here */
  }
  prune_at = 2 * piece_count + PRUNE_LEAST;
}

static void report(struct method *method) {
  struct buffer lines = {0};
  method->has_new_inlines = false;
  method_lines(method, inlines, inline_count < RECENT_INLINES ? inline_count : RECENT_INLINES,
               &lines);
  struct load load = {.time = method->time,
                      .address = method->address,
                      .size = method->size,
                      .name = method->self.function.name,
                      .file = method->self.function.file,
                      .bytes = method->bytes,
                      .lines = (const struct load_line *)lines.data,
                      .line_count = lines.failed ? 0 : lines.size / sizeof *load.lines};
  uint64_t code = code_map_report_load(&load);
  buffer_free(&lines);
  struct piece *piece = malloc(sizeof *piece);
  if (piece) *piece = (struct piece){code, map_get_pointer(&pieces, method->id)};
  if (!piece || !map_put_pointer(&pieces, method->id, piece))
    free(piece);
  else if (++piece_count > prune_at)
    prune_pieces();
}

static void report_new_inlines(void) {
  if (!atomic_exchange(&has_new_inlines, false)) return;
  for (size_t i = 0; i < RECENT_LOADS; i++)
    if (loads[i] && loads[i]->has_new_inlines) report(loads[i]);
}

/* What was inlined in a load goes with it, so that later code at its address does not get that. */
static void forget_load(struct method **load) {
  for (size_t i = 0; *load && i < inline_count && i < RECENT_INLINES; i++) {
    if (!inlines[i] || !method_holds(*load, inlines[i]->address)) continue;
    free(inlines[i]);
    inlines[i] = NULL;
  }
  free(*load);
  *load = NULL;
}

static int add(const struct ijit_inline *given) {
  struct method *method = method_copy(given);
  if (!method) {
    report_note("ijit", "The JIT reported code that is empty, unreadable or larger than 8 MB; that "
                        "code has no name.");
    return 0;
  }
  if (method->parent) {
    struct method **slot = &inlines[inline_count++ % RECENT_INLINES];
    free(*slot);
    *slot = method;
    for (size_t i = 0; i < RECENT_LOADS; i++)
      if (loads[i] && method_holds(loads[i], method->address))
        has_new_inlines = loads[i]->has_new_inlines = true;
    return 1;
  }
  report_new_inlines();
  report(method);
  for (size_t i = 0; i < RECENT_LOADS; i++) {
    if (!loads[i] ||
        !(method_holds(method, loads[i]->address) || method_holds(loads[i], method->address)))
      continue;
    free(loads[i]);
    loads[i] = NULL;
  }
  struct method **slot = &loads[load_count++ % RECENT_LOADS];
  forget_load(slot);
  *slot = method;
  return 1;
}

static int update(uint32_t id, bool is_unloaded) {
  report_new_inlines();
  for (size_t i = 0; i < RECENT_LOADS; i++)
    if (is_unloaded && loads[i] && loads[i]->id == id) forget_load(&loads[i]);
  const struct piece *first = map_get_pointer(&pieces, id);
  for (const struct piece *piece = first; piece; piece = piece->next)
    if (code_is_alive(piece->code))
      (is_unloaded ? vmscope_code_remove : vmscope_code_change)(piece->code);
  return first != NULL;
}

#define AS_INLINE(load)                                                                            \
  (&(struct ijit_inline){(load)->id, 0, (load)->name, (load)->address, (load)->size,               \
                         (load)->line_count, (load)->lines, (load)->class_name, (load)->file})

static int dispatch(int event, const void *data) {
  switch (data || event == IJIT_SHUTDOWN ? event : 0) {
  case IJIT_LOAD: return add(AS_INLINE((const struct ijit_load *)data));
  case IJIT_LOAD_V2:
  case IJIT_LOAD_V3: return add(AS_INLINE((const struct ijit_load_v2 *)data));
  case IJIT_INLINE: return ((const struct ijit_inline *)data)->parent ? add(data) : 0;
  case IJIT_UNLOAD:
  case IJIT_UPDATE: return update(*(const uint32_t *)data, event == IJIT_UNLOAD);
  case IJIT_SHUTDOWN: report_new_inlines(); return 1;
  default: return 0;
  }
}

static int notify(int event, const void *data) {
  if (sandbox_keeps_us_out()) return 0;
  int saved_errno = errno;
  lock(LOCK_HOSTS);
  int result = dispatch(event, data);
  unlock(LOCK_HOSTS);
  errno = saved_errno;
  return result;
}

/* `vmscope run` names our collector to every program, where VTune would name its own. When the
 * recorder itself calls it, to publish code to VTune, it must learn that VTune is not there. */
static int initialize(const void *caller) {
  struct runtime_library theirs, ours;
  bool is_recorder = runtime_at((uintptr_t)caller, &theirs) &&
                     runtime_at((uintptr_t)initialize, &ours) && theirs.start == ours.start;
  return is_recorder && host_run_omits_vtune() ? 0 : IJIT_SAMPLING_ON;
}

static void upkeep(bool is_last) {
  (void)is_last;
  if (!has_new_inlines) return;
  lock(LOCK_HOSTS);
  report_new_inlines();
  unlock(LOCK_HOSTS);
}

static const struct ijit_entry entry = {initialize, notify};
static const struct host ijit_host = {"ijit", &entry, .upkeep = upkeep};
HOST(ijit_host);
