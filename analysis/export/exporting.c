/* Disassembles many pieces of code, without a pass over the whole profile for each. */
#include "analysis/export/exporting.h"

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
