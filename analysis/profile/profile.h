/* An open profile, as the views see it. Any thread may use a handle, but one at a time is inside a
 * profile. Closing a handle that is in use frees the profile when its last user releases it. */
#pragma once

#include "protocol/vmscope.h"

#include <sqlite3.h>

struct profile {
  /* Has the tables of schema.sql, and only find_sources changes it. Its contents came from
   * outside: an id may lead nowhere, a blob may be cut short, parents may form a cycle. */
  sqlite3 *database;
  const char *name; /* for messages: the path, or what stands for one */
  void *cache;      /* the views' own, freed with `free_cache` when the profile is closed */
  void (*free_cache)(void *cache);
};

/* Finds the profile of a handle and keeps other threads out of it until profile_release. */
vmscope_status profile_acquire(int64_t handle, struct profile **profile);
void profile_release(struct profile *profile);

/* Finishes a builder that was made in memory, and opens what it built. */
struct builder;
vmscope_status profile_adopt(struct builder *builder, const char *name, int64_t *handle);
