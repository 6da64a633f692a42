#include "recording/supervisor/preload.h"

#include "protocol/base/cursor.h"
#include "protocol/base/error.h"
#include "protocol/base/installation.h"
#include "protocol/code_maps/temporary_file.h"
#include "protocol/code_maps/writer_process.h"
#include "protocol/launch/launch.h"
#include "protocol/stream/publishing.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define IJIT_COLLECTOR "lib/vmscope/ijit.so"

enum { LINK_SIZE = 64 };

static void name_link(const struct preload *preload, char link[LINK_SIZE]) {
  (void)snprintf(link, LINK_SIZE, "%s/prefix", preload->alias);
}

/* Replaces `prefix` by the path of a link to it. Workers that change user must get through too. */
static vmscope_status make_alias(struct preload *preload, struct buffer *prefix) {
  char link[LINK_SIZE], folder[] = "/tmp/vmscope-XXXXXX";
  if (mkdtemp(folder)) memcpy(preload->alias, folder, sizeof folder);
  name_link(preload, link);
  if (!*preload->alias || chmod(folder, 0711) != 0 || symlink(buffer_string(prefix), link) != 0)
    return error_set(VMSCOPE_SYSTEM,
                     "LD_PRELOAD cannot name %s, and no link to it can be made in /tmp: %s",
                     buffer_string(prefix), strerror(errno));
  buffer_reset(prefix);
  buffer_format(prefix, "%s/", link);
  return VMSCOPE_OK;
}

/* Leaves out what an outer `vmscope run` added: a process has room for one recorder. */
static void add_inherited(struct buffer *value) {
  const char *inherited = getenv("LD_PRELOAD");
  char *copy = strdup(inherited ? inherited : ""), *rest = copy;
  if (!copy) value->failed = true;
  for (const char *entry; (entry = strsep(&rest, LAUNCH_SEPARATORS));)
    if (*entry && !launch_is_our_library(text_of(entry))) buffer_format(value, "%s:", entry);
  free(copy);
}

static int is_library(const struct dirent *entry) {
  return fnmatch("*.so", entry->d_name, FNM_PERIOD) == 0;
}

static void add_hosts(struct buffer *value, const char *prefix) {
  struct buffer folder = {0};
  struct dirent **entries = NULL;
  buffer_format(&folder, "%s" LAUNCH_HOSTS, prefix);
  int count = scandir(buffer_string(&folder), &entries, is_library, alphasort);
  for (int i = 0; i < count; i++) {
    buffer_format(value, ":%s/%s", folder.data, entries[i]->d_name);
    free(entries[i]);
  }
  free(entries);
  buffer_free(&folder);
}

/* One that the user or VTune has named stays. */
static void name_collector(const char *prefix) {
  struct buffer path = {0};
  const char *named = getenv(VTUNE_VARIABLE);
  buffer_format(&path, "%s" IJIT_COLLECTOR, prefix);
  if (!path.failed && (!named || !*named)) setenv(VTUNE_VARIABLE, buffer_string(&path), true);
  buffer_free(&path);
}

vmscope_status preload_create(struct preload *preload) {
  struct buffer prefix = {0};
  vmscope_status status = installation_find(LAUNCH_RECORDER, &prefix);
  if (!status) {
    prefix.size -= strlen(LAUNCH_RECORDER);
    name_collector(buffer_string(&prefix));
    /* The loader also expands $LIB and its like. */
    if (strpbrk(buffer_string(&prefix), LAUNCH_SEPARATORS "$"))
      status = make_alias(preload, &prefix);
  }
  if (!status) {
    add_inherited(&preload->value);
    buffer_format(&preload->value, "%s" LAUNCH_RECORDER, buffer_string(&prefix));
    add_hosts(&preload->value, buffer_string(&prefix));
    buffer_string(&preload->value);
    if (preload->value.failed || prefix.failed) status = error_no_memory();
  }
  buffer_free(&prefix);
  preload->file_list = memfd_create(TEMPORARY_FILES_NAME, MFD_CLOEXEC);
  preload->has_file_list = preload->file_list >= 0;
  return status;
}

/* A process that lives on removes its own files when it exits. */
static void remove_temporary_files(int descriptor, bool still_used) {
  char path[LINK_SIZE];
  struct buffer bytes = {0};
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  file_read_whole(path, SIZE_MAX, &bytes);
  struct temporary_file entry;
  for (struct cursor list = cursor_over(bytes.data, bytes.size);
       list.left && cursor_read(&list, &entry, sizeof entry);) {
    struct text name = cursor_take(&list, entry.path_size);
    if (name.size && !name.data[name.size - 1] && !(still_used && kill(entry.pid, 0) == 0))
      temporary_file_remove(&entry, name.data);
  }
  buffer_free(&bytes);
  close(descriptor);
}

void preload_destroy(struct preload *preload, bool still_used) {
  buffer_free(&preload->value);
  if (preload->has_file_list) remove_temporary_files(preload->file_list, still_used);
  preload->has_file_list = false;
  if (!*preload->alias || still_used) return;
  char link[LINK_SIZE];
  name_link(preload, link);
  unlink(link);
  rmdir(preload->alias);
}
