#include "analysis/views/gaps.h"

#include "analysis/views/database.h"

#include <fnmatch.h>
#include <stdio.h>

/* The linker gathers the section and defines its bounds. */
extern const struct hint *const hints_start[] __asm__("__start_vmscope_hints")
    __attribute__((weak, visibility("hidden")));
extern const struct hint *const hints_end[] __asm__("__stop_vmscope_hints")
    __attribute__((weak, visibility("hidden")));

/* Of hints: a bit for each, by its place in the section. */
typedef uint64_t hint_set;
enum { HINTS_MOST = 64 };

#define FOR_HINTS(index, set)                                                                      \
  for (unsigned(index) = 0; (index) < HINTS_MOST && (set) >> (index); (index)++)                   \
    if ((set) >> (index)&1)

/* The notes of the core and the kit that say why code has no names. */
#define NOTES_ON_NAMES "switches no?code?map vm?release code?map changed?code"

/* What is known about one process. */
struct process_clues {
  uint32_t program;  /* a library */
  hint_set loaded;   /* those whose files it has */
  hint_set seen;     /* those whose files are in its stacks */
  hint_set covering; /* those whose files are in the stack of a sample in unknown code */
  uint64_t most_cut; /* in one library */
};

/* What a stack has, from its root on. */
struct stack_clues {
  hint_set seen;
  uint32_t above_cut; /* 1 + the frame inside its innermost cut, or 1 if none is; 0 without a cut */
  bool is_too_deep;
};

struct gap_search {
  struct model *model;
  struct pool scratch;
  struct process_gaps *gaps;
  struct process_clues *processes;
  hint_set *of_library;
  hint_set interpreters;
};

/* `suffix` is added to each of the patterns. */
static bool matches(const char *patterns, const char *suffix, const char *name) {
  char pattern[64];
  for (size_t size; patterns && *patterns; patterns += size + (patterns[size] == ' ')) {
    size = strcspn(patterns, " ");
    (void)snprintf(pattern, sizeof pattern, "%.*s%s", (int)size, patterns, suffix);
    if (fnmatch(pattern, name, 0) == 0) return true;
  }
  return false;
}

static void recognise_libraries(struct gap_search *search) {
  const struct model *model = search->model;
  for (ptrdiff_t i = 0; i < hints_end - hints_start && i < HINTS_MOST; i++) {
    if (hints_start[i]->interprets) search->interpreters |= (hint_set)1 << i;
    for (uint32_t library = 1; library < model->library_ids.count; library++)
      if (!model->libraries[library].is_profiler &&
          matches(hints_start[i]->files, "", model->libraries[library].name))
        search->of_library[library] |= (hint_set)1 << i;
  }
}

static void read_mapping(void *context, sqlite3_value **fields) {
  struct gap_search *search = context;
  struct process_clues *process =
      &search->processes[field_index(fields[0], &search->model->process_ids)];
  uint32_t library = field_index(fields[1], &search->model->library_ids);
  if (!process->program) process->program = library;
  process->loaded |= search->of_library[library];
}

/* ---- Counting ---- */

static const struct stack_clues *read_stacks(struct gap_search *search) {
  const struct model *model = search->model;
  struct stack_clues *stacks =
      POOL_ARRAY(&search->scratch, struct stack_clues, model->stack_ids.count);
  for (uint32_t i = 1; stacks && i < model->stack_ids.count; i++) {
    const struct model_frame *frame = model_stack_frame(model, i);
    stacks[i] = stacks[model->callers[i]];
    stacks[i].seen |= search->of_library[model->codes[frame->code].library];
    if (frame->function == model->cut)
      stacks[i] = (struct stack_clues){stacks[i].seen, 1, frame->is_too_deep};
    else if (stacks[i].above_cut == 1)
      stacks[i].above_cut = 1 + model->stack_frames[i];
  }
  return stacks;
}

static enum cut_place place_of(const struct model *model, const struct stack_clues *stack) {
  const struct model_frame *frame = &model->frames[stack->above_cut - 1];
  const struct model_code *code = &model->codes[frame->code];
  if (stack->is_too_deep) return CUT_AT_DEPTH;
  if (code->is_unknown || (!frame->code && !frame->function && frame->offset))
    return CUT_IN_UNKNOWN_CODE;
  return code->library ? CUT_IN_LIBRARY : frame->code ? CUT_IN_GENERATED_CODE : CUT_ELSEWHERE;
}

static void count_cut(struct gap_search *search, uint32_t process, const struct stack_clues *stack,
                      uint64_t weight, struct map *by_library) {
  const struct model *model = search->model;
  enum cut_place place = place_of(model, stack);
  search->gaps[process].cuts[place] += weight;
  if (place != CUT_IN_LIBRARY || !weight) return;
  uint32_t library = model->codes[model->frames[stack->above_cut - 1].code].library;
  weight += map_get(by_library, pair(process, library));
  pool_put(&search->scratch, by_library, pair(process, library), weight);
  if (weight <= search->processes[process].most_cut) return;
  search->processes[process].most_cut = weight;
  search->gaps[process].cut_library = library;
}

static void count_samples(struct gap_search *search) {
  const struct model *model = search->model;
  const struct stack_clues *stacks = read_stacks(search);
  struct map by_library = {0};
  for (uint32_t i = 1; stacks && i < model->tally_ids.count; i++) {
    const struct stack_clues *stack = &stacks[model->tallies[i].stack];
    uint32_t process = model->threads[model->tallies[i].thread].process;
    struct process_gaps *gaps = &search->gaps[process];
    struct amount amount = model->amounts[i];
    bool is_unknown = model->tallies[i].category == CATEGORY_UNKNOWN;
    amount_add(&gaps->whole, amount);
    if (is_unknown || stack->above_cut) amount_add(&gaps->lacking, amount);
    if (is_unknown) gaps->unknown += amount.weight;
    if (stack->seen & search->interpreters) gaps->interpreted += amount.weight;
    if (stack->above_cut) count_cut(search, process, stack, amount.weight, &by_library);
    search->processes[process].seen |= stack->seen;
    if (is_unknown) search->processes[process].covering |= stack->seen;
  }
  map_free(&by_library);
}

/* ---- Which VM it is ---- */

static void read_property(void *context, sqlite3_value **fields) {
  struct gap_search *search = context;
  struct process_kind *kind =
      &search->gaps[field_index(fields[0], &search->model->process_ids)].kind;
  kind->is_entered |= text_equals(field_bytes(fields[1]), text_of("vm"));
  kind->is_under_run |= text_equals(field_bytes(fields[1]), text_of("from_outside"));
}

/* How likely a VM is to have generated a process's unknown code; 0 if it has not. */
static unsigned suspicion_of(const struct gap_search *search, uint32_t process, unsigned index) {
  const struct hint *hint = hints_start[index];
  const struct process_clues *clues = &search->processes[process];
  if (!hint->generates_code) return 0;
  if (hint->host_notes && search->gaps[process].kind.is_entered) return 3;
  if (hint->is_library) return clues->covering >> index & 1 ? 4 : clues->seen >> index & 1 ? 2 : 0;
  return clues->seen >> index & 1 ? 6 : search->gaps[process].kind.is_entered ? 1 : 5;
}

static void choose_hints(struct gap_search *search, uint32_t process) {
  const struct process_clues *clues = &search->processes[process];
  const struct totals *totals = &search->model->processes[process].totals;
  struct process_kind *kind = &search->gaps[process].kind;
  kind->program = model_program(search->model, process, clues->program);
  kind->is_from_outside = totals->triggers == TRIGGER_PERF && !totals->cost;
  unsigned most = 0;
  FOR_HINTS(i, clues->loaded) {
    unsigned suspicion = suspicion_of(search, process, i);
    if (suspicion > most) kind->vm = hints_start[i];
    if (suspicion > most) most = suspicion;
  }
  FOR_HINTS(i, kind->is_entered ? 0 : clues->seen & search->interpreters) {
    if (!kind->interpreter || hints_start[i] == kind->vm) kind->interpreter = hints_start[i];
  }
}

static void read_note(void *context, sqlite3_value **fields) {
  struct gap_search *search = context;
  uint32_t process = field_index(fields[0], &search->model->process_ids);
  struct process_kind *kind = &search->gaps[process].kind;
  const char *key = pool_string(&search->scratch, field_bytes(fields[1]));
  kind->has_note_on_cuts |= matches("cuts waiting", "*", key);
  kind->has_note_on_names |= matches(NOTES_ON_NAMES, "*", key);
  FOR_HINTS(i, search->processes[process].loaded) {
    kind->has_note_on_names |= matches(hints_start[i]->host_notes, "*", key);
  }
}

const struct process_gaps *gaps_of(struct model *model) {
  if (model->gaps || !model_load_stacks(model)) return model->gaps;
  uint32_t count = model->process_ids.count;
  struct gap_search search = {model, .gaps = POOL_ARRAY(&model->pool, struct process_gaps, count)};
  search.processes = POOL_ARRAY(&search.scratch, struct process_clues, count);
  search.of_library = POOL_ARRAY(&search.scratch, hint_set, model->library_ids.count);
  if (search.gaps && search.processes && search.of_library) {
    recognise_libraries(&search);
    model_scan(model, "SELECT scan(process, library) FROM mapping", read_mapping, &search);
    model_scan(model, "SELECT scan(process, key) FROM property", read_property, &search);
    count_samples(&search);
    for (uint32_t i = 1; i < model->code_ids.count; i++)
      search.gaps[model->codes[i].process].kind.has_announced |= model_is_generated(model, i);
    for (uint32_t i = 0; i < count; i++) choose_hints(&search, i);
    model_scan(model, "SELECT scan(process, key) FROM note", read_note, &search);
  }
  model->pool.failed |= search.scratch.failed;
  pool_free(&search.scratch);
  return model_ok(model) ? model->gaps = search.gaps : NULL;
}
