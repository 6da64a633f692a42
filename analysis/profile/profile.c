/* The open profiles and their handles, and the primitives that make, save and close them. */
#include "analysis/profile/profile.h"

#include "analysis/profile/builder.h"
#include "analysis/profile/format.h"
#include "analysis/profile/found_sources.h"
#include "analysis/profile/output.h"
#include "analysis/symbols/elf_file.h"
#include "protocol/base/embed.h"
#include "protocol/base/error.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "protocol/base/source_path.h"
#include "protocol/primitives/analysis.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* ---- Reading a file ---- */

/* A profile file as it was at one moment, in memory. No descriptor stays open, since the program
 * that has loaded this library may close it and use its number again. */

struct image {
  unsigned char *bytes; /* NULL if there is none */
  size_t size;
};

enum {
  /* A copy is safe from whatever happens to the file, but a large one takes too long. A mapping is
   * safe from vmscope and SQLite, which respect its lock, but not from being cut short. */
  COPY_MAX_SIZE = 32 << 20,
  CHECK_MAX_SIZE = 4 << 20, /* in a larger file, damage is found by the view that meets it */
  LOCK_TRIES = 200,
  AT_WRITE_VERSION = 18,
  AT_READ_VERSION = 19
};

static vmscope_status fail_with(const char *path, int error) {
  switch (error) {
  case ENOMEM: return error_no_memory();
  case EISDIR: return error_set(VMSCOPE_BAD_FILE, "%s is a directory, not a profile", path);
  case ENOEXEC:
    return error_set(VMSCOPE_BAD_FILE, "%s is not a regular file, so not a profile", path);
  default:
    return error_set(error == ENOENT ? VMSCOPE_NOT_FOUND : VMSCOPE_SYSTEM, "cannot open %s: %s",
                     path, strerror(error));
  }
}

/* The lock is refused if the writer has just taken this file back as its draft. By then the path
 * leads to a newer one. */
static vmscope_status open_locked(const char *path, int *descriptor, struct stat *status) {
  for (int tries = 0; tries < LOCK_TRIES; tries++) {
    *descriptor = regular_file_open(path, status);
    if (*descriptor < 0 && errno == EWOULDBLOCK) continue;
    if (*descriptor < 0) return fail_with(path, errno);
    if (format_lock(*descriptor, F_RDLCK) && fstat(*descriptor, status) == 0 &&
        (status->st_nlink > 0 || tries > 0))
      return VMSCOPE_OK;
    close(*descriptor);
    nanosleep(&(struct timespec){.tv_nsec = tries * 100000L}, NULL);
  }
  return error_set(VMSCOPE_SYSTEM, "cannot open %s: another program has locked it", path);
}

static vmscope_status load(int descriptor, size_t size, const char *path, struct image *image) {
  if (size == 0) return error_set(VMSCOPE_BAD_FILE, "%s is empty, not a profile", path);
  bool copy = size <= COPY_MAX_SIZE;
  void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | (copy ? MAP_ANONYMOUS | MAP_POPULATE : MAP_NORESERVE),
                     copy ? -1 : descriptor, 0);
  if (bytes == MAP_FAILED) return fail_with(path, errno);
  *image = (struct image){bytes, size};
  size_t done = copy ? 0 : size;
  while (done < size) {
    ssize_t got = read(descriptor, image->bytes + done, size - done);
    if (got < 0 && errno != EINTR) return fail_with(path, errno);
    if (got == 0) break;
    if (got > 0) done += (size_t)got;
  }
  return format_check_header(image->bytes, done, path);
}

static int note_damage(void *damaged, int count, char **values, char **names) {
  (void)count, (void)names;
  if (!values[0] || strcmp(values[0], "ok") != 0) *(bool *)damaged = true;
  return 0;
}

/* SQLite reads none of the bytes yet, and reports a lack of memory here as a plain error. */
static int deserialize(sqlite3 *database, const char *schema, unsigned char *bytes,
                       sqlite3_int64 size, unsigned flags) {
  int result = sqlite3_deserialize(database, schema, bytes, size, size, flags);
  return result == SQLITE_ERROR ? SQLITE_NOMEM : result;
}

static vmscope_status connect_to(struct image *image, const char *path, sqlite3 **database) {
  /* Someone may have switched the file to a write-ahead log, which memory cannot have. */
  if (image->bytes[AT_READ_VERSION] == 2)
    image->bytes[AT_READ_VERSION] = image->bytes[AT_WRITE_VERSION] = 1;
  int result = format_connect(NULL, database);
  sqlite3_int64 size = (sqlite3_int64)image->size;
  if (result == SQLITE_OK)
    result = deserialize(*database, "main", image->bytes, size, SQLITE_DESERIALIZE_READONLY);
  if (result == SQLITE_OK) /* reads pages in place */
    result = sqlite3_exec(*database, "PRAGMA mmap_size = 0x7fff0000", NULL, NULL, NULL);
  if (result != SQLITE_OK) return format_error(result, path);
  vmscope_status status = format_check_tables(*database, image->bytes, path);
  if (status != VMSCOPE_OK || image->size > CHECK_MAX_SIZE) return status;
  bool damaged = false;
  result = sqlite3_exec(*database, "PRAGMA quick_check(1)", note_damage, &damaged, NULL);
  if (result == SQLITE_OK && damaged) result = SQLITE_CORRUPT;
  return result == SQLITE_OK ? VMSCOPE_OK : format_error(result, path);
}

/* The bytes of any open profile. `copy` receives what is to be given to sqlite3_free. */
static struct image image_of(sqlite3 *database, void **copy) {
  sqlite3_int64 size = 0;
  unsigned char *bytes = sqlite3_serialize(database, "main", &size, SQLITE_SERIALIZE_NOCOPY);
  *copy = bytes ? NULL : sqlite3_serialize(database, "main", &size, 0);
  return (struct image){bytes ? bytes : *copy, (size_t)size};
}

/* ---- Merging ---- */

/* Adding one profile to another. Equal libraries, sources, functions and native code are shared,
 * and the parts of one process that a rotation split come together again.
 *
 * merge.sql does the work. These are the functions that it needs, mostly to reach into blobs. */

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
    buffer_add_varint(&blob, function);
    buffer_add_varint(&blob, line);
    buffer_add_varint(&blob, third);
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

/* `name` stands for `part` in a message. After a failure, `merged` is only to be closed. */
static vmscope_status merge_add(sqlite3 *merged, sqlite3 *part, const char *name) {
  void *copy;
  struct image image = image_of(part, &copy);
  if (!image.bytes) return error_no_memory();
  sqlite3_int64 size = (sqlite3_int64)image.size;
  int result = sqlite3_exec(merged, "ATTACH ':memory:' AS part", NULL, NULL, NULL);
  if (result == SQLITE_OK)
    result = deserialize(merged, "part", image.bytes, size, SQLITE_DESERIALIZE_READONLY);
  if (result == SQLITE_OK) result = run_script(merged);
  int detached = sqlite3_exec(merged, "DETACH part", NULL, NULL, NULL);
  sqlite3_free(copy);
  if (result == SQLITE_OK) result = detached;
  return result == SQLITE_OK ? VMSCOPE_OK : format_error(result, name);
}

/* ---- Handles ---- */

struct open_profile {
  struct profile profile;
  struct image image; /* under the database, if that came from a file */
  pthread_mutex_t in_use;
  size_t holders; /* the table of handles, and each thread that uses it or waits to */
  char name[];
};

static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER; /* also guards `holders` */
static struct map handles;
static int64_t last_handle;

static void destroy(struct open_profile *open) {
  if (open->profile.free_cache) open->profile.free_cache(open->profile.cache);
  sqlite3_close(open->profile.database);
  if (open->image.bytes) munmap(open->image.bytes, open->image.size);
  pthread_mutex_destroy(&open->in_use);
  free(open);
}

/* NULL when out of memory. Give it its database, then pass it to give_handle. */
static struct open_profile *create(const char *name) {
  size_t name_size = strlen(name) + 1;
  struct open_profile *open = malloc(sizeof *open + name_size);
  if (!open) return NULL;
  *open = (struct open_profile){.in_use = PTHREAD_MUTEX_INITIALIZER, .holders = 1};
  open->profile.name = memcpy(open->name, name, name_size);
  return open;
}

/* `status` is the outcome of making its database. After any failure the profile is destroyed. */
static vmscope_status give_handle(struct open_profile *open, vmscope_status status,
                                  int64_t *handle) {
  pthread_mutex_lock(&handles_lock);
  if (!status && !map_put_pointer(&handles, (uint64_t)last_handle + 1, open))
    status = error_no_memory();
  if (!status) *handle = ++last_handle;
  pthread_mutex_unlock(&handles_lock);
  if (status) destroy(open);
  return status;
}

static vmscope_status no_such_profile(int64_t handle) {
  return error_set(VMSCOPE_NOT_FOUND, "no open profile has the handle %" PRId64 "; was it closed?",
                   handle);
}

static void drop_holder(struct open_profile *open) {
  pthread_mutex_lock(&handles_lock);
  bool last = --open->holders == 0;
  pthread_mutex_unlock(&handles_lock);
  if (last) destroy(open);
}

vmscope_status profile_acquire(int64_t handle, struct profile **profile) {
  pthread_mutex_lock(&handles_lock);
  struct open_profile *open = map_get_pointer(&handles, (uint64_t)handle);
  if (open) open->holders++;
  pthread_mutex_unlock(&handles_lock);
  if (!open) return no_such_profile(handle);
  pthread_mutex_lock(&open->in_use);
  *profile = &open->profile;
  return VMSCOPE_OK;
}

void profile_release(struct profile *profile) {
  struct open_profile *open = (struct open_profile *)profile;
  pthread_mutex_unlock(&open->in_use);
  drop_holder(open);
}

vmscope_status analysis_close(int64_t profile) {
  pthread_mutex_lock(&handles_lock);
  struct open_profile *open = map_get_pointer(&handles, (uint64_t)profile);
  map_remove(&handles, (uint64_t)profile);
  pthread_mutex_unlock(&handles_lock);
  if (!open) return no_such_profile(profile);
  drop_holder(open);
  return VMSCOPE_OK;
}

vmscope_status profile_adopt(struct builder *builder, const char *name, int64_t *handle) {
  vmscope_status status = builder_finish(builder);
  if (status != VMSCOPE_OK) return status;
  struct open_profile *open = create(name);
  if (!open) return error_no_memory();
  open->profile.database = builder_take_database(builder);
  return give_handle(open, VMSCOPE_OK, handle);
}

vmscope_status analysis_build(record_supplier *supply, void *context, int64_t *profile) {
  struct builder *builder = NULL;
  struct builder_stream *stream;
  vmscope_status status = builder_create_in_memory(&builder);
  if (status == VMSCOPE_OK) status = builder_open_stream(builder, &stream);
  if (status == VMSCOPE_OK) status = supply(context, builder_add, stream);
  if (status == VMSCOPE_OK) status = profile_adopt(builder, "this process", profile);
  builder_destroy(builder);
  return status;
}

vmscope_status analysis_open(const char *path, int64_t *profile) {
  struct open_profile *open = create(path);
  if (!open) return error_no_memory();
  int descriptor;
  struct stat file;
  vmscope_status status = open_locked(path, &descriptor, &file);
  if (status != VMSCOPE_OK) return give_handle(open, status, profile);
  status = load(descriptor, (size_t)file.st_size, path, &open->image);
  close(descriptor);
  if (status == VMSCOPE_OK) status = connect_to(&open->image, path, &open->profile.database);
  return give_handle(open, status, profile);
}

vmscope_status analysis_merge(int64_t first, int64_t second, int64_t *profile) {
  struct open_profile *open = create("the merged profile");
  if (!open) return error_no_memory();
  sqlite3 **merged = &open->profile.database;
  bool is_made = format_connect(NULL, merged) == SQLITE_OK && format_create(*merged) == SQLITE_OK;
  vmscope_status status = is_made ? VMSCOPE_OK : error_no_memory();
  for (int i = 0; status == VMSCOPE_OK && i < 2; i++) {
    struct profile *part;
    status = profile_acquire(i ? second : first, &part);
    if (status != VMSCOPE_OK) break;
    status = merge_add(*merged, part->database, part->name);
    profile_release(part);
  }
  return give_handle(open, status, profile);
}

/* The database of a file is read-only, so it is first replaced by a copy. */
static int make_writable(sqlite3 *database) {
  sqlite3_int64 size;
  unsigned char *copy = sqlite3_serialize(database, "main", &size, 0);
  return copy ? deserialize(database, "main", copy, size,
                            SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE)
              : SQLITE_NOMEM;
}

vmscope_status analysis_find_sources(int64_t handle, const char *folder) {
  struct buffer folders = {0};
  struct profile *profile;
  vmscope_status status = source_path_add(&folders, folder);
  if (!status) status = profile_acquire(handle, &profile);
  if (!status) {
    if (profile->free_cache) profile->free_cache(profile->cache);
    profile->cache = NULL;
    profile->free_cache = NULL;
    int result = make_writable(profile->database);
    if (result == SQLITE_OK) result = sources_find(profile->database, buffer_text(&folders));
    if (result != SQLITE_OK) status = format_error(result, profile->name);
    profile_release(profile);
  }
  buffer_free(&folders);
  return status;
}

vmscope_status analysis_save(int64_t profile, const char *path) {
  struct profile *open;
  vmscope_status status = profile_acquire(profile, &open);
  if (status != VMSCOPE_OK) return status;
  void *copy;
  struct image image = image_of(open->database, &copy);
  struct output *output = NULL;
  status = image.bytes ? output_create(path, OUTPUT_SAVED, &output) : error_no_memory();
  if (status == VMSCOPE_OK) status = output_write(output, image.bytes, image.size, 0);
  if (status == VMSCOPE_OK) status = output_sync(output);
  if (status == VMSCOPE_OK) status = output_publish(output);
  output_destroy(output);
  sqlite3_free(copy);
  profile_release(open);
  return status;
}
