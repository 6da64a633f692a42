/* Writes the stream of records of an imagined process, for tests and benchmarks of the views.
 * Start from {0}. The process starts at STORY_START, and each sample moves its clock on. */
#pragma once

#include "protocol/base/clock.h"
#include "protocol/stream/records.h"

#define STORY_START (100 * SECOND)

struct story {
  struct buffer records;
  uint64_t time;
  struct record_sample sample; /* the weight, labels, tid and category of the next samples */
  struct totals totals;        /* of the samples so far */
};

struct story_span {
  uint32_t offset;
  struct position stack[3]; /* up to the first whose function is 0 */
  struct position step;     /* none if its function is 0 */
  const char *bytecode, *ir;
};

struct story_code {
  uint64_t id, parent, address;
  const char *name;
  struct text bytes;
  struct position begins;
  const vmscope_region *regions;
  uint32_t region_count;
  const struct story_span *spans;
  uint32_t span_count;
};

/* Appends a record of this time: its struct, then each of the strings up to a NULL as a text. */
void story_add(struct story *story, uint32_t kind, void *fixed, size_t size, ...)
    __attribute__((sentinel));
#define STORY_ADD(story, kind, type, fields, ...)                                                  \
  story_add(story, kind, &(struct type){STORY_FIELDS fields}, sizeof(struct type), __VA_ARGS__)
#define STORY_FIELDS(...) __VA_ARGS__

/* Also starts a thread "main" whose tid is the pid. */
void story_begin(struct story *story, uint32_t pid, const char *name);
void story_add_code(struct story *story, const struct story_code *code);

/* Reports the running program as a library, so that its functions can be sampled. */
void story_add_this_program(struct story *story);

/* Adds `count` equal samples, a millisecond apart. */
void story_add_samples(struct story *story, unsigned count, const struct frame *frames,
                       size_t frame_count);
#define STORY_SAMPLES(story, count, ...)                                                           \
  story_add_samples(story, count, (const struct frame[]){__VA_ARGS__},                             \
                    sizeof((const struct frame[]){__VA_ARGS__}) / sizeof(struct frame))

void story_add_totals(struct story *story);

/* A record_supplier over a story, which passes on its records and forgets them. */
vmscope_status story_supply(void *story, record_visitor *visit, void *context);
