/* Parses a source map (ECMA-426), which says where each place in a generated file came from. The
 * text is not trusted. Start from {0}. */
#pragma once

#include "protocol/base/buffer.h"

struct original_file {
  char *name;         /* a path, or a URL that is no file's */
  struct buffer text; /* empty if the map does not hold it */
  uint64_t source;    /* these two are for the caller */
  bool was_tried;
};

struct source_map {
  struct buffer segments, files, names;
  size_t size; /* about the memory that it takes */
};

struct original_place {
  struct original_file *file;
  uint32_t line;
  const char *name; /* of what begins exactly there, or NULL */
};

/* `path` is that of the map, or of the file that holds it. Returns NULL, or what is wrong with the
 * map, which must then be freed unused. */
const char *source_map_parse(struct source_map *map, struct text json, struct text path);

/* Lines and columns count from 1. A column of 0 asks for the first place on the line. */
bool source_map_find(const struct source_map *map, uint32_t line, uint32_t column,
                     struct original_place *place);
void source_map_free(struct source_map *map);

/* Appends the path that `url` means in the file at `base`. Another kind of URL stays as it is. */
void source_map_resolve(struct buffer *path, struct text base, struct text url);

/* Appends what a data: URL holds. Returns false if it is damaged. */
bool source_map_unpack(struct buffer *json, struct text url);
