#include "protocol/stream/status.h"

#include "protocol/base/clock.h"
#include "protocol/base/rows.h"

vmscope_status status_rows(bool is_running, const struct totals *totals, const char *last_name,
                           int64_t last_value, vmscope_rows **result) {
  const struct column columns[] = {
      {"running", "number"}, {"rate", "number"},  {"mode", "text"},       {"trigger", "text"},
      {"taken", "count"},    {"lost", "count"},   {"discarded", "count"}, {"elapsed", "seconds"},
      {"cpu", "seconds"},    {"cost", "seconds"}, {last_name, "number"}};
  vmscope_rows *rows = ROWS_CREATE(columns);
  rows_set_title(rows, "Status");
  rows_add_integer(rows, is_running);
  rows_add_integer(rows, (int64_t)totals->rate);
  rows_add_string(rows, totals->mode == MODE_WALL ? "wall" : "cpu");
  rows_add_string(rows, trigger_names(totals->triggers));
  rows_add_integer(rows, (int64_t)totals->taken);
  rows_add_integer(rows, (int64_t)totals->lost);
  rows_add_integer(rows, (int64_t)totals->discarded);
  rows_add_double(rows, seconds_of(totals->elapsed));
  rows_add_double(rows, seconds_of(totals->cpu));
  rows_add_double(rows, seconds_of(totals->cost));
  rows_add_integer(rows, last_value);
  return rows_finish(rows, result);
}
