/* The page's names and stacks. Numbers are the model's indexes; what the filters left out has no
 * name. */
#include "analysis/export/page.h"
#include "analysis/views/inlined.h"
#include "analysis/views/line_index.h"

enum { MAX_ABORTS = 2000 };

static void put_string(struct page *page, const char *key, const char *string) {
  if (!string) return;
  page_key(page, key);
  page_string(page, string);
}

static void put_integer(struct page *page, const char *key, int64_t number) {
  page_key(page, key);
  page_integer(page, number);
}

/* Opens the next element of an array as an object, or else makes it null. */
static bool open_if(struct page *page, bool wanted) {
  if (wanted)
    page_open(page, NULL, "{");
  else
    page_null(page);
  return wanted;
}

static void put_view(struct page *page, const char *key, view_function *show, int64_t limit,
                     const char *without) {
  struct view scratch = export_scratch(page->export);
  scratch.rows_left = limit;
  show(&scratch);
  page_key(page, key);
  page_rows(page, export_scratch_rows(&scratch) ? scratch.rows : NULL, without);
  export_scratch_end(&scratch);
}

static void write_summary(struct page *page) {
  struct buffer *filters = &page->export->view->selection.description;
  put_string(page, "filters", buffer_string(filters));
  put_integer(page, "machinery", page->export->machinery);
  put_string(page, "command", export_title(page->export));
  put_view(page, "info", show_info, 1, "command");
  put_view(page, "aborts", show_aborts, MAX_ABORTS, NULL);
  page_open(page, "categories", "[");
  for (uint32_t i = 0; i < CATEGORY_COUNT; i++) page_string(page, i ? category_name(i) : "");
  page_close(page, "]");
  page_open(page, "notes", "[");
  for (const char *const *note = export_notes(page->export); *note; note++)
    page_string(page, *note);
  page_close(page, "]");
}

static void write_tasks(struct page *page) {
  const struct model *model = page->model;
  struct pool *pool = &page->export->view->pool;
  bool *has_thread = POOL_ARRAY(pool, bool, model->thread_ids.count);
  bool *has_set = POOL_ARRAY(pool, bool, model->label_set_ids.count);
  if (!view_ok(page->export->view)) return;
  for (uint32_t i = 1; i < model->tally_ids.count; i++)
    if (page->stacks.node_of_tally[i])
      has_thread[model->tallies[i].thread] = has_set[model->tallies[i].labels] = true;
  page_open(page, "threads", "[");
  for (uint32_t i = 0; i < model->thread_ids.count; i++) {
    if (!open_if(page, has_thread[i])) continue;
    const struct model_process *process = &model->processes[model->threads[i].process];
    put_string(page, "name", export_thread_name(page->export, i));
    put_integer(page, "tid", model->threads[i].tid);
    put_string(page, "process", export_program(page->export, model->threads[i].process));
    put_integer(page, "pid", process->pid);
    page_close(page, "}");
  }
  page_close(page, "]");
  page_open(page, "labels", "[");
  for (const struct model_label *label = model->labels; label < model->labels + model->label_count;
       label++) {
    if (!has_set[label->set]) continue;
    page_open(page, NULL, "{");
    put_string(page, "name", label->name);
    put_integer(page, "set", label->set);
    page_close(page, "}");
  }
  page_close(page, "]");
}

static void write_functions(struct page *page) {
  const struct model *model = page->model;
  struct view *view = page->export->view;
  const uint64_t *uncertain = inlined_uncertain_weights(view, NULL);
  page_open(page, "functions", "[");
  for (uint32_t i = 0; uncertain && i < model->function_count; i++) {
    if (!open_if(page, page->has_function[i])) continue;
    const struct model_function *function = &model->functions[i];
    put_integer(page, "id", view_function_id(view, i));
    put_string(page, "name", function->name);
    put_string(page, "file", function->file);
    put_string(page, "shortFile", function->short_file);
    put_string(page, "library",
               function->library ? model->libraries[function->library].name : NULL);
    put_integer(page, "line", function->line);
    put_integer(page, "lastLine", function->last_line);
    put_integer(page, "source", function->source);
    put_integer(page, "part", page->source_parts[i]);
    page_key(page, "uncertain");
    page_value(page, (vmscope_value){VMSCOPE_DOUBLE, .as.real = view_percent(view, uncertain[i])});
    page_close(page, "}");
  }
  page_close(page, "]");
}

static void write_codes(struct page *page) {
  const struct model *model = page->model;
  page_open(page, "codes", "[");
  for (uint32_t i = 0; i < model->code_ids.count; i++) {
    if (!open_if(page, page->has_code[i])) continue;
    const struct model_code *code = &model->codes[i];
    const struct model_library *library = &model->libraries[code->library];
    put_integer(page, "id", model->code_ids.of[i]);
    put_string(page, "name", code->name);
    put_string(page, "library", code->library ? library->name : NULL);
    put_string(page, "problem", library->problem);
    put_integer(page, "function", code->function);
    put_integer(page, "part", page->listing_parts[i]);
    page_close(page, "}");
  }
  page_close(page, "]");
}

static void write_stacks(struct page *page, const struct line_index *lines) {
  const struct model *model = page->model;
  const struct model_frame *frames = model->frames;
  uint32_t count = model->frame_ids.count;
  page_open(page, "frames", "{");
  PAGE_COLUMN(page, "function", i, count, frames[i].function);
  PAGE_COLUMN(page, "code", i, count, frames[i].code);
  PAGE_COLUMN(page, "offset", i, count, frames[i].code ? (uint32_t)frames[i].offset : 0);
  PAGE_COLUMN(page, "place", i, count, frames[i].machinery ? 0 : lines->place_of_frame[i]);
  page_close(page, "}");
  page_open(page, "places", "{");
  PAGE_COLUMN(page, "function", i, lines->count, lines->places[i].function);
  PAGE_COLUMN(page, "line", i, lines->count, lines->places[i].line);
  PAGE_COLUMN(page, "lastLine", i, lines->count, lines->places[i].last_line);
  page_close(page, "}");
  page_open(page, "stacks", "{");
  PAGE_COLUMN(page, "parent", i, page->stacks.count, page->stacks.parents[i]);
  PAGE_COLUMN(page, "frame", i, page->stacks.count, page->stacks.frames[i]);
  page_close(page, "}");
  page_open(page, "calls", "{");
  PAGE_COLUMN(page, "parent", i, page->calls.count, page->calls.parents[i]);
  PAGE_COLUMN(page, "function", i, page->calls.count, frames[page->calls.frames[i]].function);
  page_close(page, "}");
}

static void write_tallies(struct page *page) {
  const struct model *model = page->model;
  uint32_t count = model->tally_ids.count;
  page_open(page, "tallies", "{");
  PAGE_COLUMN(page, "stack", i, count, page->stacks.node_of_tally[i]);
  PAGE_COLUMN(page, "call", i, count, page->calls.node_of_tally[i]);
  PAGE_COLUMN(page, "place", i, count, line_index_charged(model, (uint32_t)i));
  PAGE_COLUMN(page, "thread", i, count, model->tallies[i].thread);
  PAGE_COLUMN(page, "category", i, count, model->tallies[i].category);
  PAGE_COLUMN(page, "labels", i, count, model->tallies[i].labels);
  page_close(page, "}");
}

void page_write_profile(struct page *page) {
  const struct line_index *lines = line_index_of(page->export->model);
  if (!lines) return;
  export_progress(page->export, "writing stacks", 0, 1);
  write_summary(page);
  write_tasks(page);
  write_functions(page);
  write_codes(page);
  write_stacks(page, lines);
  write_tallies(page);
}
