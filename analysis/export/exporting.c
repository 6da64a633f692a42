#include "analysis/export/exporting.h"

#include "analysis/views/info.h"
#include "protocol/base/clock.h"

#include <stdio.h>

#define PROGRESS_PERIOD (100 * MILLISECOND)

void export_progress(struct export_job *export, const char *step, size_t done, size_t whole) {
  if (export->progress < 0) return;
  int percent = whole ? (int)(100 * done / whole) : 0;
  if (step == export->step && (percent == export->percent || clock_now() < export->redraw_due))
    return;
  export->step = step;
  export->percent = percent;
  export->redraw_due = clock_now() + PROGRESS_PERIOD;
  char line[PROGRESS_WIDTH + 1];
  (void)snprintf(line, sizeof line, percent ? "vmscope: %s... %d%%" : "vmscope: %s...", step,
                 percent);
  (void)dprintf((int)export->progress, "\r%-*s", PROGRESS_WIDTH, line);
}

struct view export_scratch(const struct export_job *export) {
  struct view scratch = {.model = export->model,
                         .name = "instructions",
                         .selection = export->view->selection,
                         .rows_left = INT64_MAX,
                         .allowed_lines = export->view->allowed_lines};
  scratch.selection.description = (struct buffer){0};
  return scratch;
}

bool export_scratch_rows(struct view *scratch) {
  vmscope_rows *rows = scratch->rows;
  scratch->rows = NULL;
  if (view_ok(scratch))
    scratch->model->status = rows_finish(rows, &scratch->rows);
  else
    vmscope_rows_free(rows);
  return scratch->rows;
}

void export_scratch_end(struct view *scratch) {
  view_ok(scratch); /* passes a failure on to the model */
  vmscope_rows_free(scratch->rows);
  pool_free(&scratch->pool);
  buffer_free(&scratch->scratch);
}

const char *const *export_notes(struct export_job *export) {
  static const char *const none[] = {NULL};
  struct pool *pool = &export->view->pool;
  struct view scratch = export_scratch(export);
  scratch.rows = rows_create(&(struct column){"note", "text"}, 1);
  view_add_common_notes(&scratch);
  const vmscope_rows *sources[] = {export->view->rows, scratch.rows};
  struct buffer notes = {0};
  for (size_t source = 0; source < 2; source++) {
    const char *note;
    for (size_t i = 0; sources[source] && (note = vmscope_rows_note(sources[source], i)); i++) {
      note = pool_string(pool, text_of(note));
      buffer_add(&notes, &note, sizeof note);
    }
  }
  buffer_add(&notes, none, sizeof none);
  export_scratch_end(&scratch);
  const char *const *result = pool_adopt(pool, &notes);
  return result ? result : none;
}

bool code_index_make(struct export_job *export, struct code_index *index) {
  const struct model *model = export->model;
  struct pool *pool = &export->view->pool;
  uint32_t frame_count = model->frame_ids.count, code_count = model->code_ids.count;
  *index = (struct code_index){POOL_ARRAY(pool, uint32_t, code_count + 1),
                               POOL_ARRAY(pool, uint32_t, frame_count),
                               POOL_ARRAY(pool, bool, frame_count)};
  if (!view_ok(export->view)) return false;
  for (uint32_t frame = 1; frame < frame_count; frame++) index->starts[model->frames[frame].code]++;
  for (uint32_t code = 1; code <= code_count; code++)
    index->starts[code] += index->starts[code - 1];
  for (uint32_t frame = frame_count; frame-- > 1;)
    index->frames[--index->starts[model->frames[frame].code]] = frame;
  for (uint32_t tally = 1; tally < model->tally_ids.count; tally++)
    index->sampled[model->stack_frames[model->tallies[tally].stack]] = true;
  return true;
}

bool code_index_disassemble(const struct code_index *index, struct view *scratch, uint32_t code,
                            struct disassembly *result) {
  uint32_t first = index->starts[code], end = index->starts[code + 1];
  uint64_t *offsets = POOL_ARRAY(&scratch->pool, uint64_t, end - first);
  size_t count = 0;
  for (uint32_t at = first; offsets && at < end; at++)
    if (index->sampled[index->frames[at]])
      offsets[count++] = scratch->model->frames[index->frames[at]].offset;
  bool is_read = disassembly_read(scratch, code, offsets, count, result);
  result->hides_data = !scratch->model->codes[code].library;
  return is_read;
}
