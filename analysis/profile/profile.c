/* The open profiles and their handles, and the primitives that make, save and close them. */
#include "analysis/profile/profile.h"

#include "analysis/profile/builder.h"
#include "analysis/profile/image.h"
#include "analysis/profile/merge.h"
#include "analysis/profile/output.h"
#include "protocol/base/error.h"
#include "protocol/base/map.h"
#include "protocol/primitives/analysis.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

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
  image_free(&open->image);
  pthread_mutex_destroy(&open->in_use);
  free(open);
}

/* Takes over the database and the image, whatever the outcome. */
static vmscope_status open_with_handle(sqlite3 *database, struct image image, const char *name,
                                       int64_t *handle) {
  size_t name_size = strlen(name) + 1;
  struct open_profile *open = malloc(sizeof *open + name_size);
  if (!open) {
    sqlite3_close(database);
    image_free(&image);
    return error_no_memory();
  }
  *open = (struct open_profile){.image = image, .in_use = PTHREAD_MUTEX_INITIALIZER, .holders = 1};
  open->profile = (struct profile){.database = database, .name = open->name};
  memcpy(open->name, name, name_size);
  pthread_mutex_lock(&handles_lock);
  bool added = map_put_pointer(&handles, (uint64_t)last_handle + 1, open);
  if (added) *handle = ++last_handle;
  pthread_mutex_unlock(&handles_lock);
  if (added) return VMSCOPE_OK;
  destroy(open);
  return error_no_memory();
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
  return open_with_handle(builder_take_database(builder), (struct image){0}, name, handle);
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
  struct image image;
  sqlite3 *database;
  vmscope_status status = image_open(path, &image, &database);
  return status == VMSCOPE_OK ? open_with_handle(database, image, path, profile) : status;
}

static vmscope_status merge_handle(sqlite3 *merged, int64_t handle) {
  struct profile *part;
  vmscope_status status = profile_acquire(handle, &part);
  if (status != VMSCOPE_OK) return status;
  status = merge_add(merged, part->database, part->name);
  profile_release(part);
  return status;
}

vmscope_status analysis_merge(int64_t first, int64_t second, int64_t *profile) {
  sqlite3 *merged;
  vmscope_status status = merge_begin(&merged);
  if (status == VMSCOPE_OK) status = merge_handle(merged, first);
  if (status == VMSCOPE_OK) status = merge_handle(merged, second);
  if (status == VMSCOPE_OK)
    return open_with_handle(merged, (struct image){0}, "the merged profile", profile);
  sqlite3_close(merged);
  return status;
}

static vmscope_status save(struct image image, const char *path) {
  struct output *output = NULL;
  vmscope_status status =
      image.bytes ? output_create(path, OUTPUT_SAVED, &output) : error_no_memory();
  if (status == VMSCOPE_OK) status = output_write(output, image.bytes, image.size, 0);
  if (status == VMSCOPE_OK) status = output_sync(output);
  if (status == VMSCOPE_OK) status = output_publish(output);
  output_destroy(output);
  return status;
}

vmscope_status analysis_save(int64_t profile, const char *path) {
  struct profile *open;
  vmscope_status status = profile_acquire(profile, &open);
  if (status != VMSCOPE_OK) return status;
  void *copy;
  status = save(image_of(open->database, &copy), path);
  sqlite3_free(copy);
  profile_release(open);
  return status;
}
