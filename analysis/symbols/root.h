/* The root folder of a process that has other files than we do, as in a container. A root is a
 * descriptor, or OUR_ROOT. It outlasts the process, but keeps no other mount of it alive. */
#pragma once

#include "protocol/base/buffer.h"

#include <sys/types.h>

enum { OUR_ROOT = -1 };

/* OUR_ROOT also if the process has ended, or may not be looked into. */
int root_open(pid_t pid);
void root_close(int root);

/* A file of a root, which is not opened yet. */
struct rooted_file {
  int descriptor;
  char path[32]; /* leads to it from here, until rooted_file_release */
};

/* Symbolic links stay inside the root. Returns false if there is no such file, or for OUR_ROOT. */
bool root_find(int root, const char *path, struct rooted_file *file);
void rooted_file_release(struct rooted_file *file);

/* Appends `path` with its links resolved: in the root if it is there, or else in ours. */
void root_add_real_path(int root, const char *path, struct buffer *real);
