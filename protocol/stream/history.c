/* Samples are kept in segments, so that the oldest can be let go whole. All other records are the
 * "descriptions", kept as they came and thinned out whenever they have doubled, or grown by a
 * quarter of the limit. */
#include "protocol/stream/history.h"

#include "protocol/base/containers.h"
#include "protocol/stream/descriptions.h"

#include <stdlib.h>

enum { SEGMENT_BYTES = 512 << 10, SEGMENTS_PER_WINDOW = 8 };
enum { LEAST_TO_THIN = 1 << 20, MOST_SPARE_ROOM = 8 << 20, MOST_REMEMBERED = 1 << 16 };

struct kept_sample {
  uint64_t time, weight, labels;
  struct frame first; /* differs between most samples, while the rest of the stack repeats */
  uint32_t tid;
  uint32_t callers; /* an index into the segment's frames */
  uint16_t category, frame_count;
};

struct segment {
  struct segment *newer;
  uint64_t first_time, last_time;
  struct buffer samples, frames;
  struct map stacks; /* hash of callers -> 1 + index; only in the newest segment */
};

struct known_library {
  uint64_t start, end, hash;
};

struct history {
  size_t limit;
  uint64_t window;
  struct segment *oldest, *newest;
  size_t segment_bytes; /* of all segments but the newest */
  struct buffer descriptions;
  size_t thinned_size; /* of the descriptions, when they were last thinned */
  size_t offered_size; /* of those that have come since, whether or not there was room */
  bool is_crowded;     /* it has had to drop functions that a later sample may refer to */
  /* The functions of discarded samples, which are the likeliest to be sampled again: of those
   * discarded since `generation_began`, and in the ANNOUNCEMENT_LIFE before that. */
  struct map sampled_lately[2];
  uint64_t generation_began;
  uint64_t latest_time;
  uint64_t window_end; /* of the latest sample or totals, so it stands still while sampling does */
  struct buffer libraries; /* of struct known_library: those that are loaded */
  uint64_t horizon;        /* samples from before this time are gone */
  struct record_totals totals;
  uint64_t received, lost, discarded, lost_records;
};

struct history *history_create(size_t limit, uint64_t window) {
  struct history *history = calloc(1, sizeof *history);
  if (history) *history = (struct history){.limit = limit, .window = window};
  return history;
}

static size_t sample_count(const struct segment *segment) {
  return segment->samples.size / sizeof(struct kept_sample);
}

static size_t segment_size(const struct segment *segment) {
  return segment->samples.size + segment->frames.size;
}

static void drop_oldest(struct history *history, uint64_t *counter) {
  struct segment *segment = history->oldest;
  *counter += sample_count(segment);
  history->horizon = segment->newer ? segment->newer->first_time : history->latest_time;
  history->oldest = segment->newer;
  if (segment->newer)
    history->segment_bytes -= segment_size(segment);
  else
    history->newest = NULL;
  buffer_free(&segment->samples);
  buffer_free(&segment->frames);
  map_free(&segment->stacks);
  free(segment);
}

void history_destroy(struct history *history) {
  if (!history) return;
  while (history->oldest) drop_oldest(history, &history->discarded);
  buffer_free(&history->descriptions);
  buffer_free(&history->libraries);
  map_free(&history->sampled_lately[0]);
  map_free(&history->sampled_lately[1]);
  free(history);
}

static uint64_t window_start(const struct history *history) {
  bool is_full = history->window && history->window_end > history->window;
  return is_full ? history->window_end - history->window : 0;
}

static void note_needs(struct needs *needs, const struct segment *segment) {
  for (EACH_ITEM(struct kept_sample, sample, segment->samples)) {
    needs_add_thread(needs, sample->tid);
    needs_add_frame(needs, &sample->first);
  }
  for (EACH_ITEM(struct frame, frame, segment->frames)) needs_add_frame(needs, frame);
}

static struct needs needs_of(const struct history *history) {
  struct needs needs = {.from = history->oldest ? history->horizon : history->latest_time,
                        .to = history->newest ? history->newest->last_time : 0,
                        .now = history->latest_time,
                        .spare_room = minimum(history->limit / 8, MOST_SPARE_ROOM)};
  for (const struct segment *segment = history->oldest; segment; segment = segment->newer)
    note_needs(&needs, segment);
  return needs;
}

/* Returns the size of the dead code that the samples still need. */
static size_t thin(struct history *history) {
  struct needs needs = needs_of(history);
  for (const struct map *map = history->sampled_lately; map < history->sampled_lately + 2; map++)
    for (size_t i = 0; i < map->capacity; i++)
      if (map->entries[i].value)
        needs_add_frame(&needs, &(struct frame){map->entries[i].key, .kind = FRAME_GUEST});
  descriptions_thin(&history->descriptions, &needs);
  needs_free(&needs);
  history->is_crowded |= needs.newest_crowded_out != NULL;
  history->thinned_size = history->descriptions.size;
  history->offered_size = 0;
  return needs.dead_size;
}

static bool is_thinning_due(const struct history *history) {
  size_t growth = history->thinned_size > LEAST_TO_THIN ? history->thinned_size : LEAST_TO_THIN;
  return history->offered_size >= minimum(growth, history->limit / 4);
}

static bool has_older_segments(const struct history *history) {
  return history->oldest && history->oldest != history->newest;
}

/* Samples hold on to the dead code that they fell in, so the oldest make way for new code. */
static void thin_to_half(struct history *history) {
  while (thin(history) > history->limit / 4 && history->thinned_size > history->limit / 2 &&
         has_older_segments(history)) {
    size_t goal = history->segment_bytes - history->segment_bytes / 4;
    do drop_oldest(history, &history->lost);
    while (has_older_segments(history) && history->segment_bytes > goal);
  }
}

static void remember_function(struct map *lately, const struct frame *frame) {
  if (frame->kind == FRAME_GUEST && lately->count < MOST_REMEMBERED)
    map_put(lately, frame->value, 1);
}

static void remember_functions(struct history *history, const struct segment *segment) {
  struct map *lately = history->sampled_lately;
  if (history->latest_time - history->generation_began > ANNOUNCEMENT_LIFE) {
    map_free(&lately[1]);
    lately[1] = lately[0];
    lately[0] = (struct map){0};
    history->generation_began = history->latest_time;
  }
  for (EACH_ITEM(struct kept_sample, sample, segment->samples))
    remember_function(lately, &sample->first);
  for (EACH_ITEM(struct frame, frame, segment->frames)) remember_function(lately, frame);
}

static void make_room(struct history *history) {
  while (history->oldest && history->oldest->last_time < window_start(history)) {
    remember_functions(history, history->oldest);
    drop_oldest(history, &history->discarded);
  }
  if (is_thinning_due(history)) thin_to_half(history);
  while (has_older_segments(history) &&
         history->segment_bytes + history->descriptions.size > history->limit)
    drop_oldest(history, &history->lost);
}

static struct segment *segment_for(struct history *history, uint64_t time) {
  struct segment *last = history->newest;
  if (last && segment_size(last) < SEGMENT_BYTES &&
      (!history->window || time < last->first_time + history->window / SEGMENTS_PER_WINDOW))
    return last;
  struct segment *segment = calloc(1, sizeof *segment);
  if (!segment) return NULL;
  segment->first_time = time;
  if (last) {
    map_free(&last->stacks);
    history->segment_bytes += segment_size(last);
    last->newer = segment;
  } else {
    history->oldest = segment;
  }
  return history->newest = segment;
}

static uint32_t keep_callers(struct segment *segment, struct text callers) {
  uint64_t hash = hash_bytes(0, callers.data, callers.size);
  uint64_t index = map_get(&segment->stacks, hash);
  if (index--) {
    size_t offset = index * sizeof(struct frame);
    if (offset + callers.size <= segment->frames.size &&
        (!segment->frames.data ||
         memcmp(segment->frames.data + offset, callers.data, callers.size) == 0))
      return (uint32_t)index;
  }
  index = segment->frames.size / sizeof(struct frame);
  buffer_add(&segment->frames, callers.data, callers.size);
  if (!segment->frames.failed) map_put(&segment->stacks, hash, index + 1);
  return (uint32_t)index;
}

static bool keep_sample(struct history *history, const struct record *record) {
  struct record_sample sample;
  struct cursor tail = record_open(record, &sample, sizeof sample);
  if (sample.frame_count == 0 || sample.frame_count > SAMPLE_MAX_FRAMES) return false;
  struct kept_sample kept = {record->time,    sample.weight,     sample.labels, {0}, sample.tid, 0,
                             sample.category, sample.frame_count};
  cursor_read(&tail, &kept.first, sizeof kept.first);
  struct text callers = cursor_take(&tail, (sample.frame_count - 1U) * sizeof(struct frame));
  struct segment *segment = tail.failed ? NULL : segment_for(history, record->time);
  if (!segment) return false;

  segment->frames.failed = segment->samples.failed = false;
  kept.callers = keep_callers(segment, callers);
  if (segment->frames.failed) return false;
  buffer_add(&segment->samples, &kept, sizeof kept);
  if (record->time > segment->last_time) segment->last_time = record->time;
  return !segment->samples.failed;
}

/* An eighth of the limit is left to the samples. */
static bool keep_description(struct history *history, const struct record *record) {
  history->offered_size += record->size;
  size_t room = history->limit - history->limit / 8;
  /* Without the news that code has died, nothing could ever be thinned out again. */
  if (record->kind != RECORD_CODE_REMOVE) room -= history->limit / 16;
  if (record->size % 8 || history->descriptions.size + record->size > room) return false;
  history->descriptions.failed = false;
  buffer_add(&history->descriptions, record, record->size);
  return !history->descriptions.failed;
}

/* Whenever any stream begins, the recorder reports every library to all of them again. Only news is
 * kept, or a long recording would fill up with those repeats. */
static bool keep_library_news(struct history *history, const struct record *record) {
  struct record_library library = {0};
  record_open(record, &library,
              record->kind == RECORD_LIBRARY ? sizeof library : sizeof(struct record_library_gone));
  struct known_library new = {library.start, library.end ? library.end : library.start + 1,
                              hash_bytes(record->kind, record + 1, record->size - sizeof *record)};
  struct known_library *known = (struct known_library *)history->libraries.data;
  for (size_t count = history->libraries.size / sizeof new, i = count; i-- > 0;) {
    if (known[i].hash == new.hash) return true;
    if (known[i].start >= new.end || known[i].end <= new.start) continue;
    known[i] = known[--count];
    history->libraries.size -= sizeof new;
  }
  bool is_kept = keep_description(history, record);
  if (is_kept && record->kind == RECORD_LIBRARY) buffer_add(&history->libraries, &new, sizeof new);
  return is_kept;
}

vmscope_status history_add(void *context, const struct record *record) {
  struct history *history = context;
  if (record->time > history->latest_time) history->latest_time = record->time;
  bool is_progress = record->kind == RECORD_SAMPLE || record->kind == RECORD_TOTALS;
  if (is_progress && record->time > history->window_end) history->window_end = record->time;
  switch (record->kind) {
  case RECORD_LIBRARY:
  case RECORD_LIBRARY_GONE: history->lost_records += !keep_library_news(history, record); break;
  case RECORD_SAMPLE:
    history->received++;
    history->lost += !keep_sample(history, record);
    break;
  case RECORD_TOTALS: record_open(record, &history->totals, sizeof history->totals); break;
  case RECORD_CLEAR:
    while (history->oldest) drop_oldest(history, &history->discarded);
    break;
  case RECORD_SNIPPET: keep_description(history, record); break;
  default: history->lost_records += !keep_description(history, record);
  }
  make_room(history);
  return VMSCOPE_OK;
}

static vmscope_status supply_segment(const struct segment *segment, uint64_t from,
                                     uint64_t *skipped, record_visitor *visit, void *context) {
  struct {
    struct record_sample sample;
    struct frame frames[SAMPLE_MAX_FRAMES];
  } record;
  vmscope_status status = VMSCOPE_OK;
  for (size_t i = 0; i < sample_count(segment) && !status; i++) {
    const struct kept_sample *kept = (const struct kept_sample *)segment->samples.data + i;
    if (kept->time < from) {
      ++*skipped;
      continue;
    }
    uint32_t size = (uint32_t)(sizeof record.sample + kept->frame_count * sizeof(struct frame));
    record.sample = (struct record_sample){{size, RECORD_SAMPLE, kept->time},
                                           kept->weight,
                                           kept->labels,
                                           kept->tid,
                                           kept->category,
                                           kept->frame_count};
    record.frames[0] = kept->first;
    if (kept->frame_count > 1)
      memcpy(record.frames + 1, (const struct frame *)segment->frames.data + kept->callers,
             (kept->frame_count - 1U) * sizeof(struct frame));
    status = visit(context, &record.sample.header);
  }
  return status;
}

static size_t count_missing(const struct history *history) {
  if (!history->is_crowded) return 0;
  struct needs needs = needs_of(history);
  size_t count = descriptions_count_missing(&history->descriptions, &needs);
  needs_free(&needs);
  return count;
}

vmscope_status history_supply(void *context, record_visitor *visit, void *visit_context) {
  const struct history *history = context;
  vmscope_status status = VMSCOPE_OK;
  for (EACH_RECORD(record, history->descriptions.data, history->descriptions.size))
    if (!status) status = visit(visit_context, record);
  uint64_t skipped = 0;
  for (const struct segment *at = history->oldest; at && !status; at = at->newer)
    status = supply_segment(at, window_start(history), &skipped, visit, visit_context);
  if (status) return status;

  struct record_totals record = {{sizeof record, RECORD_TOTALS, history->latest_time},
                                 history->totals.totals};
  struct totals *totals = &record.totals;
  /* Counted here, since samples that were taken may still be on their way. */
  totals->taken = history->received + totals->lost + totals->discarded;
  totals->lost += history->lost;
  totals->discarded += history->discarded + skipped;
  totals->lost_records += history->lost_records + count_missing(history);
  return visit(visit_context, &record.header);
}
