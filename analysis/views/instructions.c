/* Listings of machine code: the views `instructions`, `regions`, and `mixed`, which adds bytecode
 * and IR. */
#include "analysis/views/disassembly.h"

#include "analysis/views/database.h"
#include "analysis/views/line_index.h"
#include "analysis/views/selection.h"

#include <inttypes.h>
#include <stdio.h>

enum {
  FOLD_CONTEXT = 6, /* instructions that stay on either side of one with samples */
  FOLD_LEAST = 8,   /* fewer than these are not worth a gap */
  MAX_CHAIN = 16    /* inlining callers named in one row */
};

struct listed_reference {
  const char *name;
  int64_t target; /* the id of the code there, or 0 */
};

struct code_listing {
  struct view *view;
  struct disassembly code;
  struct map references; /* an address -> struct listed_reference */
  bool mixed;
  const bool *folded; /* by instruction; NULL unless asked for */
  uint32_t focus;
  struct source_range place; /* of the instructions being listed */
  struct source_range shown; /* by the latest source row */
  const char *chain;         /* the latest row about inlining, or "" */
  bool has_ranges;
};

struct listing_row {
  const char *kind, *text;
  const struct amount *self;
  const struct listed_instruction *instruction;
  const struct source_range *place;
  int64_t target; /* the id of the code that the row opens */
  uint64_t target_offset;
};

static void add_row_key(struct code_listing *listing, const struct listing_row *row) {
  struct view *view = listing->view;
  if (row->target) {
    /* What a call leads to is seldom of the caller's category, and would show no samples. */
    bool elsewhere = row->target != view->model->code_ids.of[listing->code.code];
    view_add_query(view,
                   pool_format(&view->pool, "%s?code=%" PRId64 "&at=%" PRIu64, view->name,
                               row->target, row->target_offset),
                   elsewhere ? "category" : "");
  } else {
    bool opens_source = row->place && !row->instruction;
    view_add_key(
        view, "source?function=", opens_source ? view_function_id(view, row->place->function) : 0);
  }
}

static void add_row(struct code_listing *listing, struct listing_row row) {
  struct view *view = listing->view;
  vmscope_rows *rows = view->rows;
  const struct listed_instruction *instruction = row.instruction;
  struct source_range place = row.place ? *row.place : (struct source_range){0};
  if (!view_take_row(view)) return;
  if (row.self)
    view_add_share(view, *row.self, listing->code.self);
  else
    for (int i = 0; i < 2; i++) rows_add_nothing(rows);
  view_add_known(view, instruction ? instruction->in_calls : 0);
  if (instruction) {
    rows_add_integer(rows, instruction->offset);
    rows_add_integer(rows, (int64_t)instruction->decoded.address);
    rows_add_bytes(rows, listing->code.bytes.data + instruction->offset, instruction->decoded.size);
  } else {
    for (int i = 0; i < 3; i++) rows_add_nothing(rows);
  }
  rows_add_string(rows, row.text);
  rows_add_string(rows, row.kind);
  rows_add_string(rows, view->model->codes[listing->code.code].name);
  rows_add_string(rows, view->model->functions[place.function].file);
  view_add_known(view, place.line);
  view_add_known(view, place.last_line);
  if (instruction) {
    rows_add_integer(rows, (int64_t)instruction->landed);
    rows_add_integer(rows, (int64_t)instruction->uncertain);
  } else {
    for (int i = 0; i < 2; i++) rows_add_nothing(rows);
  }
  view_add_known(view, instruction && instruction == listing->code.instructions + listing->focus);
  add_row_key(listing, &row);
}

/* ---- Source, bytecode and IR ---- */

static void add_source_row(struct code_listing *listing, struct source_range place) {
  struct view *view = listing->view;
  if (!place.function || memcmp(&place, &listing->shown, sizeof place) == 0) return;
  const struct model_function *function = &view->model->functions[place.function];
  bool is_in_title = !function->file && !listing->shown.function &&
                     strstr(view->model->codes[listing->code.code].name, function->name);
  listing->shown = place;
  if (is_in_title) return;
  bool ranged = place.last_line > place.line;
  const char *text = ranged ? NULL : source_line_trimmed(view, place.function, place.line);
  const char *where = view_place(view, place.function, place.line, place.last_line);
  if (text)
    text = pool_format(&view->pool, "%s  %s", where, text);
  else if (function->file)
    text = pool_format(&view->pool, "%s  in %s", where, function->name);
  else
    text = function->name;
  add_row(listing, (struct listing_row){"source", text, .place = &place});
}

/* Says through which calls the innermost position was inlined, when that changes. */
static void add_chain_row(struct code_listing *listing, struct cursor callers) {
  struct view *view = listing->view;
  const struct model *model = view->model;
  struct buffer chain = {0};
  struct source_range caller;
  for (size_t depth = 0; depth <= MAX_CHAIN && span_next_position(model, &callers, &caller);
       depth++) {
    if (!depth)
      buffer_format(&chain, "%s, inlined", model->functions[listing->place.function].name);
    buffer_format(&chain, " %s %s", depth ? "<" : "at",
                  depth == MAX_CHAIN
                      ? "..."
                      : view_place(view, caller.function, caller.line, caller.last_line));
  }
  buffer_add(&chain, "", 1);
  const char *text = pool_adopt(&view->pool, &chain);
  if (!text || strcmp(text, listing->chain) == 0) return;
  listing->chain = text;
  listing->shown = (struct source_range){0};
  if (*text) add_row(listing, (struct listing_row){"source", text, .place = &listing->place});
}

static void add_text_rows(struct code_listing *listing, const char *kind, const char *indent,
                          struct text text, const struct source_range *place) {
  while (text.size) {
    const char *end = memchr(text.data, '\n', text.size);
    size_t size = end ? (size_t)(end - text.data) : text.size;
    const char *line = pool_format(&listing->view->pool, "%s%.*s", indent, (int)size, text.data);
    add_row(listing, (struct listing_row){kind, line, .place = place});
    size += end != NULL;
    text = (struct text){text.data + size, text.size - size};
  }
}

/* An inlined built-in has no source, so its instructions are shown at the line that called it. */
static struct source_range next_place(const struct model *model, struct cursor *positions) {
  struct source_range place;
  struct cursor rest = *positions;
  while (span_next_position(model, &rest, &place)) {
    if (!model->functions[place.function].file) continue;
    *positions = rest;
    return place;
  }
  return span_next_position(model, positions, &place) ? place : (struct source_range){0};
}

static void enter_span(struct code_listing *listing, const struct listed_span *span, bool visible) {
  const struct model *model = listing->view->model;
  struct cursor positions = cursor_of(span->positions);
  listing->place = next_place(model, &positions);
  if (!visible) return;
  add_chain_row(listing, positions);
  /* Without its range, the instructions would seem to be of the line whose bytecode came last. */
  bool ranged = listing->place.last_line > listing->place.line;
  if (!listing->mixed || !span->steps.size || ranged) add_source_row(listing, listing->place);
  if (!listing->mixed) return;
  struct cursor steps = cursor_of(span->steps);
  struct source_range place;
  struct text bytecode;
  while (span_next_step(model, &steps, &place, &bytecode)) {
    add_source_row(listing, place);
    add_text_rows(listing, "bytecode", "  bc  ", bytecode, &place);
  }
  add_text_rows(listing, "ir", "  ir  ", span->ir, NULL);
}

/* ---- Instructions ---- */

static void read_references(struct code_listing *listing) {
  struct view *view = listing->view;
  struct table_reading reading =
      READING(view->model, "SELECT address, name, target FROM reference WHERE code = ?1",
              view->model->code_ids.of[listing->code.code]);
  while (reading_next(&reading)) {
    struct listed_reference *reference = POOL_ARRAY(&view->pool, struct listed_reference, 1);
    if (!reference) continue;
    const struct ids *codes = &view->model->code_ids;
    *reference = (struct listed_reference){field_string(reading.fields[1], &view->pool),
                                           codes->of[field_index(reading.fields[2], codes)]};
    uint64_t address = (uint64_t)sqlite3_value_int64(reading.fields[0]);
    pool_put(&view->pool, &listing->references, address, (uintptr_t)reference);
  }
}

static void add_instruction(struct code_listing *listing,
                            const struct listed_instruction *instruction) {
  struct view *view = listing->view;
  const struct disassembly *code = &listing->code;
  const struct instruction *decoded = &instruction->decoded;
  char text[256];
  struct listing_row row = {"instruction", text, &instruction->self, instruction,
                            .place = &listing->place};
  const char *name = NULL;
  uint64_t address = decoded->target ? decoded->target : decoded->memory;
  const struct listed_reference *reference =
      address ? map_get_pointer(&listing->references, address) : NULL;
  if (instruction->target) {
    const struct listed_instruction *target = &code->instructions[instruction->target - 1];
    name = pool_format(&view->pool, "L%u", target->label);
    row.target = view->model->code_ids.of[code->code];
    row.target_offset = target->offset;
  } else if (reference) {
    name = reference->name;
    row.target = decoded->flow == FLOW_NEXT ? 0 : reference->target;
  } else if (address && address == code->address) {
    name = view->model->codes[code->code].name;
  }
  const char *bytes = code->bytes.data + instruction->offset;
  if (decoded->valid)
    instruction_format(bytes, decoded->size, decoded->address, name, code->hides_data, text,
                       sizeof text);
  else if (instruction->is_missing)
    row.text = "(not copied)";
  else if (code->hides_data)
    row.text = "db ?";
  else
    for (size_t i = 0, used = 0; i < decoded->size; i++)
      used += (size_t)snprintf(text + used, sizeof text - used, "%s 0x%02x", i ? "," : "db",
                               (unsigned char)bytes[i]);
  if (!row.target && instruction->callee) {
    row.target = view->model->code_ids.of[instruction->callee];
    row.text = pool_format(&view->pool, "%s  ; mostly %s", text,
                           view->model->codes[instruction->callee].name);
  }
  if (instruction->uncertain)
    row.text = pool_format(&view->pool, "%s  ; several ways in", row.text);
  add_row(listing, row);
  listing->has_ranges |=
      instruction->self.samples && listing->place.last_line > listing->place.line;
}

static bool stays_unfolded(const struct code_listing *listing, uint32_t index) {
  const struct listed_instruction *instruction = &listing->code.instructions[index];
  return instruction->self.samples || instruction->landed || instruction->in_calls ||
         index == listing->focus;
}

static const bool *fold(struct code_listing *listing) {
  uint32_t count = listing->code.count;
  bool *folded = POOL_ARRAY(&listing->view->pool, bool, count);
  for (uint32_t first = 0, end; folded && first < count; first = end + 1) {
    for (end = first; end < count && !stays_unfolded(listing, end);) end++;
    int64_t from = first ? (int64_t)first + FOLD_CONTEXT : 0;
    int64_t to = end < count ? (int64_t)end - FOLD_CONTEXT : end;
    if (to - from >= FOLD_LEAST) memset(folded + from, true, (size_t)(to - from));
  }
  return folded;
}

static bool is_folded(const struct code_listing *listing, uint32_t index) {
  return listing->folded && index < listing->code.count && listing->folded[index];
}

static void add_gap(struct code_listing *listing, uint32_t first) {
  uint32_t end = first;
  while (is_folded(listing, end)) end++;
  add_row(listing,
          (struct listing_row){
              "gap",
              pool_format(&listing->view->pool, "... %u instructions without samples", end - first),
              .target = listing->view->model->code_ids.of[listing->code.code],
              .target_offset = listing->code.instructions[first].offset});
}

static bool is_skipped(const struct code_listing *listing, uint32_t index) {
  const struct listed_instruction *instruction = &listing->code.instructions[index];
  return instruction->is_missing && !instruction->self.samples && !instruction->landed &&
         !instruction->in_calls;
}

/* One row for all that is missing from here on. */
static void add_missing(struct code_listing *listing, uint32_t first) {
  if (first && is_skipped(listing, first - 1) && !is_folded(listing, first - 1)) return;
  uint32_t size = 0;
  for (uint32_t i = first; i < listing->code.count && is_skipped(listing, i); i++)
    size += listing->code.instructions[i].decoded.size;
  const char *text =
      pool_format(&listing->view->pool, "... %u byte%s not copied", size, size == 1 ? "" : "s");
  add_row(listing, (struct listing_row){"gap", .text = text});
}

static void add_rows(struct code_listing *listing) {
  const struct disassembly *code = &listing->code;
  uint32_t region = 0;
  uint32_t span = 0; /* the next to enter */
  bool heading_due = true;
  for (uint32_t i = 0; i < code->count && listing->view->rows_left > 0; i++) {
    const struct listed_instruction *instruction = &code->instructions[i];
    bool visible = !is_folded(listing, i);
    bool after_gap = i > 0 && is_folded(listing, i - 1);
    if (i == code->regions[region].end) {
      region++;
      heading_due = true;
    }
    if (!visible && !after_gap) add_gap(listing, i);
    if (visible && heading_due)
      add_row(listing, (struct listing_row){"region", code->regions[region].name,
                                            .self = &code->regions[region].self});
    if (visible && instruction->label)
      add_row(listing,
              (struct listing_row){
                  "label", .text = pool_format(&listing->view->pool, "L%u:", instruction->label)});
    uint32_t first_new = span;
    while (span < code->span_count && code->spans[span].offset <= instruction->offset) span++;
    if (!visible) continue;
    /* A new region, or the far side of a gap, says again where in the source it is. */
    if (heading_due || after_gap) {
      listing->shown = (struct source_range){0};
      listing->chain = "";
    }
    if (span && span == first_new && (after_gap || (heading_due && !listing->mixed))) first_new--;
    for (uint32_t at = first_new; at < span; at++)
      enter_span(listing, &code->spans[at], listing->mixed || at + 1 == span);
    heading_due = false;
    if (is_skipped(listing, i))
      add_missing(listing, i);
    else
      add_instruction(listing, instruction);
  }
}

static void add_notes(struct code_listing *listing) {
  vmscope_rows *rows = listing->view->rows;
  const struct model *model = listing->view->model;
  const struct disassembly *code = &listing->code;
  const struct model_library *library = &model->libraries[model->codes[code->code].library];
  const struct model_function *function = &model->functions[model->codes[code->code].function];
  if (!code->count && model->codes[code->code].is_unknown) {
    rows_add_note(rows, "This row has the calls from a page of code that nobody announced, and the "
                        "samples in it whose instructions could not be copied in time.");
    return;
  }
  if (!code->count) {
    rows_add_note(rows, "The profile does not have this code's bytes: %s",
                  library->problem     ? library->problem
                  : code->self.samples ? "they could not be read."
                                       : "no sample fell in the code itself.");
    return;
  }
  if (model->codes[code->code].is_unknown)
    rows_add_note(rows, "Nobody announced this code. It has only the sampled instructions and what "
                        "they lead to, so it may be a part of a function, or several.");
  if (code->beyond_bytes)
    rows_add_note(rows, "%" PRIu64 " samples lie beyond the bytes that the profile has.",
                  code->beyond_bytes);
  if (code->patches)
    rows_add_note(rows, "This code was patched %u time%s; these are its bytes after that.",
                  code->patches, code->patches == 1 ? "" : "s");
  if (code->patched_later) rows_add_note(rows, "This code was patched after the time shown.");
  if (listing->has_ranges)
    rows_add_note(rows, "For some instructions the JIT tells only a range of lines.%s",
                  view_exact_lines_advice(listing->view));
  if (code->span_count && function->file && !function->source)
    source_note_missing(listing->view, model->codes[code->code].function);
  if (listing->mixed && !code->span_count)
    rows_add_note(rows, "The profile does not say what this code was compiled from.");
}

static uint32_t hottest_instruction(const struct disassembly *code) {
  uint32_t hottest = 0;
  for (uint32_t i = 1; i < code->count; i++)
    if (code->instructions[i].self.weight > code->instructions[hottest].self.weight) hottest = i;
  return hottest;
}

static void list(struct code_listing *listing, bool folding) {
  struct column columns[] = {{"self_percent", "percent"},
                             {"self", "count"},
                             {"in_calls", "hidden"},
                             {"offset", "offset"},
                             {"address", "hidden"},
                             {"bytes", "hidden"},
                             {"text", "text"},
                             {"kind", "hidden"},
                             {"code", "hidden"},
                             {"file", "hidden"},
                             {"line", "hidden"},
                             {"last_line", "hidden"},
                             {"landed", "hidden"},
                             {"uncertain", "hidden"},
                             {"focus", "hidden"},
                             {"key", "hidden"}};
  enum { IN_CALLS_COLUMN = 2 };
  listing->chain = "";
  if (folding) listing->folded = fold(listing);
  for (uint32_t i = 0; i < listing->code.count; i++)
    if (listing->code.instructions[i].in_calls) columns[IN_CALLS_COLUMN].style = "count";
  read_references(listing);
  VIEW_BEGIN(listing->view, columns, disassembly_title(listing->view, &listing->code));
  add_rows(listing);
  map_free(&listing->references);
}

void disassembly_list(struct view *view, const struct disassembly *disassembly, bool folding) {
  list(&(struct code_listing){view, *disassembly, .focus = hottest_instruction(disassembly)},
       folding);
}

static void show_listing(struct view *view, bool mixed) {
  struct code_listing listing = {.view = view, .mixed = mixed};
  int64_t at = -1;
  int64_t folding = 0;
  uint32_t code =
      query_get(&view->query, "code") ? lookup_code(view) : lookup_code_named(view, NULL);
  if (!view_integer(view, "at", 0, INT64_MAX, &at) || !view_integer(view, "fold", 0, 1, &folding) ||
      !disassemble(view, code, &listing.code))
    return;
  listing.focus =
      at < 0 ? hottest_instruction(&listing.code) : disassembly_find(&listing.code, (uint64_t)at);
  list(&listing, folding);
  add_notes(&listing);
}

void show_instructions(struct view *view) { show_listing(view, false); }
void show_mixed(struct view *view) { show_listing(view, true); }

/* ---- The view `regions` ---- */

void show_regions(struct view *view) {
  static const struct column columns[] = {
      {"self_percent", "percent"},    {"self", "count"}, {"offset", "offset"}, {"size", "count"},
      {"instruction_count", "count"}, {"name", "text"},  {"role", "hidden"},   {"key", "hidden"}};
  uint32_t code = lookup_code(view);
  struct disassembly disassembly;
  if (!code || !disassemble(view, code, &disassembly)) return;
  VIEW_BEGIN(view, columns,
             pool_format(&view->pool, "Regions of %s", disassembly_title(view, &disassembly)));
  for (uint32_t i = 0; i < disassembly.region_count && view_take_row(view); i++) {
    const struct listed_region *region = &disassembly.regions[i];
    const struct listed_instruction *last = &disassembly.instructions[region->end - 1];
    uint32_t offset = disassembly.instructions[region->first].offset;
    view_add_share(view, region->self, disassembly.self);
    rows_add_integer(view->rows, offset);
    rows_add_integer(view->rows, last->offset + last->decoded.size - offset);
    rows_add_integer(view->rows, region->end - region->first);
    rows_add_string(view->rows, region->name);
    rows_add_string(view->rows, region_kind_name(region->kind));
    view_add_key(view, pool_format(&view->pool, "instructions?at=%u&code=", offset),
                 view->model->code_ids.of[code]);
  }
  if (!disassembly.count) rows_add_note(view->rows, "The profile does not have this code's bytes.");
}
