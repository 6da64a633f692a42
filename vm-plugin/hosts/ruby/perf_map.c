#include "vm-plugin/hosts/ruby/perf_map.h"

#include "vm-plugin/hosts/ruby/yjit.h"
#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/patch.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAP_PREFIX "/tmp/perf-"
#define GREETING "YJIT perf map: " MAP_PREFIX

enum { NO_FILE = INT32_MAX - 1, PATH_SIZE = 32 };

static bool is_expected;
static _Atomic bool is_greeting_next;

/* A JIT writes under the VM's lock, and a line in several parts. */
static char line[LOAD_MAX_NAME];
static size_t line_size;

void perf_map_expect(void) {
  code_map_expect_queue();
  is_expected = true;
}

static bool is_map(const char *path) {
  char map[PATH_SIZE];
  if (!is_expected || strncmp(path, MAP_PREFIX, strlen(MAP_PREFIX)) != 0) return false;
  (void)snprintf(map, sizeof map, MAP_PREFIX "%d.map", getpid());
  return strcmp(path, map) == 0;
}

static void take_line(void) {
  char *rest;
  line[line_size] = '\0';
  uint64_t address = strtoull(line, &rest, 16), size = strtoull(rest, &rest, 16);
  if (*rest++ != ' ') return;
  if (*rest == '[') yjit_add_block(address, size);
  code_map_queue_load(address, size, text_of(rest), NULL);
}

/* Only the Rust in Ruby calls open64 by this name. */
static int open_instead(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return flags & O_APPEND && is_map(path) ? NO_FILE : open64(path, flags, mode);
}

static int close_instead(int descriptor) { return descriptor == NO_FILE ? 0 : close(descriptor); }

/* YJIT removes the file as it starts, and then tells of it. */
static int unlink_instead(const char *path) {
  if (!is_map(path) || yjit_has_blocks()) return unlink(path);
  is_greeting_next = true;
  return 0;
}

static ssize_t write_instead(int descriptor, const char *bytes, size_t size) {
  if (is_greeting_next && descriptor == STDOUT_FILENO &&
      text_has_prefix((struct text){bytes, size}, GREETING)) {
    is_greeting_next = false;
    return (ssize_t)size;
  }
  if (descriptor != NO_FILE) return write(descriptor, bytes, size);
  for (const char *at = bytes; at < bytes + size; at++) {
    if (*at != '\n' && line_size < sizeof line - 1) line[line_size++] = *at;
    if (*at != '\n') continue;
    take_line();
    line_size = 0;
  }
  return (ssize_t)size;
}

bool perf_map_divert(const struct runtime_library *ruby) {
  return patch_import(ruby, "write", write_instead) && patch_import(ruby, "close", close_instead) &&
         patch_import(ruby, "unlink", unlink_instead) && patch_import(ruby, "open64", open_instead);
}
