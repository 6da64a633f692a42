/* pprof's profile.proto, in gzip. The fields of a message may come in any order, so each string,
 * function, mapping and location is written when it is first needed. Parca uses an id as an index,
 * so the ids of each table are 1, 2, 3... in the order of writing. */
#include "analysis/export/exporting.h"
#include "analysis/profile/format.h"
#include "analysis/views/database.h"
#include "analysis/views/distinct_names.h"
#include "protocol/base/clock.h"
#include "protocol/base/text.h"

#include <inttypes.h>

/* clang-format off */
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
       PROFILE_STRING, PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD,
       PROFILE_COMMENT, PROFILE_DEFAULT_TYPE };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS,
       MAPPING_HAS_FILES, MAPPING_HAS_LINES, MAPPING_HAS_INLINED };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4, FUNCTION_LINE };
enum { WIRE_NUMBER = 0, WIRE_BYTES = 2 };
/* clang-format on */

static const char *const OWN_LABELS[] = {"thread", "tid", "pid", "category"};

/* The ids that a table's entries were written with, by our own index; 0 for one not yet written. */
struct numbering {
  uint32_t *ids;
  uint32_t count;
};

struct pprof {
  struct export_job *export;
  const struct model *model;
  struct buffer *out;
  struct stack_tree tree;
  const char *const *names; /* by function: pprof merges those of one name */
  struct map strings;       /* a hash -> struct pprof_string */
  struct map locations; /* the location of the frames that it is inlined in, and a frame -> node */
  uint32_t *location_of_node; /* the first node with the same location */
  uint32_t *caller_of_node;   /* the next node outwards that is at another address */
  struct numbering location_ids, function_ids, mapping_ids;
  struct text *thread_labels, *set_labels; /* as fields of a sample */
  struct text category_labels[CATEGORY_COUNT];
  struct buffer inner, valid; /* for the duration of one call */
};

struct pprof_string {
  struct text text;
  uint64_t index;
};

static void add_number(struct buffer *message, unsigned field, uint64_t number) {
  if (!number) return;
  buffer_add_varint(message, field << 3 | WIRE_NUMBER);
  buffer_add_varint(message, number);
}

static void add_bytes(struct buffer *message, unsigned field, struct text bytes) {
  buffer_add_varint(message, field << 3 | WIRE_BYTES);
  buffer_add_varint(message, bytes.size);
  buffer_add(message, bytes.data, bytes.size);
}

/* Moves `inner` into `message`. */
static void nest(struct buffer *message, unsigned field, struct buffer *inner) {
  add_bytes(message, field, buffer_text(inner));
  message->failed |= inner->failed;
  buffer_reset(inner);
}

static void nest_and_free(struct buffer *message, unsigned field, struct buffer *inner) {
  nest(message, field, inner);
  buffer_free(inner);
}

/* Strict readers refuse a string that is not UTF-8. */
static uint64_t index_of_text(struct pprof *pprof, struct text text) {
  struct pool *pool = &pprof->export->view->pool;
  buffer_reset(&pprof->valid);
  text_add_valid(&pprof->valid, text);
  text = buffer_text(&pprof->valid);
  uint64_t key = hash_bytes(0, text.data, text.size);
  struct pprof_string *known;
  for (; (known = map_get_pointer(&pprof->strings, key)); key++)
    if (text_equals(known->text, text)) return known->index;
  known = POOL_ARRAY(pool, struct pprof_string, 1);
  if (!known) return 0;
  *known = (struct pprof_string){{pool_string(pool, text), text.size}, pprof->strings.count};
  pool->failed |= pprof->valid.failed;
  pool->failed = pool->failed || !map_put_pointer(&pprof->strings, key, known);
  add_bytes(pprof->out, PROFILE_STRING, text);
  return known->index;
}

static uint64_t index_of(struct pprof *pprof, const char *text) {
  return index_of_text(pprof, text_of(text));
}

/* ---- Mappings, functions and locations ---- */

/* Gives an entry the next id, unless it has one. */
static bool number_if_new(struct numbering *numbering, uint32_t index) {
  if (numbering->ids[index]) return false;
  numbering->ids[index] = ++numbering->count;
  return true;
}

/* Native addresses are those in the library's file, so each mapping spans all addresses from 0.
 * Library 0 stands for generated code. */
static uint64_t mapping_id(struct pprof *pprof, uint32_t library) {
  if (!number_if_new(&pprof->mapping_ids, library)) return pprof->mapping_ids.ids[library];
  uint32_t id = pprof->mapping_ids.count;
  const char *file = library ? export_library_file(pprof->export, library) : "[generated]";
  struct buffer mapping = {0}, build_id = {0};
  struct table_reading reading =
      READING(pprof->export->model, "SELECT build_id FROM library WHERE id = ?1",
              pprof->model->library_ids.of[library]);
  while (reading_next(&reading)) text_add_hex(&build_id, field_bytes(reading.fields[0]));
  add_number(&mapping, MAPPING_ID, id);
  add_number(&mapping, MAPPING_LIMIT, UINT64_MAX);
  add_number(&mapping, MAPPING_FILE, index_of(pprof, file));
  add_number(&mapping, MAPPING_BUILD_ID, index_of_text(pprof, buffer_text(&build_id)));
  for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
    add_number(&mapping, field, true);
  mapping.failed |= build_id.failed;
  nest_and_free(pprof->out, PROFILE_MAPPING, &mapping);
  buffer_free(&build_id);
  return id;
}

/* With a system name, pprof would take a name for C++ and cut what it has in brackets. */
static uint64_t function_id(struct pprof *pprof, uint32_t function) {
  if (!number_if_new(&pprof->function_ids, function)) return pprof->function_ids.ids[function];
  uint32_t id = pprof->function_ids.count;
  const struct model_function *known = &pprof->model->functions[function];
  struct buffer message = {0};
  add_number(&message, FUNCTION_ID, id);
  add_number(&message, FUNCTION_NAME, index_of(pprof, pprof->names[function]));
  add_number(&message, FUNCTION_FILE, index_of(pprof, export_file(pprof->export, function)));
  add_number(&message, FUNCTION_LINE, known->line);
  nest_and_free(pprof->out, PROFILE_FUNCTION, &message);
  return id;
}

/* A location is a frame with those that it is inlined in. */
static void find_locations(struct pprof *pprof) {
  const struct stack_tree *tree = &pprof->tree;
  for (uint32_t node = 1; node < tree->count; node++) {
    uint32_t parent = tree->parents[node];
    const struct model_frame *frame = tree_frame(pprof->model, tree, node);
    const struct model_frame *outer = tree_frame(pprof->model, tree, parent);
    bool inlined =
        frame->inlined && parent && outer->code == frame->code && outer->offset == frame->offset;
    uint64_t key = pair(inlined ? pprof->location_of_node[parent] : 0, tree->frames[node]);
    pprof->location_of_node[node] =
        pool_intern(&pprof->export->view->pool, &pprof->locations, key, node);
    pprof->caller_of_node[node] = inlined ? pprof->caller_of_node[parent] : parent;
  }
}

static uint64_t location_id(struct pprof *pprof, uint32_t node) {
  uint32_t first = pprof->location_of_node[node];
  if (!number_if_new(&pprof->location_ids, first)) return pprof->location_ids.ids[first];
  uint32_t id = pprof->location_ids.count;
  const struct model_frame *frame = tree_frame(pprof->model, &pprof->tree, node);
  const struct model_code *code = &pprof->model->codes[frame->code];
  struct buffer location = {0}, line = {0};
  add_number(&location, LOCATION_ID, id);
  add_number(&location, LOCATION_MAPPING, frame->code ? mapping_id(pprof, code->library) : 0);
  add_number(&location, LOCATION_ADDRESS, code->address + frame->offset);
  for (uint32_t at = node; at != pprof->caller_of_node[node]; at = pprof->tree.parents[at]) {
    frame = tree_frame(pprof->model, &pprof->tree, at);
    add_number(&line, LINE_FUNCTION, function_id(pprof, frame->function));
    add_number(&line, LINE_NUMBER, frame->line);
    nest(&location, LOCATION_LINE, &line);
  }
  nest_and_free(pprof->out, PROFILE_LOCATION, &location);
  buffer_free(&line);
  return id;
}

/* ---- Labels ---- */

static void add_label(struct pprof *pprof, struct buffer *fields, const char *key,
                      struct text value) {
  add_number(&pprof->inner, LABEL_KEY, index_of(pprof, key));
  add_number(&pprof->inner, LABEL_TEXT, index_of_text(pprof, value));
  nest(fields, SAMPLE_LABEL, &pprof->inner);
}

static struct text move_to_pool(struct pprof *pprof, struct buffer *fields) {
  size_t size = fields->size;
  const char *data = pool_adopt(&pprof->export->view->pool, fields);
  return data ? (struct text){data, size} : text_of("");
}

static struct text thread_labels(struct pprof *pprof, uint32_t thread) {
  if (pprof->thread_labels[thread].data) return pprof->thread_labels[thread];
  const struct model_thread *known = &pprof->model->threads[thread];
  struct pool *pool = &pprof->export->view->pool;
  struct buffer fields = {0};
  add_label(pprof, &fields, "thread", text_of(export_thread_name(pprof->export, thread)));
  add_label(pprof, &fields, "tid", text_of(pool_format(pool, "%" PRId64, known->tid)));
  add_label(pprof, &fields, "pid",
            text_of(pool_format(pool, "%" PRId64, pprof->model->processes[known->process].pid)));
  return pprof->thread_labels[thread] = move_to_pool(pprof, &fields);
}

static struct text category_labels(struct pprof *pprof, uint32_t category) {
  if (pprof->category_labels[category].data) return pprof->category_labels[category];
  struct buffer fields = {0};
  add_label(pprof, &fields, "category", text_of(category_name(category)));
  return pprof->category_labels[category] = move_to_pool(pprof, &fields);
}

/* A store keeps one value for a key, so a user's key must not be one of ours. */
static const char *user_key(struct pool *pool, const char *key) {
  for (size_t i = 0; i < sizeof OWN_LABELS / sizeof *OWN_LABELS; i++)
    if (!*key || strcmp(key, OWN_LABELS[i]) == 0) return pool_format(pool, "user_%s", key);
  return key;
}

static struct text set_labels(struct pprof *pprof, uint32_t set) {
  if (pprof->set_labels[set].data) return pprof->set_labels[set];
  struct pool *pool = &pprof->export->view->pool;
  struct buffer fields = {0};
  struct table_reading reading =
      READING(pprof->export->model, "SELECT key, value FROM label WHERE labels = ?1",
              pprof->model->label_set_ids.of[set]);
  while (reading_next(&reading))
    add_label(pprof, &fields, user_key(pool, pool_string(pool, field_bytes(reading.fields[0]))),
              field_bytes(reading.fields[1]));
  return pprof->set_labels[set] = move_to_pool(pprof, &fields);
}

/* ---- The profile ---- */

static void write_sample(struct pprof *pprof, uint32_t tally, struct buffer *sample) {
  const struct model_tally *known = &pprof->model->tallies[tally];
  struct amount amount = pprof->export->view->selection.amounts[tally];
  for (uint32_t at = pprof->tree.node_of_tally[tally]; at; at = pprof->caller_of_node[at])
    buffer_add_varint(&pprof->inner, location_id(pprof, at));
  nest(sample, SAMPLE_LOCATIONS, &pprof->inner);
  buffer_add_varint(&pprof->inner, amount.samples);
  buffer_add_varint(&pprof->inner, amount.weight);
  nest(sample, SAMPLE_VALUES, &pprof->inner);
  struct text labels[] = {thread_labels(pprof, known->thread),
                          category_labels(pprof, known->category),
                          set_labels(pprof, known->labels)};
  for (size_t i = 0; i < sizeof labels / sizeof *labels; i++)
    buffer_add(sample, labels[i].data, labels[i].size);
  nest(pprof->out, PROFILE_SAMPLE, sample);
}

static void write_type(struct pprof *pprof, unsigned field, const char *name, const char *unit) {
  add_number(&pprof->inner, TYPE_NAME, index_of(pprof, name));
  add_number(&pprof->inner, TYPE_UNIT, index_of(pprof, unit));
  nest(pprof->out, field, &pprof->inner);
}

/* Nanoseconds since 1970. */
struct period {
  uint64_t start, end;
};

/* The part of a process's time in this profile that the filters let through, if there is any. Its
 * last sample can come later than `elapsed` says, which leaves out the time when sampling was off.
 * Without a dated moment, as in the formats before 4, the two are taken to end together. */
static bool selected_period(struct pprof *pprof, uint32_t process, struct period *period) {
  const struct selection *selection = &pprof->export->view->selection;
  const struct model_process *known = &pprof->model->processes[process];
  uint64_t elapsed = known->totals.elapsed, date = known->started_real, begins = 0, last = 0;
  *period = (struct period){date, date + elapsed};
  if (!date || !selection->timed) return date;
  struct table_reading reading =
      READING(pprof->export->model,
              "SELECT max(last_time), (SELECT value FROM property WHERE process = ?1"
              " AND key = 'dated_moment') FROM batch WHERE process = ?1",
              pprof->model->process_ids.of[process]);
  while (reading_next(&reading)) {
    last = field_number(reading.fields[0]);
    begins = field_number(reading.fields[1]);
  }
  if (!begins) begins = maximum(known->started, minus(last, elapsed));
  uint64_t from = maximum(selection->from, begins);
  uint64_t to = minimum(selection->to, maximum(begins + elapsed, last + 1));
  *period = (struct period){date + (from - begins), date + minus(to, begins)};
  return from < to;
}

/* Parca takes a profile without a duration for a level, as of a heap, and not for time spent. */
static void write_header(struct pprof *pprof) {
  const struct selection *selection = &pprof->export->view->selection;
  uint64_t start = UINT64_MAX, end = 0, rate = 0;
  bool wall = false;
  for (uint32_t i = 1; i < pprof->model->process_ids.count; i++) {
    const struct model_process *process = &pprof->model->processes[i];
    if (selection->processes && !selection->processes[i]) continue;
    wall |= process->totals.mode == MODE_WALL;
    if (process->totals.rate > rate) rate = process->totals.rate;
    struct period period;
    if (!selected_period(pprof, i, &period)) continue;
    start = minimum(start, period.start);
    if (period.end > end) end = period.end;
  }
  const char *time = wall ? "wall" : "cpu";
  write_type(pprof, PROFILE_SAMPLE_TYPE, "samples", "count");
  write_type(pprof, PROFILE_SAMPLE_TYPE, time, "nanoseconds");
  write_type(pprof, PROFILE_PERIOD_TYPE, time, "nanoseconds");
  add_number(pprof->out, PROFILE_DEFAULT_TYPE, index_of(pprof, time));
  add_number(pprof->out, PROFILE_PERIOD, rate ? SECOND / rate : 0);
  add_number(pprof->out, PROFILE_TIME, end ? start : 0);
  add_number(pprof->out, PROFILE_DURATION, end ? end - start : 0);
  const char *note;
  for (size_t i = 0; (note = export_note(pprof->export, i)); i++)
    add_number(pprof->out, PROFILE_COMMENT, index_of(pprof, note));
}

/* pprof takes the first mapping for the program, which is the library that is reported first. */
static void write_main_mapping(struct pprof *pprof) {
  struct table_reading reading = reading_begin(
      pprof->export->model, "SELECT library FROM mapping ORDER BY rowid LIMIT 1", NULL);
  uint32_t library = 0;
  while (reading_next(&reading))
    library = field_index(reading.fields[0], &pprof->model->library_ids);
  mapping_id(pprof, library);
}

void write_pprof(struct export_job *export) {
  const struct model *model = export->model;
  struct pool *pool = &export->view->pool;
  struct pprof pprof = {export, model, .out = &export->encoder->bytes};
  if (!stack_tree_make(export, TREE_OF_FRAMES, export->machinery, &pprof.tree)) return;
  pprof.names = distinct_names(export->view, NAMING_SHORT);
  pprof.location_of_node = POOL_ARRAY(pool, uint32_t, pprof.tree.count);
  pprof.caller_of_node = POOL_ARRAY(pool, uint32_t, pprof.tree.count);
  pprof.location_ids.ids = POOL_ARRAY(pool, uint32_t, pprof.tree.count);
  pprof.function_ids.ids = POOL_ARRAY(pool, uint32_t, model->function_count);
  pprof.mapping_ids.ids = POOL_ARRAY(pool, uint32_t, model->library_ids.count);
  pprof.thread_labels = POOL_ARRAY(pool, struct text, model->thread_ids.count);
  pprof.set_labels = POOL_ARRAY(pool, struct text, model->label_set_ids.count);
  if (!view_ok(export->view)) return;

  tree_note_ranges(export, &pprof.tree);
  find_locations(&pprof);
  encoder_switch(export->encoder, ENCODING_GZIP);
  index_of(&pprof, "");
  write_header(&pprof);
  write_main_mapping(&pprof);
  struct buffer sample = {0};
  for (uint32_t tally = 1; tally < model->tally_ids.count && encoder_drain(export->encoder);
       tally++) {
    export_progress(export, "writing samples", tally, model->tally_ids.count);
    if (pprof.tree.node_of_tally[tally]) write_sample(&pprof, tally, &sample);
  }
  buffer_free(&sample);
  buffer_free(&pprof.inner);
  buffer_free(&pprof.valid);
  map_free(&pprof.strings);
  map_free(&pprof.locations);
}
