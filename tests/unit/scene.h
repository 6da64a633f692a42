/* For tests of the builder: a profile being built in a scratch directory, records made by hand, and
 * SQL to look at the result. Times are small, so every sample is long overdue at a commit. */
#pragma once

#include "analysis/profile/builder.h"
#include "protocol/base/clock.h"
#include "protocol/primitives/analysis.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct scene {
  char directory[64], path[128];
  struct builder *builder;
  struct builder_stream *stream;
  struct buffer records; /* made, and not yet sent */
  struct buffer answer;
};
extern struct scene scene;

#define assert_ok(status)                                                                          \
  do {                                                                                             \
    if ((status) != VMSCOPE_OK) fail_msg("%s", vmscope_error());                                   \
  } while (0)

#define TEST(name) static void name(void **state __attribute__((unused)))
#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, scene_set_up, scene_tear_down)
int scene_set_up(void **state);
int scene_tear_down(void **state);

/* A path in the scratch directory, valid until the fourth next call. */
const char *scene_file(const char *name);
size_t scene_file_count(void);

/* A record_supplier of the records made so far. */
vmscope_status scene_supply(void *unused, record_visitor *visit, void *context);

/* These pass the records made so far to the stream, and then do what they say. */
void scene_send(void);
void scene_commit(void);
void scene_finish(void);

/* The rows of a query, with "," between values and ";" between rows. Valid until the next one. */
const char *ask_handle(int64_t profile, const char *sql);
const char *ask_file(const char *path, const char *sql);
#define assert_answer(sql, expected) assert_string_equal(ask_file(scene.path, sql), expected)

/* Each stack's samples by the code of its first frame: name, offset, count. */
#define LEAVES                                                                                     \
  "SELECT code.name, offset, sum(samples) FROM tally JOIN stack ON stack.id = stack"               \
  " JOIN frame ON frame.id = frame LEFT JOIN code ON code.id = code GROUP BY 1, 2"

/* The frames of a profile with one stack, innermost first. */
#define FRAMES                                                                                     \
  "SELECT name, frame.line, offset, inlined, machinery FROM stack JOIN frame ON frame.id = frame"  \
  " LEFT JOIN function ON function.id = function ORDER BY stack.id DESC"

void make_record(const void *fixed, size_t size, const char *first, const char *second);
#define MAKE(type, first, second, ...)                                                             \
  make_record(&(struct type){__VA_ARGS__}, sizeof(struct type), first, second)

void make_function(uint64_t id, const char *name, const char *file, uint64_t source);
void make_code(uint64_t time, uint64_t id, const char *name, uint64_t address, size_t size);
void make_code_with(struct record_code code, const char *name, struct text bytes,
                    const struct position *stack, uint16_t depth);
void make_update(enum record_kind kind, uint64_t time, uint64_t id, uint64_t address,
                 struct text bytes);
void make_sample(uint64_t time, uint64_t address);
void make_stack(uint64_t time, const struct frame *frames, uint16_t count);
#define MAKE_STACK(time, ...)                                                                      \
  make_stack(time, (struct frame[]){__VA_ARGS__},                                                  \
             sizeof((struct frame[]){__VA_ARGS__}) / sizeof(struct frame))

/* Reports the library of this process that holds `address`, under `path` unless that is NULL. */
void make_library(uint64_t time, uint64_t address, const char *path);

/* A little of every kind of record, with 6 samples. */
void make_everything(uint32_t pid);

static inline uint64_t next_random(uint64_t *seed, uint64_t limit) {
  *seed = *seed * 6364136223846793005U + 1442695040888963407U;
  return (*seed >> 33) % limit;
}
