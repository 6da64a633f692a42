/* The generated code of one process: where each piece lay and when, whatever the order of the
 * reports. process.h has the conventions.
 *
 * Every piece gets a row. Its details (bytes, regions and spans) take far more room, so once the
 * file's spare room is used up, they are written only when a sample needs them. Spans that
 * must be decoded from evidence take time, so of code without samples only the first few get them.
 */
#pragma once

#include "analysis/profile/descriptions.h"

struct generated; /* one piece, valid until generated_forget */

/* Start from {process, functions, {CODE_CELL_BITS}}. */
enum { CODE_CELL_BITS = 10, DECODED_UNSAMPLED_MAX = 200 };
struct generated_set {
  struct recorded_process *process;
  struct function_set *functions;
  struct address_map by_address;
  struct map by_id;
  struct buffer unreferenced; /* the ids of sampled code whose references are to be written */
  uint64_t decoded_unsampled;
  uint64_t arrivals; /* how often code has been placed */
};

/* The first takes a RECORD_CODE, the second a move, change or removal. */
bool generated_add(struct generated_set *set, const struct record *record);
bool generated_update(struct generated_set *set, const struct record *record);

/* The code at an address, or NULL; `placement` receives where it lay. */
struct generated *generated_at(const struct generated_set *set, uint64_t address, uint64_t time,
                               const struct placement **placement);

/* The same, or else the first to come there afterwards. It passes over an entry of a perf map that
 * was replaced before it was read, since that has the bytes of its successor. */
struct generated *generated_next_at(const struct generated_set *set, uint64_t address,
                                    uint64_t time, const struct placement **placement);

/* Whether a perf map's entry came so long after `time` that its address alone says little. */
bool generated_came_late(const struct generated *code, uint64_t time);

/* Whether it is only an estimate that the code lay there as early as `time`, and one to be checked:
 * it came late, the sample `has_snippet`, or a later entry of the same map has that address. */
bool generated_needs_check(const struct generated_set *set, const struct generated *code,
                           uint64_t address, uint64_t time, bool has_snippet);

/* NULL unless the code has been reported and has that offset. */
struct generated *generated_by_id(const struct generated_set *set, uint64_t id, uint64_t offset);

/* Also writes its details, if the file lacks them. That may move its name and record. */
uint32_t generated_row(struct generated_set *set, struct generated *code);
struct text generated_name(const struct generated *code);
const struct record *generated_record(const struct generated *code); /* with the latest bytes */
struct text generated_bytes(const struct generated *code);
uint64_t generated_copy_time(const struct generated *code); /* `copied` of its record */
enum category generated_category(const struct generated *code);
bool generated_moves_unreported(const struct generated *code);

/* Whether it was reported with a filler for its bytes. The second replaces that, in all versions.
 */
bool generated_lacks_bytes(const struct generated *code);
void generated_supply_bytes(struct generated_set *set, struct generated *code, const char *bytes);

/* When the code got its latest bytes, and where it lay then. */
struct code_patch {
  uint64_t time, address;
};
struct code_patch generated_latest_patch(const struct generated *code);

/* Appends to `frames` the rows of a sample's frames at `offset`. `stand_in` says that the sample's
 * next frame is a FRAME_STAND_IN. Returns whether to skip it, as a span gave the guest stack.
 * `continued` is the frame's FRAME_CONTINUED. */
bool generated_add_frames(struct generated_set *set, struct generated *code, uint64_t offset,
                          uint64_t time, bool machinery, bool stand_in, bool continued,
                          struct buffer *frames);

/* Queues the sampled code that lacks references, unless it was patched after `time`. */
void generated_queue_referrers(struct generated_set *set, uint64_t time);

/* Returns how many pieces are left. */
size_t generated_forget(struct generated_set *set, uint64_t time);
void generated_carry_over(struct generated_set *set, uint64_t time);

/* At the end of the stream. A program may ask a profile in its own memory about any of its living
 * code, so there all of that gets its spans. */
void generated_finish(struct generated_set *set);
void generated_free(struct generated_set *set);
