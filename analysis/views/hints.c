/* The notes that say which VM a program seems to be, and what would help, when much is missing. */
#include "analysis/views/database.h"
#include "analysis/views/gaps.h"

#include <stdlib.h>

enum {
  PROGRAMS_MOST = 3, /* that get a note */
  STRAY_SAMPLES = 2  /* so many prove nothing, however short the run */
};

static bool is_notable(uint64_t part, uint64_t whole) {
  return percent_of(part, whole) > NOTABLE_MISSING_PERCENT;
}

static uint64_t cut_weight(const struct process_gaps *gaps) {
  uint64_t weight = 0;
  for (size_t i = 0; i < CUT_PLACE_COUNT; i++) weight += gaps->cuts[i];
  return weight;
}

/* ---- Sentences, each with a space before it ---- */

static void add_sentence(struct buffer *text, const char *sentence) {
  if (sentence) buffer_format(text, " %s", sentence);
}

/* For a VM whose host, if it has one, is not in the process. */
static void advise_without_host(struct buffer *text, const struct process_kind *kind,
                                const struct hint *hint) {
  if (hint->host_notes && kind->is_from_outside && !kind->is_under_run)
    add_sentence(text, "vmscope learns more from inside it: start it with `vmscope run`, and add "
                       "--paused --listen to attach later.");
  else if (hint->host_notes)
    add_sentence(text, "vmscope could not enter this build of it.");
  if (!kind->has_announced) add_sentence(text, hint->advice);
}

static void advise_on_names(struct buffer *text, const struct process_kind *kind) {
  const struct hint *vm = kind->vm;
  bool may_be_explained = !vm || (!vm->is_library && !(vm->host_notes && kind->is_from_outside));
  if (kind->has_note_on_names && may_be_explained) return;
  if (!vm && !kind->is_entered && !kind->has_announced)
    add_sentence(text, "It runs generated code, from no VM that vmscope recognises. If it has a "
                       "switch for perf maps or jitdumps, turn that on.");
  else if (vm && !(vm->host_notes && kind->is_entered) && (vm->host_notes || !kind->has_announced))
    advise_without_host(text, kind, vm);
  else
    add_sentence(text, "That code was not announced, so a part of the VM or another JIT in the "
                       "process may have made it.");
}

/* Whether the library has a note that says why stacks end in it. */
static bool is_explained(struct view *view, uint32_t library) {
  struct table_reading reading =
      READING(view->model,
              "SELECT 1 FROM note, library WHERE library.id = ?1 AND instr(text, path)"
              " AND (key GLOB 'library *' OR key GLOB 'debug frame *')",
              view->model->library_ids.of[library]);
  bool has_note = reading_next(&reading);
  reading_end(&reading);
  return has_note;
}

static void advise_on_cuts(struct view *view, struct buffer *text, const struct process_gaps *gaps,
                           enum cut_place place) {
  const struct process_kind *kind = &gaps->kind;
  const char *library = view->model->libraries[gaps->cut_library].name;
  if (kind->has_note_on_cuts || kind->has_note_on_names) return;
  add_sentence(text, "Self times are right, but the totals of outer functions are too low.");
  if (place == CUT_AT_DEPTH && kind->is_from_outside)
    add_sentence(text, "From outside, a sample has only the innermost part of a deep stack.");
  else if (place == CUT_AT_DEPTH)
    buffer_format(text,
                  " A sample keeps only the innermost %d frames; `--view inverted-tree` reads"
                  " stacks from that end.",
                  SAMPLE_MAX_FRAMES - 1);
  else if (place == CUT_IN_LIBRARY && !kind->is_entered && !is_explained(view, gaps->cut_library))
    buffer_format(text,
                  " Most end in %s, at code without a usable unwind table. Build it with"
                  " -fasynchronous-unwind-tables, and give any assembly .cfi directives.",
                  library);
  else if (place == CUT_IN_LIBRARY && kind->is_entered)
    buffer_format(text, " Most end in %s.", library);
  else if (place == CUT_ELSEWHERE)
    add_sentence(text, "The VM's own stack could not be read at those moments.");
  else if (place != CUT_IN_LIBRARY)
    add_sentence(text, "They end in generated code whose frames vmscope cannot unwind. Only the VM "
                       "can mend that, with frame pointers or unwinding records.");
}

static void add_shares(struct buffer *text, const struct process_gaps *gaps) {
  double unknown = percent_of(gaps->unknown, gaps->whole.weight);
  double cut = percent_of(cut_weight(gaps), gaps->whole.weight);
  buffer_format(text, "In %s, ", gaps->kind.program);
  if (unknown >= 1) buffer_format(text, "%.0f%% of the time is in unknown code", unknown);
  if (unknown >= 1 && cut >= 1) buffer_format(text, ", and %.0f%% has cut stacks", cut);
  if (unknown < 1) buffer_format(text, "%.0f%% of the time has cut stacks", cut);
  buffer_add_string(text, ".");
}

/* Returns the VM that it has spoken of, if it has told how to get names. */
static const struct hint *describe_gaps(struct view *view, const struct process_gaps *gaps,
                                        struct buffer *text) {
  const struct process_kind *kind = &gaps->kind;
  enum cut_place place = CUT_IN_GENERATED_CODE;
  for (enum cut_place other = place; other < CUT_PLACE_COUNT; other++)
    if (gaps->cuts[other] > gaps->cuts[place]) place = other;
  uint64_t nameless = maximum(gaps->unknown, gaps->cuts[CUT_IN_UNKNOWN_CODE]);
  bool lacks_names = nameless >= gaps->cuts[place] || is_notable(nameless, gaps->whole.weight);
  bool blames_vm = kind->vm && (lacks_names || !kind->vm->is_library);
  if (!lacks_names && !blames_vm && kind->has_note_on_cuts) return NULL;
  add_shares(text, gaps);
  if (blames_vm) buffer_format(text, " This seems to be %s.", kind->vm->name);
  if (lacks_names) advise_on_names(text, kind);
  uint64_t cut_by_vm = gaps->cuts[CUT_IN_UNKNOWN_CODE] + gaps->cuts[CUT_IN_GENERATED_CODE];
  if (blames_vm && kind->vm->cut_advice && !kind->is_entered &&
      is_notable(cut_by_vm, gaps->whole.weight))
    add_sentence(text, kind->vm->cut_advice);
  else if (!lacks_names || is_notable(gaps->cuts[place], gaps->whole.weight))
    advise_on_cuts(view, text, gaps, place);
  return lacks_names ? kind->vm : NULL;
}

static void describe_interpreter(const struct process_gaps *gaps, struct buffer *text) {
  const struct process_kind *kind = &gaps->kind;
  buffer_format(text,
                "In %s, %.0f%% of the time is under an interpreter, and shows as its own C "
                "functions, not as those that it runs. This seems to be %s.",
                kind->program, percent_of(gaps->interpreted, gaps->whole.weight),
                kind->interpreter->name);
  advise_without_host(text, kind, kind->interpreter);
}

/* ---- Which programs to speak of ---- */

static uint64_t key_of(const struct process_kind *kind) {
  uint64_t identity[] = {(uintptr_t)kind->vm, (uintptr_t)kind->interpreter,
                         kind->is_entered,    kind->is_from_outside,
                         kind->has_announced, kind->has_note_on_names};
  return hash_bytes(hash_string(0, kind->program), identity, sizeof identity);
}

static void add_gaps(struct process_gaps *sum, const struct process_gaps *more) {
  if (!sum->whole.samples) sum->kind = more->kind;
  if (2 * more->cuts[CUT_IN_LIBRARY] > sum->cuts[CUT_IN_LIBRARY])
    sum->cut_library = more->cut_library;
  sum->kind.has_note_on_cuts |= more->kind.has_note_on_cuts;
  amount_add(&sum->whole, more->whole);
  amount_add(&sum->lacking, more->lacking);
  sum->unknown += more->unknown;
  if (more->kind.interpreter && !more->kind.has_note_on_names)
    sum->interpreted += more->interpreted;
  for (size_t i = 0; i < CUT_PLACE_COUNT; i++) sum->cuts[i] += more->cuts[i];
}

static uint64_t need_of(const struct process_gaps *gaps) {
  return maximum(gaps->lacking.weight, gaps->interpreted);
}

DEFINE_ORDER(compare_needs, struct process_gaps, COMPARE(need_of(b), need_of(a)),
             strcmp(a->kind.program, b->kind.program));

/* The selected processes, joined by their kind and neediest first. `all` receives their sum. */
static struct process_gaps *list_programs(struct view *view, struct process_gaps *all,
                                          uint32_t *count) {
  const struct process_gaps *gaps = gaps_of(view->model);
  uint32_t most = view->model->process_ids.count;
  struct process_gaps *programs = POOL_ARRAY(&view->pool, struct process_gaps, most);
  struct map known = {0};
  for (uint32_t i = 1; gaps && i < most && view_ok(view); i++) {
    if (!gaps[i].whole.samples || (view->selection.processes && !view->selection.processes[i]))
      continue;
    uint32_t number = pool_intern(&view->pool, &known, key_of(&gaps[i].kind), *count + 1);
    if (number > *count) *count = number;
    add_gaps(&programs[number - 1], &gaps[i]);
    add_gaps(all, &gaps[i]);
  }
  map_free(&known);
  if (*count) qsort(programs, *count, sizeof *programs, compare_needs);
  return programs;
}

static bool lacks_much(const struct process_gaps *gaps) {
  return gaps->lacking.samples > STRAY_SAMPLES &&
         is_notable(gaps->lacking.weight, gaps->whole.weight);
}

static void add_note(struct view *view, struct buffer *text) {
  if (text->size) rows_add_note(view->rows, "%s", buffer_string(text));
  view->pool.failed |= text->failed;
  buffer_free(text);
}

void view_add_hints(struct view *view) {
  struct process_gaps all = {0};
  uint32_t count = 0, told = 0;
  const struct process_gaps *programs = list_programs(view, &all, &count);
  for (uint32_t i = 0; i < count && told < PROGRAMS_MOST; i++) {
    const struct process_gaps *gaps = &programs[i];
    struct buffer text = {0};
    const struct hint *advised =
        lacks_much(&all) && lacks_much(gaps) ? describe_gaps(view, gaps, &text) : NULL;
    bool is_interpreted = gaps->whole.samples > STRAY_SAMPLES &&
                          is_notable(gaps->interpreted, all.whole.weight) &&
                          gaps->kind.interpreter != advised;
    told += text.size || is_interpreted;
    add_note(view, &text);
    if (is_interpreted) describe_interpreter(gaps, &text);
    add_note(view, &text);
  }
}
