/* The code between two snapshots is parsed on its own. Going forwards, each operation's patterns
 * are tried wherever the one before it can end. Going backwards, only those matches are kept from
 * which the rest parses too. An instruction's range is that of the kept matches that cover it. */
#include "vm-plugin/hosts/luajit/analysis/alignment.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/luajit/analysis/pattern.h"
#include "vm-plugin/hosts/luajit/analysis/templates.h"

#include <stdlib.h>

/* How many times a pattern may be held against an instruction, for each instruction and operation
 * of a region. That bounds time and memory. */
enum { EFFORT_FACTOR = 32 };

enum { SLOAD_FROM_PARENT = 1 };

static bool is_inherited(const struct lj_ir *ir) {
  return ir->operation == IR_PVAL || (ir->operation == IR_SLOAD && ir->right & SLOAD_FROM_PARENT);
}

static bool tests_lookup(const struct compiled_trace *trace, uint32_t reference) {
  const struct lj_ir *ir = trace_ir(trace, reference);
  return (ir->operation == IR_EQ || ir->operation == IR_NE) && ir->left == reference - 1 &&
         trace_ir(trace, ir->left)->operation == IR_HREF;
}

bool ir_may_have_code(const struct compiled_trace *trace, uint32_t reference) {
  const struct lj_ir *ir = trace_ir(trace, reference);
  bool has_register = ir->reg < IR_REGISTER_COUNT;
  if (reference <= IR_BIAS || ir->reg == IR_SUNK || ir->reg == IR_SUNK + 1 || is_inherited(ir) ||
      tests_lookup(trace, reference))
    return false;
  switch (ir->operation) {
  case IR_NOP:
  case IR_CARG:
  case IR_HIOP:
  case IR_RENAME:
  case IR_XBAR: return false;
  case IR_PHI: return has_register;
  default: break;
  }
  unsigned modes = trace->ir_modes[ir->operation];
  return has_register || ir->spill || (modes & IR_KIND) == IR_KIND_STORE ||
         (ir->type & IR_IS_GUARD && modes & IR_ALWAYS_GUARDS);
}

/* The shapes from `first` up to `end` can be the code of a reference. `turn` counts the references
 * that were parsed before it. */
struct match {
  uint32_t reference, turn;
  uint32_t first, end;
};

/* What is known about a shape, or about the place after the last one. */
struct place {
  uint32_t first_ir, last_ir;
  uint32_t reached; /* the last turn that can end here */
  /* Turns that can end here and be followed by all the rest: an even one and an odd one. */
  uint32_t finishes[2];
};

struct parser {
  struct pattern_source source;
  const struct shape *shapes;
  struct place *places;
  struct buffer matches, starts, ends;
  uint32_t turn;
  int64_t effort_left;
};

/* Shapes and references, both without their end. */
struct region {
  uint32_t first, end;
  uint32_t first_ir, end_ir;
};

static void add_match(struct parser *parser, struct match match) {
  buffer_add(&parser->matches, &match, sizeof match);
  if (parser->places[match.end].reached == match.turn) return;
  parser->places[match.end].reached = match.turn;
  buffer_add(&parser->ends, &match.end, sizeof match.end);
}

static void try_pattern(struct parser *parser, const struct pattern *pattern, struct match match,
                        uint32_t limit) {
  struct pattern_match state = pattern_begin(pattern);
  for (match.end = match.first; state.next && --parser->effort_left > 0; match.end++) {
    if (pattern_is_complete(pattern, state)) add_match(parser, match);
    if (match.end == limit) break;
    pattern_advance(pattern, &state, &parser->shapes[match.end]);
  }
}

/* Finds the matches that begin at `starts`, and makes their ends the next starts. */
static bool parse_reference(struct parser *parser, uint32_t reference, uint32_t limit) {
  const char *templates[TEMPLATES_MAX];
  size_t count = templates_find(parser->source.trace, reference, templates);
  parser->turn++;
  parser->ends.size = 0;
  for (size_t i = 0; i < count; i++) {
    struct pattern pattern;
    if (!pattern_make(&pattern, &parser->source, reference, templates[i])) return false;
    for (EACH_ITEM(uint32_t, start, parser->starts))
      try_pattern(parser, &pattern, (struct match){reference, parser->turn, .first = *start},
                  limit);
  }
  struct buffer spare = parser->starts;
  parser->starts = parser->ends;
  parser->ends = spare;
  return parser->starts.size && !parser->starts.failed && !parser->matches.failed &&
         parser->effort_left > 0;
}

static bool parse_forwards(struct parser *parser, struct region region) {
  const struct compiled_trace *trace = parser->source.trace;
  parser->effort_left =
      EFFORT_FACTOR * (int64_t)(region.end - region.first + region.end_ir - region.first_ir);
  parser->matches.size = parser->starts.size = 0;
  buffer_add(&parser->starts, &region.first, sizeof region.first);
  for (uint32_t reference = region.first_ir; reference < region.end_ir; reference++) {
    bool is_end = reference == IR_BIAS || reference == trace->ir_end;
    if ((is_end || ir_may_have_code(trace, reference)) &&
        !parse_reference(parser, reference, region.end))
      return false;
  }
  return parser->matches.size && parser->places[region.end].reached == parser->turn;
}

static void keep_whole_parses(struct parser *parser, struct region region) {
  struct place *places = parser->places;
  places[region.end].finishes[parser->turn % 2] = parser->turn;
  for (size_t i = ITEM_COUNT(parser->matches, struct match); i-- > 0;) {
    const struct match *match = &ITEMS(parser->matches, struct match)[i];
    if (places[match->end].finishes[match->turn % 2] != match->turn) continue;
    places[match->first].finishes[(match->turn - 1) % 2] = match->turn - 1;
    for (uint32_t at = match->first; at < match->end; at++) {
      places[at].first_ir = match->reference;
      if (!places[at].last_ir) places[at].last_ir = match->reference;
    }
  }
}

static void parse_region(struct parser *parser, struct region region) {
  parser->turn++; /* so that no mark of the region before is taken for one of this */
  if (parse_forwards(parser, region)) {
    keep_whole_parses(parser, region);
    return;
  }
  for (uint32_t at = region.first; at < region.end; at++) {
    parser->places[at].first_ir = region.first_ir;
    parser->places[at].last_ir = region.end_ir - 1;
  }
}

/* Whether the code before the reference and its own were assembled apart. A conversion that needs
 * no instruction does not come between a comparison and the flags that it reuses. */
static bool is_boundary(const struct compiled_trace *trace, uint32_t reference) {
  if (trace_ir(trace, reference)->operation == IR_CONV &&
      templates_may_reuse_flags(trace, reference + 1))
    return false;
  return !templates_may_reuse_flags(trace, reference) && !tests_lookup(trace, reference);
}

/* Divides the code at each snapshot whose offset can be trusted. One at 0 cannot: it has no IR of
 * its own before it, and has been given the head. */
static void parse_regions(struct parser *parser, uint32_t shape_count) {
  const struct compiled_trace *trace = parser->source.trace;
  struct region region = {.first_ir = IR_BIAS};
  for (uint32_t i = 1; i < trace->snapshot_count; i++) {
    uint32_t offset = trace->snapshots[i].code_offset;
    region.end_ir = trace->snapshots[i].first_ir;
    region.end = PARTITION_POINT(at, shape_count, parser->shapes[at].offset < offset);
    bool is_in_order = region.end >= region.first && region.end_ir > region.first_ir;
    if (!offset || !is_in_order || region.end == shape_count ||
        parser->shapes[region.end].offset != offset || !is_boundary(trace, region.end_ir))
      continue;
    parse_region(parser, region);
    region = (struct region){.first = region.end, .first_ir = region.end_ir};
  }
  region.end = shape_count;
  region.end_ir = trace->ir_end + 1;
  parse_region(parser, region);
}

static void add_runs(const struct parser *parser, size_t shape_count, struct buffer *runs) {
  struct aligned_run run = {0};
  for (size_t i = 0; i < shape_count; i++) {
    const struct place *place = &parser->places[i];
    if (place->first_ir == run.first_ir && place->last_ir == run.last_ir) continue;
    run = (struct aligned_run){parser->shapes[i].offset, place->first_ir, place->last_ir};
    buffer_add(runs, &run, sizeof run);
  }
}

void trace_align(const struct compiled_trace *trace, struct buffer *runs) {
  struct buffer shapes = {0};
  shapes_decode(trace->code, trace->is_narrow, &shapes);
  size_t count = ITEM_COUNT(shapes, struct shape);
  struct parser parser = {.shapes = ITEMS(shapes, struct shape),
                          .places = calloc(count + 1, sizeof(struct place))};
  if (pattern_source_prepare(&parser.source, trace) && parser.places && !shapes.failed) {
    parse_regions(&parser, count);
    add_runs(&parser, count, runs);
  } else {
    runs->failed = true;
  }
  free(parser.source.homes);
  free(parser.places);
  buffer_free(&parser.matches);
  buffer_free(&parser.starts);
  buffer_free(&parser.ends);
  buffer_free(&shapes);
}
