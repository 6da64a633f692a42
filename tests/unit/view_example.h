/* A small profile whose every number is known, and assertions on views of it.
 *
 * Its 90 samples weigh 100 ms, so a millisecond is a percent. In order of time, innermost first:
 *
 *   ms  thread  category     stack
 *   30  main    jit          trace 12 +7: inner:2 < outer:6 < main:13
 *   20  main    jit          trace 12 +10: outer:5-7, and maybe `hidden` < main:13
 *    2  main    jit          trace 12 +0: outer:5 < main:13
 *    8  main    jit          trace 120 +3: outer:7 < main:13
 *   10  main    runtime      example_allocate* < string.rep < outer:7 < main:13    route=/a
 *    5  main    gc           example_handler* < outer:7 < main:13                  route=/a user=u
 *   20  worker  interpreter  example_handler* < fib:11 (3 times) < main:13         10 samples
 *    3  worker  native       example_loop +1 < (unnamed):14 < (cut)                another thread
 *    1  worker  runtime      example_handler*                                      likewise
 *    1  worker  unknown      0x42                                                  likewise
 *
 * A star marks machinery. The example_ functions are native code of the test program. */
#pragma once

#include "protocol/primitives/analysis.h"
#include "tests/unit/story.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { EXAMPLE_PID = 700, TRACE_12 = 0x10000, TRACE_120 = 0x11000 };

/* The profile that the functions below look at. */
extern int64_t example;

/* cmocka fixtures, which build and close `example`. */
int example_open(void **state);
int example_close(void **state);
#define TEST(name) static void name(void **state __attribute__((unused)))
#define ON_EXAMPLE(test) cmocka_unit_test_setup_teardown(test, example_open, example_close)

/* Makes `example` the profile of another story. */
void example_replace(struct story *story);

/* The space-separated `columns` of a table, as "a b|c d": "-" is unknown, and a double is as %.4g
 * gives it. Frees the rows. The text lasts until the next call of any of these. */
const char *rows_as_text(vmscope_rows *rows, const char *columns);

/* The same of a view, which must succeed. */
const char *view_as_text(const char *query, const char *columns);
#define assert_view(query, columns, expected)                                                      \
  assert_string_equal(view_as_text(query, columns), expected)

/* A view's title and notes, one a line. */
const char *view_words(const char *query);

/* The query in a column of a view's row. */
const char *view_key(const char *query, size_t row, const char *column);

/* The message of a view that must fail with `status`. */
const char *view_error(const char *query, vmscope_status status);

#define assert_contains(text, part)                                                                \
  do {                                                                                             \
    const char *whole_ = text;                                                                     \
    if (!strstr(whole_, part)) fail_msg("no \"%s\" in \"%s\"", part, whole_);                      \
  } while (0)
