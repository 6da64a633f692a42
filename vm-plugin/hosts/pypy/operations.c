/* Maps a block to the source by the list of operations that PyPy gives its compile hook.
 *
 * The list has the bytecode that each operation came from, but the offset of only a few. The
 * guards, the codemap and the instructions give more, and a span runs from one known offset to the
 * next. */
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "protocol/base/privacy.h"
#include "vm-plugin/hosts/pypy/blocks.h"
#include "vm-plugin/hosts/pypy/operation_code.h"

#include <stdlib.h>

enum { DEPTH_MOST = 2 * INLINED_MAX };

/* A bytecode in one call of a function. Two are in the same call if they have the same caller. */
struct bytecode_place {
  struct python_function *function; /* NULL in a loop of the VM's own, or if not known */
  uint32_t caller;                  /* a place; 0 is none */
  uint32_t depth, line;
  struct text bytecode;
};

enum kind { KIND_PLAIN, KIND_NO_CODE, KIND_GUARD, KIND_CALL, KIND_LABEL, KIND_ENTER, KIND_LEAVE };

struct operation {
  struct text text;
  enum kind kind;
  bool has_stub;
  uint32_t place;
  uint32_t offset;     /* where its code begins, or 0 */
  bool begins_earlier; /* `offset` is that of its last instruction, such as a call */
};

struct trace {
  struct spans *spans;
  struct buffer places;
  struct operation *operations;
  struct operation_code *instructions; /* by operation */
  size_t count;
  struct map literals; /* the numbers that are written in its source, by key_of_number */
};

/* Without the sign, since the compiler turns a subtraction into an addition. */
static uint64_t key_of_number(struct text number) {
  size_t sign = number.size && *number.data == '-';
  return hash_bytes(0, number.data + sign, number.size - sign);
}

/* The size of the number that is the argument at `at`, or 0. Elsewhere digits are part of a name or
 * of the description of a field. */
static size_t size_of_number(struct text operation, size_t at) {
  const char *text = operation.data;
  if (at < 2 || (text[at - 1] != '(' && memcmp(text + at - 2, ", ", 2) != 0)) return 0;
  size_t digits = at + (text[at] == '-'), end = digits;
  while (end < operation.size && ((text[end] >= '0' && text[end] <= '9') || text[end] == '.'))
    end++;
  return end > digits ? end - at : 0;
}

/* Appends an operation, with <int> or <float> for each argument that is a number but no literal.
 * This keeps the program's data out: PyPy prints no strings, but it does print the numbers that it
 * has folded them into. */
static void write_without_data(const struct map *literals, struct text operation,
                               struct buffer *out) {
  size_t written = 0;
  for (size_t at = 0; at < operation.size; at++) {
    struct text number = {operation.data + at, size_of_number(operation, at)};
    if (!number.size || map_get(literals, key_of_number(number))) continue;
    bool is_float = memchr(number.data, '.', number.size);
    if (!is_float && number_is_too_small_to_hide(strtoll(number.data, NULL, 10))) continue;
    buffer_add(out, operation.data + written, at - written);
    buffer_add_string(out, is_float ? "<float>" : "<int>");
    written = at + number.size;
  }
  buffer_add(out, operation.data + written, operation.size - written);
}

static struct bytecode_place *place_at(const struct trace *trace, uint32_t index) {
  return (struct bytecode_place *)trace->places.data + index;
}

static uint32_t add_place(struct trace *trace, struct python_function *function, uint32_t caller,
                          uint32_t position, struct text bytecode) {
  uint32_t line = function && position != NO_POSITION
                      ? pypy_function_lines(function, position, position).line
                      : 0;
  struct bytecode_place place = {function, caller, place_at(trace, caller)->depth + 1, line,
                                 bytecode};
  buffer_add(&trace->places, &place, sizeof place);
  return (uint32_t)(trace->places.size / sizeof place - 1);
}

/* The place in the call that is `depth` deep, counting the outermost as 1. */
static uint32_t place_of_depth(struct trace *trace, uint32_t place, uint32_t depth) {
  while (place_at(trace, place)->depth > depth) place = place_at(trace, place)->caller;
  while (place_at(trace, place)->depth < depth && !trace->places.failed)
    place = add_place(trace, NULL, place, NO_POSITION, text_of(""));
  return place;
}

static uint32_t place_at_entry(struct trace *trace) {
  struct outline_frame frames[INLINED_MAX];
  if (!trace->spans->anatomy->is_bridge) return 0;
  size_t count = pypy_outline_entry(trace->spans, frames);
  uint32_t place = place_of_depth(trace, 0, !trace->spans->block->root);
  for (size_t i = 0; i < count; i++)
    place = add_place(trace, frames[i].function, place, frames[i].position, text_of(""));
  return place;
}

/* The text is like "i7 = int_add(i5, 1)" or "guard_true(i3, descr=<Guard0x7f20>) [p0, i5]". */
static struct operation operation_of(struct text text) {
  const char *open = memchr(text.data, '(', text.size), *name = open;
  if (!open) return (struct operation){.text = text};
  while (name > text.data && name[-1] != ' ') name--;
  struct text word = {name, (size_t)(open - name) + 1};
  struct operation operation = {.text = text};
  if (text_has_prefix(word, "guard_")) {
    operation.kind = text_has_prefix(word, "guard_not_invalidated(") ? KIND_NO_CODE : KIND_GUARD;
    operation.has_stub = !text_has_prefix(word, "guard_not_forced_2(");
    const char *details = memmem(text.data, text.size, "descr=<", strlen("descr=<"));
    if (details) operation.text.size = (size_t)(details - text.data) - (details > open + 1 ? 2 : 0);
  } else if (text_has_prefix(word, "call_")) {
    operation.kind = KIND_CALL;
  } else if (text_has_prefix(word, "label(")) {
    operation.kind = KIND_LABEL;
  } else if (text_has_prefix(word, "enter_portal_frame(")) {
    operation.kind = KIND_ENTER;
  } else if (text_has_prefix(word, "leave_portal_frame(")) {
    operation.kind = KIND_LEAVE;
  } else if (text_has_prefix(word, "keepalive(") || text_has_prefix(word, "jit_debug(") ||
             text_has_prefix(word, "force_token(")) {
    operation.kind = KIND_NO_CODE;
  }
  return operation;
}

static void read_listing(struct trace *trace, const char *listing) {
  uint32_t place = place_at_entry(trace), depth = place_at(trace, place)->depth;
  for (const char *end; (end = strchr(listing, '\n')); listing = end + 1) {
    char *at;
    if (*listing == '=') {
      struct text number = {listing + 1, (size_t)(end - listing - 1)};
      map_put(&trace->literals, key_of_number(number), true);
      continue;
    }
    if (*listing == '@') {
      depth = (uint32_t)strtoul(listing + 1, &at, 10) % DEPTH_MOST + 1;
      struct python_function *function = pypy_function_by_id(strtoull(at, &at, 10));
      uint32_t position = (uint32_t)strtoul(at, &at, 10);
      bool is_first = !place;
      /* A bridge begins in the middle of a bytecode, which the list does not name. */
      struct bytecode_place *begun = place_at(trace, place);
      if (function && begun->function == function && begun->depth == depth && !begun->line &&
          !begun->bytecode.size)
        begun->line = pypy_line_before(function, position);
      place = add_place(trace, function, place_of_depth(trace, place, depth - 1), position,
                        (struct text){at + 1, at < end ? (size_t)(end - at - 1) : 0});
      for (size_t i = 0; is_first && i < trace->count; i++) trace->operations[i].place = place;
      continue;
    }
    long offset = strtol(listing, &at, 10);
    if (at >= end) continue;
    struct operation *operation = &trace->operations[trace->count++];
    *operation = operation_of((struct text){at + 1, (size_t)(end - at - 1)});
    operation->offset = offset > 0 ? (uint32_t)offset : 0;
    depth += (operation->kind == KIND_ENTER) - (operation->kind == KIND_LEAVE && depth);
    if (operation->kind == KIND_LEAVE) place = place_of_depth(trace, place, depth);
    operation->place = place;
  }
}

/* The call whose outcome the guard at `index` checks, or NULL. */
static struct operation *call_before(const struct trace *trace, size_t index) {
  return index && trace->operations[index - 1].kind == KIND_CALL ? &trace->operations[index - 1]
                                                                 : NULL;
}

static void locate_guards(struct trace *trace) {
  const struct anatomy *anatomy = trace->spans->anatomy;
  size_t stubs = 0;
  for (size_t i = 0; i < trace->count; i++) stubs += trace->operations[i].has_stub;
  if (stubs != anatomy->guard_count) return;
  const struct guard *guard = anatomy->guards;
  for (size_t i = 0; i < trace->count; i++) {
    if (!trace->operations[i].has_stub) continue;
    struct operation *call = guard->call ? call_before(trace, i) : NULL;
    if (call && !call->offset) {
      call->offset = guard->call;
      call->begins_earlier = true;
    }
    if (guard->end && i + 1 < trace->count) trace->operations[i + 1].offset = guard->end;
    guard++;
  }
}

/* The calls that begin in the block are in the codemap in the same order as in the list. */
static void locate_calls(struct trace *trace) {
  const struct block_activation *next = trace->spans->activations;
  const struct block_activation *end = next + trace->spans->block->activation_count;
  const struct block_activation *open[DEPTH_MOST];
  size_t depth = 0;
  for (; next < end && !next->start && depth < DEPTH_MOST; next++) open[depth++] = next;
  for (size_t i = 0; i < trace->count; i++) {
    struct operation *operation = &trace->operations[i];
    if (operation->kind == KIND_ENTER) {
      if (next == end || depth == DEPTH_MOST) return;
      operation->offset = (uint32_t)next->start;
      open[depth++] = next++;
    } else if (operation->kind == KIND_LEAVE && depth) {
      operation->offset = (uint32_t)open[--depth]->stop;
    }
  }
}

static void locate_loop(struct trace *trace) {
  for (size_t i = trace->count; trace->spans->anatomy->loop && i-- > 0;) {
    if (trace->operations[i].kind != KIND_LABEL) continue;
    if (i + 1 < trace->count) trace->operations[i + 1].offset = trace->spans->anatomy->loop;
    return;
  }
}

static void take_instruction(struct trace *trace, size_t index) {
  struct operation *operation = &trace->operations[index];
  const struct operation_code *instruction = &trace->instructions[index];
  if (!instruction->end) return;
  if (!operation->offset) {
    operation->offset = instruction->start;
    operation->begins_earlier = true;
  }
  if (index + 1 == trace->count || (operation[1].offset && !operation[1].begins_earlier)) return;
  operation[1].offset = instruction->end;
  operation[1].begins_earlier = false;
}

static void locate_instructions(struct trace *trace) {
  const struct anatomy *anatomy = trace->spans->anatomy;
  struct map used = {0};
  for (size_t i = trace->count; i-- > 0;) {
    const char *line = trace->operations[i].text.data;
    trace->instructions[i].kind =
        pypy_operation_kind((struct text){line, (size_t)(strchr(line, '\n') - line)}, &used);
  }
  map_free(&used);
  uint32_t start = anatomy->entry;
  for (size_t first = 0, i = 1; i <= trace->count; i++) {
    uint32_t end = i < trace->count ? trace->operations[i].offset : anatomy->body_end;
    if (end < start || !end || end > anatomy->body_end) continue;
    pypy_operations_locate(trace->instructions + first, i - first,
                           (struct text){(const char *)anatomy->bytes, end}, start);
    first = i;
    start = end;
  }
  for (size_t i = 0; i < trace->count; i++) take_instruction(trace, i);
}

static bool has_code(const struct operation *operation) {
  return operation->kind == KIND_PLAIN || operation->kind == KIND_GUARD ||
         operation->kind == KIND_CALL;
}

/* What some places have in common: a call, and the range of their lines in it. */
struct common {
  bool has_any;
  bool is_mixed; /* they are not all in one call */
  uint32_t place;
  struct position lines;
};

static struct position line_of(const struct bytecode_place *place) {
  return (struct position){0, place->line, place->line};
}

static void widen(struct trace *trace, struct common *common, uint32_t index) {
  if (!common->has_any)
    *common = (struct common){true, false, index, line_of(place_at(trace, index))};
  const struct bytecode_place *own = place_at(trace, common->place),
                              *other = place_at(trace, index);
  while (own->depth != other->depth || own->caller != other->caller ||
         own->function != other->function) {
    common->is_mixed = true;
    if (other->depth >= own->depth) {
      other = place_at(trace, other->caller);
      continue;
    }
    common->place = own->caller;
    own = place_at(trace, own->caller);
    common->lines = line_of(own);
  }
  if (other->line && (!common->lines.line || other->line < common->lines.line))
    common->lines.line = other->line;
  if (other->line > common->lines.last_line) common->lines.last_line = other->line;
}

static void add_operation(struct trace *trace, const struct operation *operation) {
  struct buffer *text = &trace->spans->writer.ir;
  if (text->size) buffer_add_string(text, "\n");
  write_without_data(&trace->literals, operation->text, text);
  if (operation->text.size && operation->text.data[operation->text.size] != '\n')
    buffer_add_string(text, ")");
}

/* The operations from `first` up to `end` are the code that begins at `offset`. */
static void add_span(struct trace *trace, size_t first, size_t end, uint32_t offset) {
  struct common common = {0};
  uint32_t last_place = 0;
  bool has_next = end < trace->count && trace->operations[end].begins_earlier;
  for (size_t i = first; i < end + has_next; i++) {
    const struct operation *operation = &trace->operations[i];
    if (i < end) add_operation(trace, operation);
    if (!has_code(operation) || (common.has_any && operation->place == last_place)) continue;
    widen(trace, &common, last_place = operation->place);
    const struct bytecode_place *place = place_at(trace, last_place);
    if (place->bytecode.size)
      pypy_spans_add_step(trace->spans, place->function, place->line, place->bytecode);
  }
  if (!common.has_any) widen(trace, &common, trace->operations[end - 1].place);
  if (common.is_mixed) common.lines = (struct position){0};
  for (const struct bytecode_place *place = place_at(trace, common.place); place->depth;) {
    pypy_spans_add_frame(trace->spans, place->function, common.lines);
    place = place_at(trace, place->caller);
    common.lines = line_of(place);
  }
  pypy_spans_add(trace->spans, offset);
}

/* Of several operations at one offset, all but the last have no code. */
static void add_spans(struct trace *trace) {
  const struct anatomy *anatomy = trace->spans->anatomy;
  size_t first = 0;
  uint32_t offset = anatomy->entry;
  for (size_t i = 0; i < trace->count; i++) {
    struct operation *operation = &trace->operations[i];
    if (operation->offset == offset)
      for (size_t earlier = first; earlier < i; earlier++)
        trace->operations[earlier].kind = KIND_NO_CODE;
    if (i == first || operation->offset <= offset || operation->offset >= anatomy->body_end)
      continue;
    add_span(trace, first, i, offset);
    first = i;
    offset = operation->offset;
  }
  if (trace->count) add_span(trace, first, trace->count, offset);
}

void pypy_operations_describe(struct spans *spans, const char *listing) {
  size_t lines = 1;
  for (const char *at = listing; (at = strchr(at, '\n')); at++) lines++;
  struct trace trace = {spans, .operations = calloc(lines, sizeof(struct operation)),
                        .instructions = calloc(lines, sizeof(struct operation_code))};
  if (trace.operations && trace.instructions &&
      buffer_extend(&trace.places, sizeof(struct bytecode_place))) {
    read_listing(&trace, listing);
    locate_guards(&trace);
    locate_calls(&trace);
    locate_loop(&trace);
    locate_instructions(&trace);
    if (!trace.places.failed) add_spans(&trace);
  }
  map_free(&trace.literals);
  free(trace.operations);
  free(trace.instructions);
  buffer_free(&trace.places);
}
