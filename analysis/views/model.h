/* The model: a profile's large tables as arrays, each read once, in time linear in its size, when a
 * view first needs it. They are kept for as long as the profile is open. Use a model only between
 * profile_acquire and profile_release.
 *
 * The file is not trusted, but the model can be. It has indexes for ids, which are
 * always in range; element 0 of each array stands for "none" or "not known", and is where a
 * dangling id leads. A stack's caller has a smaller index than the stack, no stack is deeper than
 * MODEL_MAX_DEPTH, and no sum of amounts overflows.
 *
 * A failure is remembered in `status`, so functions only say whether they succeeded. */
#pragma once

#include "analysis/profile/profile.h"
#include "analysis/views/pool.h"
#include "protocol/base/error.h"
#include "protocol/stream/records.h"

enum { MODEL_MAX_DEPTH = 1 << 14, MODEL_MAX_ROWS = 1 << 27 };

/* Samples, and the nanoseconds that they stand for. */
struct amount {
  uint64_t samples, weight;
};

static inline void amount_add(struct amount *sum, struct amount more) {
  sum->samples += more.samples;
  sum->weight += more.weight;
}

/* Two indexes as one key of a map. */
static inline uint64_t pair(uint64_t high, uint32_t low) {
  return high * (UINT64_C(1) << 32) + low;
}

/* The ids of a table's rows, by index. */
struct ids {
  int64_t *of;    /* ascending from index 1 */
  uint32_t count; /* including index 0 */
  bool dense;     /* every id is its own index */
};

/* Strings are NULL where not known, but every `name` is there. */

struct model_process {
  const char *name, *command;
  int64_t pid, parent_pid;
  uint64_t started, started_real, stored;
  struct totals totals;
};

struct model_thread {
  const char *name;
  int64_t tid;
  uint32_t process;
};

struct model_label {
  const char *name; /* KEY=VALUE */
  uint32_t set;
};

/* The samples that agree in all of these. Their sum is in the model's `amounts`. */
struct model_tally {
  uint32_t stack; /* 0 until model_load_stacks */
  uint32_t thread, labels, category;
  /* The offset in the first frame's code at which the thread was found. That frame is at the
   * instruction which took the time, unless `is_uncertain`. Both hold after model_load_stacks. */
  uint32_t landed;
  bool is_uncertain;
  bool is_charged; /* see uncharged.h */
};

struct model_library {
  const char *name, *path, *problem;
  bool is_profiler; /* the recorder, or the entry of one of its hosts */
};

struct model_function {
  const char *name, *file;
  const char *short_file; /* as much of the end of `file` as tells it from the others */
  int64_t source;         /* an id; 0 if the source is missing */
  uint32_t line, last_line, library;
  uint32_t code; /* the native code that is this function */
};

struct model_code {
  const char *name;
  uint64_t address, size, born;
  int64_t parent; /* an id */
  uint32_t library, process, function, line;
  bool is_runtime, is_unknown; /* its category; the second is a range that nobody announced */
  bool allocates;
  bool is_unnamed; /* native code that is called by its library and address */
};

/* One line, or a range where that is all that is known. */
struct source_range {
  uint32_t function, line, last_line;
};

struct model_frame {
  uint64_t offset; /* without code: an address, or 0 */
  uint32_t code, function;
  uint32_t line, last_line; /* the same unless it is a range; 0 if not known */
  bool inlined, machinery;
  bool is_too_deep; /* of a cut: the sample had no room for more */
};

struct model {
  struct profile *profile;
  struct pool pool;
  vmscope_status status;
  struct model_scan *scan; /* the one in progress */

  /* Always there. */
  struct ids process_ids, thread_ids, label_set_ids, tally_ids;
  struct model_process *processes;
  struct model_thread *threads;
  struct model_label *labels; /* by ascending set; there is no element for "none" */
  uint32_t label_count;
  struct model_tally *tallies;
  struct amount *amounts; /* by tally */
  int64_t *tally_stack_ids;
  struct amount whole;
  uint64_t origin; /* when the first process started */

  /* After model_load_names. */
  struct ids library_ids, function_ids, code_ids;
  struct model_library *libraries;
  struct model_function *functions;
  struct model_code *codes;
  uint32_t cut;            /* the function, with no id, of a frame that marks missing frames */
  uint32_t function_count; /* including that one */

  /* After model_load_stacks. */
  struct ids frame_ids, stack_ids;
  struct model_frame *frames;
  uint32_t *callers, *stack_frames; /* by stack */

  /* What other files compute from the above, once. */
  const struct forest *stack_forest, *call_tree;
  const struct line_index *line_index;
  const struct code_groups *code_groups;
  const struct inlined_index *inlined_index;
  const struct process_gaps *gaps;
  const bool *in_prolog;   /* by frame */
  struct map source_lines; /* by the id of a source */
};

/* The profile's model, made if need be. Call model_leave whatever the outcome. */
vmscope_status model_enter(struct profile *profile, struct model **model);

bool model_load_names(struct model *model);
bool model_load_stacks(struct model *model); /* and names */

/* A name for a process that shows no title of its own. `library` is the one that it reported first,
 * which is its program's file, or 0. */
const char *model_program(const struct model *model, uint32_t process, uint32_t library);

/* Gives the status and clears it. A model that may be incomplete is thrown away. */
vmscope_status model_leave(struct model *model);

/* Records a failure, unless there is one already, and gives false. */
#define model_fail(model, failure, ...)                                                            \
  ((model)->status ? (void)0 : (void)((model)->status = error_set(failure, __VA_ARGS__)),          \
   model_failed())
static inline bool model_failed(void) { return false; }

/* Whether nothing has failed, memory from the model's pool included. */
static inline bool model_ok(struct model *model) {
  if (model->pool.failed) return model_fail(model, VMSCOPE_NO_MEMORY, "out of memory");
  return model->status == VMSCOPE_OK;
}

static inline bool model_damaged(struct model *model, const char *what) {
  return model_fail(model, VMSCOPE_BAD_FILE, "%s is damaged: %s", model->profile->name, what);
}

/* The index of an id, or 0. */
static inline uint32_t ids_find(const struct ids *ids, int64_t id) {
  if (ids->dense) return id > 0 && id < ids->count ? (uint32_t)id : 0;
  size_t index = PARTITION_POINT(i, ids->count, i == 0 || ids->of[i] < id);
  return index < ids->count && ids->of[index] == id ? (uint32_t)index : 0;
}

static inline const struct model_frame *model_stack_frame(const struct model *model,
                                                          uint32_t stack) {
  return &model->frames[model->stack_frames[stack]];
}

/* The innermost frame: where the thread was. */
static inline const struct model_frame *model_first_frame(const struct model *model,
                                                          uint32_t tally) {
  return model_stack_frame(model, model->tallies[tally].stack);
}

/* Whether a VM has announced it. */
static inline bool model_is_generated(const struct model *model, uint32_t code) {
  const struct model_code *known = &model->codes[code];
  return code && !known->library && known->process && !known->is_unknown;
}
