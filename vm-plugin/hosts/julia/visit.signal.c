#include "vm-plugin/hosts/julia/visit.h"

struct activities julia_activities;
_Atomic uint64_t julia_task_start, julia_task_end;

static bool starts_task(const struct frame *frame) {
  return frame->kind == FRAME_ADDRESS && frame_instruction(frame) < julia_task_end &&
         frame_instruction(frame) >= julia_task_start;
}

bool julia_visit(struct walk *walk, bool is_in_library) {
  if (!is_in_library) return false;
  activities_apply(&julia_activities, walk);
  if (!walk->host && starts_task(walk_last_frame(walk))) walk->host = &julia_host;
  return false;
}

void julia_finish(struct walk *walk) {
  const struct frame *last = walk_last_frame(walk);
  if (last->kind == FRAME_CUT && last > walk->frames && starts_task(last - 1))
    walk->sample.frame_count--;
}
