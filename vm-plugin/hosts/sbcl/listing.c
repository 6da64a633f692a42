/* SBCL notes a form only where straight-line code begins, at calls, at error traps and at
 * floating-point arithmetic. These therefore have their lines, and so has the access to an array
 * that follows the branch to a trap. What lies between them gets the range of lines that it may be
 * from. */
#include "vm-plugin/hosts/sbcl/reports.h"

#include "protocol/base/containers.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "vm-plugin/hosts/sbcl/calls.h"
#include "vm-plugin/hosts/sbcl/heap.h"
#include "vm-plugin/hosts/sbcl/source.h"
#include "vm-plugin/kit/instructions.h"

#include <stdlib.h>
#include <strings.h>

enum { QUOTED_MOST = 72, TRAP = 0xcc };

/* All the lambdas of one name. */
struct lisp_function {
  uint64_t id;
  struct text name;
  uint32_t top_form;
  struct site extent;
};

/* From `offset` on the code is of `function`, and has come from `site`, if that has an end. */
struct mark {
  uint32_t offset, order;
  const struct lisp_function *function;
  struct site site;
  uint32_t last;    /* the offset in the text of the last form that it may be from */
  bool is_open;     /* it goes on to forms that have no location, so `last` is to be found */
  bool is_in_block; /* the mark before it leads straight here */
};

struct listing {
  const struct component *component;
  struct lisp_source source;
  const struct lambda *lambdas;
  const struct location *locations;
  size_t lambda_count, location_count, function_count;
  struct lisp_function *functions, **function_of; /* the latter by lambda */
  struct site *sites;                             /* by location */
  struct buffer marks;
  struct map traps; /* the offset of each -> 1 + the index of its mark */
};

/* ---- Functions ---- */

/* The code's id is part of a function's, so one that is defined again is another function. */
static bool find_functions(struct listing *listing) {
  const struct component *component = listing->component;
  uint64_t seed = hash_bytes(component->is_stub ? 0 : component->id, component->file.data,
                             component->file.size);
  struct map by_id = {0};
  bool has_memory = true;
  for (size_t i = 0; i < listing->lambda_count; i++) {
    const struct lambda *lambda = &listing->lambdas[i];
    uint64_t id = hash_bytes(seed, lambda->name.data, lambda->name.size) | 1;
    struct lisp_function *function = map_get_pointer(&by_id, id);
    if (!function) {
      function = &listing->functions[listing->function_count++];
      *function = (struct lisp_function){id, lambda->name, lambda->top_form, {0}};
      has_memory &= map_put_pointer(&by_id, id, function);
    }
    listing->function_of[i] = function;
  }
  map_free(&by_id);
  return has_memory;
}

static void find_extents(struct listing *listing) {
  for (size_t i = 0; i < listing->location_count; i++) {
    const struct location *location = &listing->locations[i];
    struct lisp_function *function = listing->function_of[location->lambda];
    struct site site = lisp_source_find(&listing->source, location->top_form, location->form);
    listing->sites[i] = site;
    if (function->top_form == NO_FORM) function->top_form = location->top_form;
    if (!site.end || location->top_form != function->top_form) continue;
    struct site *extent = &function->extent;
    if (!extent->end || site.start < extent->start) extent->start = site.start;
    if (site.end > extent->end) extent->end = site.end;
  }
  for (struct lisp_function *at = listing->functions;
       at < listing->functions + listing->function_count; at++) {
    struct site whole = lisp_source_find(&listing->source, at->top_form, NO_FORM);
    at->extent = at->extent.end ? lisp_source_enclosing(&listing->source, at->extent) : whole;
  }
}

static uint32_t first_line(const struct listing *listing, struct site site) {
  return site.end ? lisp_source_line(&listing->source, site.start) : 0;
}

static uint32_t last_line(const struct listing *listing, struct site site) {
  return site.end ? lisp_source_line(&listing->source, site.end - 1) : 0;
}

static void add_functions(const struct listing *listing, struct buffer *records) {
  for (size_t i = 0; i < listing->function_count; i++) {
    const struct lisp_function *function = &listing->functions[i];
    struct record_function record = {.id = function->id,
                                     .source = listing->source.id,
                                     .line = first_line(listing, function->extent),
                                     .last_line = last_line(listing, function->extent)};
    record_add_function(records, record, function->name, buffer_text(&listing->source.path));
  }
}

/* ---- Regions: data, entry sequences, bodies and rare paths ---- */

static const struct lambda *lambdas_of(const struct component *component, size_t *count) {
  *count = ITEM_COUNT(component->lambdas, struct lambda);
  return (const struct lambda *)component->lambdas.data;
}

static uint32_t end_of(const struct component *component, size_t index) {
  size_t count;
  const struct lambda *lambdas = lambdas_of(component, &count);
  return index + 1 < count ? lambdas[index + 1].offset : lambdas->elsewhere;
}

/* Whether the lambda is an entry point, which checks the arguments and sets up the frame. If so,
 * `first` receives the offset of its first instruction. */
static bool lambda_is_entry(const struct component *component, size_t index, uint32_t *first) {
  size_t count;
  const struct lambda *lambda = &lambdas_of(component, &count)[index];
  for (EACH_ITEM(const uint32_t, entry, component->entries)) {
    *first = *entry + ENTRY_HEADER_SIZE;
    if (*first >= lambda->offset && *first < end_of(component, index)) return true;
  }
  return false;
}

/* Of two that begin at one offset, the later counts. */
static void add_region(const struct component *component, struct code_writer *writer,
                       uint32_t offset, uint32_t kind, const char *name) {
  if (offset < component->bytes.size) code_writer_add_region(writer, offset, kind, name);
}

/* An entry point has its body after it under the same name, or else in it. */
static uint32_t prolog_end(const struct component *component, size_t index) {
  size_t count;
  const struct lambda *lambda = &lambdas_of(component, &count)[index], *next = lambda + 1;
  uint32_t first;
  bool has_body_after = index + 1 < count && !lambda_is_entry(component, index + 1, &first) &&
                        text_equals(next->name, lambda->name);
  return has_body_after ? next->offset : lambda->start;
}

static void add_regions(const struct component *component, struct code_writer *writer) {
  const uint32_t *entry = (const uint32_t *)component->entries.data;
  const uint32_t *entries_end = entry + ITEM_COUNT(component->entries, uint32_t);
  size_t count;
  const struct lambda *lambdas = lambdas_of(component, &count);
  if (entry == entries_end) return;
  add_region(component, writer, 0, REGION_DATA, "data");
  for (size_t i = 0; i < count; i++) {
    uint32_t first, end = end_of(component, i);
    if (i && lambdas[i].offset < end && !lambda_is_entry(component, i, &first) &&
        prolog_end(component, i - 1) == lambdas[i].offset)
      add_region(component, writer, lambdas[i].offset, REGION_UNDIVIDED, "");
    for (; entry < entries_end && (first = *entry + ENTRY_HEADER_SIZE) < end; entry++) {
      uint32_t body = component->lacks_debug_info ? first : prolog_end(component, i);
      if (entry != (const uint32_t *)component->entries.data)
        add_region(component, writer, *entry, REGION_DATA, "data");
      if (body > first) add_region(component, writer, first, VMSCOPE_REGION_PROLOG, "prolog");
      if (body < end)
        add_region(component, writer, body > first ? body : first, REGION_UNDIVIDED, "");
    }
  }
  add_region(component, writer, lambdas->elsewhere, VMSCOPE_REGION_EXIT, "rare paths");
}

/* ---- Spans ---- */

static void add_mark(struct listing *listing, struct mark mark) {
  mark.order = (uint32_t)ITEM_COUNT(listing->marks, struct mark);
  if (mark.offset < listing->component->bytes.size) buffer_add(&listing->marks, &mark, sizeof mark);
}

static unsigned size_of_call(struct text bytes, uint32_t end) {
  struct window window = {0};
  if (end < WINDOW_REACH) return 0;
  memcpy(window.before, bytes.data + end - WINDOW_REACH, WINDOW_REACH);
  return call_size_before(&window);
}

/* The size of the trap instruction, with its code, that ends here. 0 if it is another instruction
 * that can fail, such as a floating-point one. */
static unsigned size_of_trap(struct text bytes, uint32_t end) {
  for (unsigned size = 1; size <= 2 && size <= end; size++)
    if ((uint8_t)bytes.data[end - size] == TRAP) return size;
  return 0;
}

/* Gives the instruction at the mark its form alone, and what follows a range from there on. */
static void mark_instruction(struct listing *listing, struct mark mark, uint32_t end) {
  mark.is_in_block = true;
  add_mark(listing, mark);
  mark.offset = end;
  mark.is_open = mark.site.is_placed;
  add_mark(listing, mark);
}

static void mark_location(struct listing *listing, size_t index) {
  const struct location *location = &listing->locations[index];
  struct text bytes = listing->component->bytes;
  struct site site = listing->sites[index];
  struct mark mark = {.offset = location->offset,
                      .function = listing->function_of[location->lambda],
                      .site = site,
                      .last = site.latest,
                      .is_in_block = location->kind != LOCATION_BLOCK};
  unsigned trap = location->kind == LOCATION_ERROR ? size_of_trap(bytes, mark.offset) : 0;
  struct known_instruction known = known_instruction_at(bytes, mark.offset);
  if (location->kind == LOCATION_ERROR && !trap && known.kind >= KNOWN_FLOAT_ADD) {
    mark_instruction(listing, mark, known.end);
    return;
  }
  if (trap || location->kind == LOCATION_RETURN) {
    mark.offset -= trap ? trap : size_of_call(bytes, mark.offset);
    mark.is_in_block = !trap;
    add_mark(listing, mark);
    if (trap && site.is_exact && !listing->marks.failed)
      map_put(&listing->traps, mark.offset, ITEM_COUNT(listing->marks, struct mark));
    if (trap) return;
    mark.offset = location->offset;
  }
  mark.is_open = site.is_placed && location->kind != LOCATION_OTHER;
  add_mark(listing, mark);
}

/* Where the branch at `offset` ends, if it is one that finds an index out of bounds; else 0. */
static uint32_t read_bounds_check(struct text bytes, uint32_t offset, int64_t *target) {
  enum { ESCAPE = 0x0f, SHORT = 0x70, NEAR = 0x80, NOT_BELOW = 3, NOT_ABOVE = 6 };
  struct cursor cursor = cursor_over(bytes.data + offset, bytes.size - offset);
  int opcode = cursor_u8(&cursor);
  bool is_near = opcode == ESCAPE;
  int condition = is_near ? cursor_u8(&cursor) - NEAR : opcode - SHORT;
  if (condition != NOT_BELOW && condition != NOT_ABOVE) return 0;
  int32_t distance = is_near ? (int32_t)cursor_u32(&cursor) : (int8_t)cursor_u8(&cursor);
  uint32_t end = (uint32_t)(bytes.size - cursor.left);
  *target = (int64_t)end + distance;
  return cursor.failed ? 0 : end;
}

static void mark_array_accesses(struct listing *listing) {
  struct text bytes = listing->component->bytes;
  for (uint32_t offset = 0; listing->traps.count && offset < bytes.size; offset++) {
    int64_t target;
    uint32_t end = read_bounds_check(bytes, offset, &target);
    uint64_t trap = end ? map_get(&listing->traps, (uint64_t)target) : 0;
    if (!trap) continue;
    struct known_instruction access = known_instruction_at(bytes, end);
    if (!access.has_index) continue;
    struct mark mark = ITEMS(listing->marks, struct mark)[trap - 1];
    mark.offset = end;
    mark_instruction(listing, mark, access.end);
  }
}

static void mark_lambda(struct listing *listing, size_t index) {
  const struct lambda *lambda = &listing->lambdas[index];
  const struct lisp_function *function = listing->function_of[index];
  struct site extent = function->extent;
  struct mark mark = {lambda->elsewhere, .function = function, extent, extent.end - !!extent.end};
  add_mark(listing, mark);
  uint32_t first;
  bool is_entry = lambda_is_entry(listing->component, index, &first);
  mark.offset = is_entry && !listing->component->lacks_debug_info ? first : lambda->offset;
  add_mark(listing, mark);
}

DEFINE_ORDER(compare_marks, struct mark, RISING(offset), RISING(order));

DEFINE_ORDER(compare_starts, struct site, RISING(start));

/* From here on `sites` has only those at which a block begins, in order. */
static void keep_block_sites(struct listing *listing) {
  for (size_t i = 0; i < listing->location_count; i++)
    if (listing->locations[i].kind != LOCATION_BLOCK || !listing->sites[i].is_exact)
      listing->sites[i].start = UINT32_MAX;
  qsort(listing->sites, listing->location_count, sizeof *listing->sites, compare_starts);
}

static struct site next_block_form(const struct listing *listing, uint32_t after) {
  size_t at = PARTITION_POINT(i, listing->location_count, listing->sites[i].start <= after);
  return at < listing->location_count ? listing->sites[at] : (struct site){.start = UINT32_MAX};
}

/* DO, DOTIMES and their like have their result forms before their body, which may be in the block
 * that they begin. Returns where the last form begins that is in no other block, or 0. */
static uint32_t last_form_of_loop(const struct listing *listing, struct site loop) {
  if (loop.end - loop.start < strlen("(do") ||
      strncasecmp(listing->source.text.data + loop.start, "(do", strlen("(do")) != 0)
    return 0;
  uint32_t last = 0;
  for (uint32_t from = loop.start + 1; from < loop.end;) {
    struct site block = next_block_form(listing, from - 1);
    uint32_t form = lisp_source_last_form_before(&listing->source, minimum(block.start, loop.end));
    if (form >= from) last = form;
    if (block.start >= loop.end || block.end <= from) break;
    from = block.end;
  }
  return last;
}

/* Straight-line code follows the text, until it comes to a form that begins another block. */
static struct position position_of(struct listing *listing, const struct mark *mark,
                                   const struct mark *next) {
  const struct lisp_function *function = mark->function;
  uint32_t first = mark->site.start, last = mark->last;
  if (!mark->site.end) return (struct position){function->id, 0, 0};
  if (mark->is_open) {
    bool leads_on = next && next->is_in_block && next->function == function && next->site.is_placed;
    uint32_t limit = leads_on ? next->site.end : next_block_form(listing, first).start;
    if (leads_on && next->site.start < first) first = next->site.start;
    if (limit > function->extent.end) limit = function->extent.end;
    lisp_source_find(&listing->source, function->top_form, NO_FORM);
    uint32_t before = lisp_source_last_form_before(&listing->source, limit);
    if (before > last) last = before;
    uint32_t in_body = leads_on ? 0 : last_form_of_loop(listing, mark->site);
    if (in_body > last) last = in_body;
  }
  return (struct position){function->id, lisp_source_line(&listing->source, first),
                           lisp_source_line(&listing->source, last)};
}

/* On one line, and cut between two characters if it is long. */
static void add_quoted_form(struct code_writer *writer, struct position position, struct text text,
                            struct site site) {
  char quoted[QUOTED_MOST + sizeof "\xf0\x80\x80\x80 ..."];
  size_t size = 0, at = site.start;
  for (; at < site.end && size < QUOTED_MOST + ((text.data[at] & 0xc0) == 0x80 ? 4 : 0); at++) {
    bool is_blank = (unsigned char)text.data[at] <= ' ';
    if (!is_blank)
      quoted[size++] = text.data[at];
    else if (size && quoted[size - 1] != ' ')
      quoted[size++] = ' ';
  }
  if (at < site.end) size = (size_t)(stpcpy(quoted + size, " ...") - quoted);
  code_writer_add_step(writer, position, (struct text){quoted, size});
}

static void add_spans(struct listing *listing, struct code_writer *writer) {
  for (size_t i = 0; i < listing->lambda_count; i++) mark_lambda(listing, i);
  for (size_t i = 0; i < listing->location_count; i++) mark_location(listing, i);
  mark_array_accesses(listing);
  struct mark *marks = (struct mark *)listing->marks.data;
  size_t count = ITEM_COUNT(listing->marks, struct mark);
  if (count) qsort(marks, count, sizeof *marks, compare_marks);
  keep_block_sites(listing);
  uint32_t quoted = UINT32_MAX;
  for (const struct mark *mark = marks; mark < marks + count; mark++) {
    const struct mark *next = mark + 1 < marks + count ? mark + 1 : NULL;
    if (next && next->offset == mark->offset) continue;
    struct position position = position_of(listing, mark, next);
    code_writer_add_frame(writer, position);
    if (mark->site.is_exact && mark->site.start != quoted) {
      position.line = position.last_line = first_line(listing, mark->site);
      add_quoted_form(writer, position, listing->source.text, mark->site);
    }
    quoted = mark->site.is_exact ? mark->site.start : UINT32_MAX;
    code_writer_end_span(writer, mark->offset);
  }
}

/* ---- The whole ---- */

/* SBCL's own Lisp code is part of the VM, as another VM's built-ins are. */
static enum category category_of(const struct component *component) {
  if (text_has_prefix(component->file, "SYS:SRC;INTERPRETER;") ||
      text_has_prefix(component->file, "SYS:SRC;CODE;FULL-EVAL."))
    return CATEGORY_INTERPRETER;
  return component->is_stub || text_has_prefix(component->file, "SYS:SRC;") ? CATEGORY_RUNTIME
                                                                            : CATEGORY_JIT;
}

/* The component's own name may be only a description, such as "DEFUN SORT". */
static const struct lisp_function *main_function(const struct listing *listing) {
  for (size_t i = 0; i < listing->function_count; i++) {
    const struct lisp_function *function = &listing->functions[i];
    if (text_equals(function->name, listing->component->name)) return function;
  }
  for (size_t i = 0; i < listing->function_count; i++) {
    struct text name = listing->functions[i].name;
    if (!text_has_prefix(name, "(lambda ") && !text_has_prefix(name, "(flet ") &&
        !text_has_prefix(name, "(labels "))
      return &listing->functions[i];
  }
  return listing->functions;
}

static void add_code(struct listing *listing, struct code_writer *writer) {
  const struct component *component = listing->component;
  const struct lisp_function *function = main_function(listing);
  uint32_t line = first_line(listing, function->extent);
  struct record_code code = {.header.time = component->time,
                             .id = component->id,
                             .address = component->address,
                             .begins = {function->id, line, line},
                             .category = category_of(component)};
  add_regions(component, writer);
  add_spans(listing, writer);
  code_writer_finish(writer, code, function->name, component->bytes);
}

void component_describe(const struct component *component, bool with_code,
                        struct code_writer *writer) {
  struct listing listing = {component, .lambdas = (const struct lambda *)component->lambdas.data,
                            .locations = (const struct location *)component->locations.data,
                            .lambda_count = ITEM_COUNT(component->lambdas, struct lambda),
                            .location_count = ITEM_COUNT(component->locations, struct location)};
  listing.functions = calloc(listing.lambda_count, sizeof(struct lisp_function));
  listing.function_of = calloc(listing.lambda_count, sizeof(struct lisp_function *));
  listing.sites = calloc(listing.location_count + 1, sizeof(struct site));
  lisp_source_open(&listing.source, component);
  if (listing.functions && listing.function_of && listing.sites && find_functions(&listing)) {
    find_extents(&listing);
    add_functions(&listing, &writer->records);
    if (with_code) add_code(&listing, writer);
  } else {
    writer->records.failed = true;
  }
  writer->records.failed |= listing.marks.failed;
  lisp_source_close(&listing.source);
  buffer_free(&listing.marks);
  map_free(&listing.traps);
  free(listing.functions);
  free(listing.function_of);
  free(listing.sites);
}
