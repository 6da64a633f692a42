#include "vm-plugin/hosts/luajit/sources.h"

#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/sources.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEPT_MAX = 2048, KEPT_BYTES = 4 << 20, TRIED_MAX = 32 };

/* A circular list of texts and folders, from which the oldest are dropped. Under LOCK_HOSTS. */
static struct kept {
  uint64_t key; /* of the chunk's name, and of which of the two it is */
  char *text;
  size_t size;
} kept[KEPT_MAX];
static size_t first, end, kept_bytes;

enum kept_kind { KEPT_TEXT, KEPT_FOLDER };

static uint64_t key_of(enum kept_kind kind, struct text chunk_name) {
  return hash_bytes(kind, chunk_name.data, chunk_name.size);
}

static void keep(uint64_t key, struct text text) {
  char *copy = text.size && text.size <= KEPT_BYTES ? malloc(text.size) : NULL;
  if (!copy) return;
  lock(LOCK_HOSTS);
  for (; end - first == KEPT_MAX || kept_bytes + text.size > KEPT_BYTES; first++) {
    kept_bytes -= kept[first % KEPT_MAX].size;
    free(kept[first % KEPT_MAX].text);
  }
  kept[end++ % KEPT_MAX] = (struct kept){key, memcpy(copy, text.data, text.size), text.size};
  kept_bytes += text.size;
  unlock(LOCK_HOSTS);
}

/* Copies the newest entry with that key before `*position`, and moves there. */
static bool find_earlier(uint64_t key, size_t *position, struct buffer *copy) {
  buffer_reset(copy);
  lock(LOCK_HOSTS);
  if (*position > end) *position = end;
  while (*position > first && !copy->size) {
    const struct kept *entry = &kept[--*position % KEPT_MAX];
    if (entry->key == key) buffer_add(copy, entry->text, entry->size);
  }
  unlock(LOCK_HOSTS);
  return copy->size > 0;
}

void sources_keep(struct text chunk_name, struct text text) {
  keep(key_of(KEPT_TEXT, chunk_name), text);
}

static bool is_relative_path(struct text chunk_name) {
  return chunk_name.size > 1 && chunk_name.data[0] == '@' && chunk_name.data[1] != '/';
}

void sources_note_folder(struct text chunk_name) {
  char folder[PATH_MAX];
  if (is_relative_path(chunk_name) && getcwd(folder, sizeof folder))
    keep(key_of(KEPT_FOLDER, chunk_name), text_of(folder));
}

struct source_search {
  struct text chunk_name;
  bool (*try_text)(void *context, struct text text);
  void *context;
  struct buffer text;
};

static bool try_file(struct source_search *search, const char *folder) {
  struct text path = {search->chunk_name.data + 1, search->chunk_name.size - 1};
  return source_read(folder, path, &search->text, &(struct stat){0}) &&
         search->try_text(search->context, buffer_text(&search->text));
}

/* A file whose loading we saw is looked for only in the folder that was current then. For one that
 * was loaded earlier, the first folder and the current one are tried. */
static bool try_files(struct source_search *search) {
  if (!is_relative_path(search->chunk_name)) return try_file(search, NULL);
  struct buffer folder = {0};
  bool is_found = false;
  size_t position = SIZE_MAX, tried = 0;
  for (uint64_t key = key_of(KEPT_FOLDER, search->chunk_name);
       !is_found && tried < TRIED_MAX && find_earlier(key, &position, &folder); tried++)
    is_found = try_file(search, buffer_string(&folder));
  buffer_free(&folder);
  return tried ? is_found : try_file(search, NULL) || try_file(search, ".");
}

bool sources_try(struct text chunk_name, bool (*try_text)(void *context, struct text text),
                 void *context) {
  struct source_search search = {chunk_name, try_text, context, {0}};
  bool is_found = false;
  size_t position = SIZE_MAX, tried = 0;
  for (uint64_t key = key_of(KEPT_TEXT, chunk_name);
       !is_found && tried < TRIED_MAX && find_earlier(key, &position, &search.text); tried++)
    is_found = try_text(context, buffer_text(&search.text));
  if (!is_found && chunk_name.size && *chunk_name.data != '=')
    is_found = *chunk_name.data == '@' ? try_files(&search) : try_text(context, chunk_name);
  buffer_free(&search.text);
  return is_found;
}
