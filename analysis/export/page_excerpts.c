/* Chooses the lines of source that the page holds: those of sampled functions.
 *
 * The profile knows a function only if it was sampled or compiled, so it cannot say where the
 * others lie. A file's top level, and a function in which another is known to be defined, therefore
 * give only the lines that have samples. */
#include "analysis/export/page.h"
#include "analysis/views/source_text.h"

#include <stdlib.h>

enum {
  MAX_RANGE = 12,      /* lines; a longer range of a top level may well include a definition */
  MAX_LINE_SIZE = 1000 /* a longer line is minified, and has many functions on it */
};

struct function_start {
  uint64_t file; /* the hash of its name, since a function may be known without its source */
  uint32_t line;
};

struct excerpts {
  struct page *page;
  struct map *chosen;
  struct function_start *starts; /* of all functions, in order */
  size_t start_count;
};

static int compare_starts(const void *left, const void *right) {
  const struct function_start *a = left, *b = right;
  return COMPARE(a->file, b->file) ?: COMPARE(a->line, b->line);
}

/* Whether a function begins after the line `first`, and by the line `last`. */
static bool has_start(const struct excerpts *excerpts, uint64_t file, uint32_t first,
                      uint32_t last) {
  const struct function_start *starts = excerpts->starts, after = {file, first};
  size_t next = PARTITION_POINT(i, excerpts->start_count, compare_starts(&starts[i], &after) <= 0);
  return next < excerpts->start_count && starts[next].file == file && starts[next].line <= last;
}

static bool is_top_level(const struct model_function *function) {
  static const char *const names[] = {"main chunk", "<module>", "(top level)"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (strcmp(function->name, names[i]) == 0) return true;
  return false;
}

/* Text that the program gave its compiler as a string came from the heap. */
static bool is_from_file(struct export_job *export, const struct model_function *function) {
  const char *file = function->file;
  return file && *file != '[' && *file != '<' &&
         (strpbrk(file, "./") || export_is_script(export, file));
}

static void choose(struct excerpts *excerpts, uint32_t function, uint32_t first, uint32_t last) {
  struct view *view = excerpts->page->export->view;
  struct pool *pool = &view->pool;
  uint64_t source = (uint64_t)excerpts->page->model->functions[function].source;
  uint32_t count = source_line_count(view, function);
  if (!first || first > count) return;
  bool *lines = map_get_pointer(excerpts->chosen, source);
  if (!lines && (lines = POOL_ARRAY(pool, bool, (size_t)count + 1)))
    pool_put(pool, excerpts->chosen, source, (uintptr_t)lines);
  for (uint32_t line = first; lines && line <= last && line <= count; line++)
    lines[line] = source_line(view, function, line).size <= MAX_LINE_SIZE;
}

static void choose_sampled(struct excerpts *excerpts, const struct model_frame *frame) {
  const struct model_function *function = &excerpts->page->model->functions[frame->function];
  bool is_whole = frame->line <= function->line && frame->last_line >= function->last_line;
  if (frame->last_line == frame->line ||
      (frame->last_line - frame->line < MAX_RANGE && !is_whole &&
       !has_start(excerpts, hash_string(0, function->file), frame->line, frame->last_line)))
    choose(excerpts, frame->function, frame->line, frame->last_line);
}

/* Debug information does not say where a native function ends: it goes on to its last sample. */
static uint32_t *find_ends(const struct page *page) {
  const struct model *model = page->model;
  uint32_t *ends = POOL_ARRAY(&page->export->view->pool, uint32_t, model->function_count);
  for (uint32_t i = 1; ends && i < model->function_count; i++)
    ends[i] = model->functions[i].last_line;
  for (uint32_t node = 1; ends && node < page->stacks.count; node++) {
    const struct model_frame *frame = tree_frame(model, &page->stacks, node);
    if (model->functions[frame->function].library && frame->line > ends[frame->function])
      ends[frame->function] = frame->line;
  }
  return ends;
}

void page_choose_excerpts(struct page *page, struct map *chosen) {
  const struct model *model = page->model;
  struct view *view = page->export->view;
  struct excerpts excerpts = {page, chosen,
                              POOL_ARRAY(&view->pool, struct function_start, model->function_count),
                              model->function_count};
  bool *is_wanted = POOL_ARRAY(&view->pool, bool, model->function_count);
  const uint32_t *ends = find_ends(page);
  if (!view_ok(view)) return;
  for (uint32_t i = 0; i < model->function_count; i++)
    excerpts.starts[i] =
        (struct function_start){hash_string(0, model->functions[i].file), model->functions[i].line};
  qsort(excerpts.starts, excerpts.start_count, sizeof *excerpts.starts, compare_starts);
  for (uint32_t i = 1; i < model->function_count; i++) {
    const struct model_function *function = &model->functions[i];
    is_wanted[i] =
        page->has_function[i] && function->source && is_from_file(page->export, function);
    if (!is_wanted[i] || is_top_level(function)) continue;
    bool has_others = has_start(&excerpts, hash_string(0, function->file), function->line, ends[i]);
    choose(&excerpts, i, function->line, has_others ? function->line : ends[i]);
  }
  for (uint32_t node = 1; node < page->stacks.count; node++) {
    const struct model_frame *frame = tree_frame(model, &page->stacks, node);
    if (is_wanted[frame->function]) choose_sampled(&excerpts, frame);
  }
}
