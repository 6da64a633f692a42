#include "analysis/views/code_groups.h"

#include "analysis/views/database.h"

static const double NOTABLE_UNNAMED_PERCENT = 20;

/* ---- Groups ---- */

static bool is_builtin(const struct model *model, const struct model_frame *frame) {
  const struct model_function *function = &model->functions[frame->function];
  return !frame->code && frame->function && frame->function != model->cut && !function->file;
}

/* What the host says that unnamed code is for, or NULL. */
static const char *purpose_of(const struct model *model, const struct model_frame *frame) {
  const struct model_code *code = &model->codes[frame->code];
  const char *function = model->functions[code->function].name;
  return code->is_unnamed && code->function && strcmp(function, code->name) != 0 ? function : NULL;
}

/* For each stack, the innermost part of it that says what unnamed code is doing; 0 if none does. */
static const uint32_t *find_witnesses(const struct model *model, struct pool *pool) {
  uint32_t *witnesses = POOL_ARRAY(pool, uint32_t, model->stack_ids.count);
  for (uint32_t stack = 1; witnesses && stack < model->stack_ids.count; stack++) {
    const struct model_frame *frame = model_stack_frame(model, stack);
    uint32_t caller = model->callers[stack];
    bool is_silent = model->codes[frame->code].is_unnamed && !purpose_of(model, frame);
    /* The interpreter's code for calling a built-in says less than the built-in's name. */
    bool runs_builtin = frame->machinery && is_builtin(model, model_stack_frame(model, caller));
    if (is_silent || runs_builtin)
      witnesses[stack] = witnesses[caller];
    else if (frame->function && frame->function != model->cut)
      witnesses[stack] = stack;
  }
  return witnesses;
}

static void name_group(const struct model *model, uint32_t tally, uint32_t witness,
                       struct buffer *name) {
  const struct model_frame *frame = model_stack_frame(model, witness);
  const struct model_code *code = &model->codes[frame->code];
  uint32_t category = model->tallies[tally].category;
  const char *purpose = purpose_of(model, frame);
  if (witness != model->tallies[tally].stack) {
    if (category == CATEGORY_GC) purpose = "garbage collector";
    if (category == CATEGORY_COMPILER) purpose = "compiler";
    if (category == CATEGORY_INTERPRETER) purpose = "rest of the interpreter";
  }
  buffer_reset(name);
  if (purpose || !witness)
    buffer_format(name, "(%s)", purpose ? purpose : "rest of the VM");
  else if (code->library || is_builtin(model, frame))
    buffer_format(name, "(called by %s)",
                  model->functions[code->function ? code->function : frame->function].name);
  else
    buffer_format(name, "(called by %s)", frame->code ? "generated code" : "the interpreter");
}

const struct code_groups *code_groups_of(struct model *model) {
  if (model->code_groups || !model_load_stacks(model)) return model->code_groups;
  struct pool *pool = &model->pool, scratch = {0};
  struct code_groups *groups = POOL_ARRAY(pool, struct code_groups, 1);
  uint32_t count = 1, most = model->tally_ids.count;
  uint32_t *of_tally = POOL_ARRAY(pool, uint32_t, most);
  struct code_group *all = POOL_ARRAY(pool, struct code_group, most);
  uint64_t *heaviest = POOL_ARRAY(&scratch, uint64_t, most);
  const uint32_t *witnesses = find_witnesses(model, &scratch);
  struct buffer name = {0};
  struct map known = {0};
  pool->failed |= scratch.failed;
  for (uint32_t tally = 1; tally < most && !pool->failed; tally++) {
    const struct model_frame *frame = model_first_frame(model, tally);
    if (!frame_is_grouped(model, frame)) continue;
    uint32_t library = model->codes[frame->code].library;
    name_group(model, tally, witnesses[model->tallies[tally].stack], &name);
    uint32_t group = pool_intern(pool, &known, hash_string(library, buffer_string(&name)), count);
    pool->failed |= name.failed;
    if (group == count)
      all[count++] = (struct code_group){pool_string(pool, buffer_text(&name)), library, 0};
    of_tally[tally] = group;
    if (model->amounts[tally].weight < heaviest[group]) continue;
    heaviest[group] = model->amounts[tally].weight;
    all[group].code = frame->code;
  }
  buffer_free(&name);
  map_free(&known);
  pool_free(&scratch);
  if (!model_ok(model)) return NULL;
  *groups = (struct code_groups){all, count, of_tally};
  return model->code_groups = groups;
}

/* ---- How to get names ---- */

static void add_advice(struct view *view, uint32_t library) {
  const struct model *model = view->model;
  struct table_reading reading =
      READING(view->model,
              "SELECT value FROM property JOIN library ON key = 'debug package of ' || path"
              " WHERE library.id = ?1",
              model->library_ids.of[library]);
  const char *package =
      reading_next(&reading) ? field_string(reading.fields[0], &view->pool) : NULL;
  reading_end(&reading);
  rows_add_note(view->rows, "To name every function of %s, record with %s%s.",
                model->libraries[library].name,
                package ? package : "its debug symbols installed, or with an unstripped build",
                package ? " installed" : "");
}

void note_debug_symbols(struct view *view, uint32_t library) {
  const struct model *model = view->model;
  uint64_t *unnamed = POOL_ARRAY(&view->pool, uint64_t, model->library_ids.count);
  if (!unnamed) return;
  for (uint32_t tally = 1; tally < model->tally_ids.count; tally++) {
    const struct model_code *code = &model->codes[model_first_frame(model, tally)->code];
    if (code->is_unnamed) unnamed[code->library] += view->selection.amounts[tally].weight;
  }
  uint64_t least = library ? 0 : view_weight(view, NOTABLE_UNNAMED_PERCENT);
  for (uint32_t i = 1; i < model->library_ids.count; i++) {
    const struct model_library *known = &model->libraries[i];
    bool is_file = known->path && strchr(known->path, '/') && !known->problem;
    if (is_file && unnamed[i] > least && (!library || i == library)) add_advice(view, i);
  }
}
