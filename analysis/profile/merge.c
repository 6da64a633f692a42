/* merge.sql does the work. These are the functions that it needs, mostly to reach into blobs. */
#include "analysis/profile/merge.h"

#include "analysis/profile/batch.h"
#include "analysis/profile/image.h"
#include "protocol/base/embed.h"
#include "protocol/base/error.h"
#include "protocol/base/hash.h"

EMBED(profile_merge_sql, "analysis/profile/merge.sql");

static struct cursor cursor_of(sqlite3_context *context, sqlite3_value *value) {
  int type = sqlite3_value_type(value);
  size_t size = (size_t)sqlite3_value_bytes(value);
  const void *bytes = type == SQLITE_NULL ? NULL : sqlite3_value_blob(value);
  if (size && !bytes) sqlite3_result_error_nomem(context);
  return bytes ? cursor_over(bytes, size) : cursor_over("", 0);
}

static void return_blob(sqlite3_context *context, struct buffer *blob) {
  if (blob->failed)
    sqlite3_result_error_nomem(context);
  else
    sqlite3_result_blob64(context, blob->size ? blob->data : "", blob->size, SQLITE_TRANSIENT);
  buffer_free(blob);
}

/* fingerprint(value, ...): a number that differs if any of the values does. */
static void fingerprint(sqlite3_context *context, int count, sqlite3_value **values) {
  uint64_t hash = 0;
  for (int i = 0; i < count; i++) {
    int type = sqlite3_value_type(values[i]);
    hash = hash_word(hash, (uint64_t)type);
    if (type == SQLITE_INTEGER) {
      hash = hash_word(hash, (uint64_t)sqlite3_value_int64(values[i]));
    } else {
      struct cursor bytes = cursor_of(context, values[i]);
      hash = hash_bytes(hash, bytes.at, bytes.left);
    }
  }
  sqlite3_result_int64(context, (int64_t)hash);
}

/* shift_tallies(samples, by) */
static void shift_tallies(sqlite3_context *context, int count, sqlite3_value **values) {
  (void)count;
  uint64_t shift = (uint64_t)sqlite3_value_int64(values[1]);
  if (shift == 0) {
    sqlite3_result_value(context, values[0]);
    return;
  }
  struct buffer shifted = {0};
  struct packed_sample sample = {0}, previous = {0};
  for (struct cursor cursor = cursor_of(context, values[0]); batch_unpack(&cursor, &sample);)
    batch_pack(&shifted, &previous,
               (struct packed_sample){sample.time, sample.tally + shift, sample.weight});
  return_blob(context, &shifted);
}

/* The statement is prepared at the first call, since its table is made by the script. */
static int map_function(sqlite3_context *context, uint64_t *function) {
  sqlite3_stmt **lookup = (sqlite3_stmt **)sqlite3_user_data(context);
  int result = *lookup ? SQLITE_OK
                       : sqlite3_prepare_v2(sqlite3_context_db_handle(context),
                                            "SELECT new FROM temp.function_map WHERE old = ?", -1,
                                            lookup, NULL);
  if (result != SQLITE_OK) return result;
  sqlite3_bind_int64(*lookup, 1, (int64_t)*function);
  *function = sqlite3_step(*lookup) == SQLITE_ROW ? (uint64_t)sqlite3_column_int64(*lookup, 0) : 0;
  return sqlite3_reset(*lookup);
}

/* Positions and steps are both three numbers; in a step, the third counts the bytes that follow. */
static void renumber(sqlite3_context *context, sqlite3_value *value, bool steps) {
  if (sqlite3_value_type(value) == SQLITE_NULL) return;
  struct buffer blob = {0};
  int result = SQLITE_OK;
  for (struct cursor cursor = cursor_of(context, value); cursor.left && result == SQLITE_OK;) {
    uint64_t function = cursor_varint(&cursor), line = cursor_varint(&cursor);
    uint64_t third = cursor_varint(&cursor);
    struct text bytecode = cursor_take(&cursor, steps ? third : 0);
    if (cursor.failed) break;
    result = map_function(context, &function);
    format_add_number(&blob, function);
    format_add_number(&blob, line);
    format_add_number(&blob, third);
    buffer_add(&blob, bytecode.data, bytecode.size);
  }
  return_blob(context, &blob);
  if (result != SQLITE_OK) sqlite3_result_error_code(context, result);
}

static void renumber_positions(sqlite3_context *context, int count, sqlite3_value **values) {
  (void)count;
  renumber(context, values[0], false);
}

static void renumber_steps(sqlite3_context *context, int count, sqlite3_value **values) {
  (void)count;
  renumber(context, values[0], true);
}

static int run_script(sqlite3 *merged) {
  static const struct {
    const char *name;
    int arguments;
    void (*call)(sqlite3_context *, int, sqlite3_value **);
  } functions[] = {{"fingerprint", -1, fingerprint},
                   {"shift_tallies", 2, shift_tallies},
                   {"renumber_positions", 1, renumber_positions},
                   {"renumber_steps", 1, renumber_steps}};
  size_t count = sizeof functions / sizeof *functions;
  sqlite3_stmt *lookup = NULL;
  int result = SQLITE_OK;
  for (size_t i = 0; result == SQLITE_OK && i < count; i++)
    result = sqlite3_create_function(merged, functions[i].name, functions[i].arguments,
                                     SQLITE_UTF8 | SQLITE_DIRECTONLY, (void *)&lookup,
                                     functions[i].call, NULL, NULL);
  if (result == SQLITE_OK) result = sqlite3_exec(merged, profile_merge_sql, NULL, NULL, NULL);
  sqlite3_finalize(lookup);
  return result;
}

vmscope_status merge_begin(sqlite3 **merged) {
  int result = format_connect(NULL, merged);
  if (result == SQLITE_OK) result = format_create(*merged);
  return result == SQLITE_OK ? VMSCOPE_OK : error_no_memory();
}

vmscope_status merge_add(sqlite3 *merged, sqlite3 *part, const char *name) {
  void *copy;
  struct image image = image_of(part, &copy);
  if (!image.bytes) return error_no_memory();
  sqlite3_int64 size = (sqlite3_int64)image.size;
  int result = sqlite3_exec(merged, "ATTACH ':memory:' AS part", NULL, NULL, NULL);
  if (result == SQLITE_OK)
    result =
        sqlite3_deserialize(merged, "part", image.bytes, size, size, SQLITE_DESERIALIZE_READONLY);
  if (result == SQLITE_OK) result = run_script(merged);
  int detached = sqlite3_exec(merged, "DETACH part", NULL, NULL, NULL);
  sqlite3_free(copy);
  if (result == SQLITE_OK) result = detached;
  return result == SQLITE_OK ? VMSCOPE_OK : format_error(result, name);
}
