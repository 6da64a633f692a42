/* Times each step of a drill-down on large profiles, which it first builds through the builder.
 *
 *   large_profile [SAMPLES PIECES_OF_CODE]...
 *
 * The imagined program has a function for every ten pieces of code. A sample falls in one of four
 * places of a piece, below ten callers, on one of two threads. A quarter of the samples are spread
 * evenly, so that all code is sampled; the rest go to the hottest few, as in real programs.
 *
 * "first" is a step's time when it follows those above it in a freshly opened file, so it includes
 * reading whatever tables they did not need. "again" is the best of three repeats. */
#include "analysis/profile/builder.h"
#include "protocol/primitives/analysis.h"
#include "tests/unit/story.h"

#include "protocol/base/hash.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CODE_SIZE = 96, PLACES = 4, CALLERS = 10, FUNCTION_LINES = 20, CODE_PER_FUNCTION = 10 };

static void check(vmscope_status status) {
  if (!status) return;
  (void)fprintf(stderr, "large_profile: %s\n", vmscope_error());
  exit(EXIT_FAILURE);
}

static uint64_t address_of(uint64_t code) { return 0x10000000 + code * 128; }
static uint64_t function_of(uint64_t code) { return code / CODE_PER_FUNCTION + 1; }
static uint32_t line_of(uint64_t function) {
  return (uint32_t)(function % 50 * FUNCTION_LINES + 1);
}

static void add_function(struct story *story, uint64_t id) {
  char name[32];
  char file[48];
  (void)snprintf(name, sizeof name, "function_%lu", id);
  (void)snprintf(file, sizeof file, "/app/module_%lu.lua", id / 50);
  if (id == 1 || id % 50 == 0) {
    struct buffer source = {0};
    for (int i = 0; i < 50 * FUNCTION_LINES; i++)
      buffer_format(&source, "  local value = compute(%lu, %d)\n", id, i);
    STORY_ADD(story, RECORD_SOURCE, record_source, (.id = id / 50 + 1), buffer_string(&source),
              NULL);
    buffer_free(&source);
  }
  STORY_ADD(story, RECORD_FUNCTION, record_function,
            (.id = id, .source = id / 50 + 1, .line = line_of(id),
             .last_line = line_of(id) + FUNCTION_LINES - 1),
            name, file, NULL);
}

static void add_code(struct story *story, uint64_t code) {
  static const vmscope_region regions[] = {{0, VMSCOPE_REGION_PROLOG}, {24, VMSCOPE_REGION_LOOP}};
  uint64_t function = function_of(code);
  uint32_t line = line_of(function) + code % CODE_PER_FUNCTION;
  char name[64];
  char bytes[CODE_SIZE];
  for (size_t i = 0; i < CODE_SIZE; i++) bytes[i] = "\x48\xff\xc0"[i % 3];
  (void)snprintf(name, sizeof name, "trace %lu module.lua:%u", code + 1, line);
  const struct story_span spans[] = {
      {0, {{function, line, line}}, {function, line, line}, "ADDVV 1 1 2", "ADD 0001 0002"},
      {48, {{function, line, line + 2}}, {function / 2 + 1, 1, 1}, "MULVV 1 1 2", "MUL 0003 0002"}};
  uint64_t parent = code % CODE_PER_FUNCTION ? code : 0;
  story_add_code(story, &(struct story_code){code + 1,
                                             parent,
                                             address_of(code),
                                             name,
                                             {bytes, CODE_SIZE},
                                             {function, line, line},
                                             regions,
                                             2,
                                             spans,
                                             2});
}

static void add_sample(struct story *story, uint64_t number, uint64_t pieces) {
  uint64_t random = hash_word(hash_word(1, number), number);
  uint64_t code = (random >> 32) % pieces >> (random % 4 ? random / 4 % 14 : 0);
  struct frame frames[1 + CALLERS] = {
      {address_of(code) + (random >> 16) % PLACES * (CODE_SIZE / PLACES), 0, FRAME_ADDRESS, 0}};
  uint64_t function = function_of(code);
  for (size_t i = 1; i <= CALLERS; i++) {
    function = function / 3 + 1;
    frames[i] = (struct frame){function, line_of(function) + 1, FRAME_GUEST, 0};
  }
  story->sample.tid = 1 + function_of(code) % 2;
  story->sample.weight = MILLISECOND + (random >> 20) % 1000;
  story_add_samples(story, 1, frames, 1 + CALLERS);
}

static void build(const char *path, uint64_t samples, uint64_t pieces) {
  struct builder *builder;
  struct builder_stream *stream;
  struct story story = {0};
  check(builder_create(path, true, &builder));
  check(builder_open_stream(builder, &stream));
  story_begin(&story, 1, "large");
  STORY_ADD(&story, RECORD_THREAD, record_thread, (.tid = 2), "worker", NULL);
  for (uint64_t id = 1; id <= function_of(pieces); id++) add_function(&story, id);
  for (uint64_t code = 0; code < pieces; code++) add_code(&story, code);
  for (uint64_t i = 0; i < samples; i++) {
    add_sample(&story, i, pieces);
    if (i % 500 == 0) check(story_supply(&story, builder_add, stream));
  }
  story_add_totals(&story);
  check(story_supply(&story, builder_add, stream));
  check(builder_finish(builder));
  builder_destroy(builder);
}

static double time_view(int64_t profile, const char *query, size_t *count) {
  vmscope_rows *rows;
  uint64_t start = clock_now();
  check(analysis_view(profile, query, &rows));
  *count = vmscope_rows_count(rows);
  vmscope_rows_free(rows);
  return (double)(clock_now() - start) / MILLISECOND;
}

static void time_step(int64_t profile, const char *query, double target) {
  size_t count;
  double first = time_view(profile, query, &count);
  double again = first;
  for (int i = 0; i < 3; i++) {
    double time = time_view(profile, query, &count);
    if (!i || time < again) again = time;
  }
  printf("  %-38s %7zu %8.1f %8.1f %7.0f%s\n", query, count, first, again, target,
         again > target   ? "  MISS"
         : first > target ? "  MISS the first time"
                          : "");
}

static void measure(uint64_t samples, uint64_t pieces) {
  /* A browser asks for the first 2,000 rows; the steps without a limit are those of --json. */
  static const char *const steps[] = {"categories",
                                      "code?category=jit&limit=2000",
                                      "instructions?code=1",
                                      "mixed?code=1",
                                      "libraries",
                                      "functions?limit=2000",
                                      "source?function=1",
                                      "callers?function=1",
                                      "callees?function=1",
                                      "lines?limit=2000",
                                      "code-at?function=1&line=21",
                                      "tree",
                                      "inverted-tree",
                                      "threads",
                                      "functions?thread=2&limit=2000",
                                      "code?name=_2&limit=2000",
                                      "match?text=function_7",
                                      "family?limit=2000",
                                      "prologs?limit=2000",
                                      "histogram",
                                      "aborts",
                                      "allocations",
                                      "samples",
                                      "info",
                                      "code",
                                      "functions",
                                      "lines"};
  static const char *const timed_steps[] = {"functions?from=1&limit=2000",
                                            "instructions?code=1&from=1", "timeline"};
  char path[] = "/tmp/large_profile_XXXXXX";
  close(mkstemp(path));
  build(path, samples, pieces);
  int64_t profile;
  uint64_t start = clock_now();
  check(analysis_open(path, &profile));
  unlink(path);
  printf("%lu samples in %lu pieces of code; opened in %.1f ms\n", samples, pieces,
         (double)(clock_now() - start) / MILLISECOND);
  printf("  %-38s %7s %8s %8s %7s\n", "view", "rows", "first ms", "again ms", "target");
  for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) time_step(profile, steps[i], 100);
  for (size_t i = 0; i < sizeof timed_steps / sizeof *timed_steps; i++)
    time_step(profile, timed_steps[i], 1000);
  check(analysis_close(profile));
}

int main(int count, char **arguments) {
  enum { LEAST_PIECES = 1000 }; /* the steps name functions that fewer would not have */
  for (int i = 1; i < count; i += 2) {
    uint64_t pieces = i + 1 < count ? strtoull(arguments[i + 1], NULL, 10) : 0;
    if (pieces < LEAST_PIECES) {
      (void)fprintf(stderr,
                    "usage: large_profile [SAMPLES PIECES_OF_CODE]..., with at least %d pieces\n",
                    LEAST_PIECES);
      return EXIT_FAILURE;
    }
    measure(strtoull(arguments[i], NULL, 10), pieces);
  }
  if (count > 1) return EXIT_SUCCESS;
  measure(1000000, 2000);
  measure(10000000, 2000);
  measure(1000000, 100000);
  measure(10000000, 100000);
  return EXIT_SUCCESS;
}
