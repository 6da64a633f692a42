#include "protocol/code_maps/loaded.h"

#include "protocol/base/containers.h"

#include <search.h>
#include <stdlib.h>

enum { COMPARED_SIZE = 1024 }; /* on each side of an overlap */

struct loaded_part {
  uint64_t start, end;
  struct loaded_code *code;
  LIST_ENTRY(loaded_part) link;
};

static int compare_parts(const void *first, const void *second) {
  const struct loaded_part *a = first, *b = second;
  return a->end <= b->start ? -1 : b->end <= a->start ? 1 : 0;
}

static struct loaded_part *find_part(const struct loaded_set *set, uint64_t start, uint64_t end) {
  struct loaded_part **found =
      tfind(&(struct loaded_part){.start = start, .end = end}, &set->parts, compare_parts);
  return found ? *found : NULL;
}

struct loaded_code *loaded_find(const struct loaded_set *set, uint64_t address, uint64_t size) {
  const struct loaded_part *part = find_part(set, address, address + size);
  return part ? part->code : NULL;
}

static void add_part(struct loaded_set *set, struct loaded_code *code, uint64_t start,
                     uint64_t end) {
  struct loaded_part *part = start < end ? malloc(sizeof *part) : NULL;
  if (!part) return;
  *part = (struct loaded_part){.start = start, .end = end, .code = code};
  if (tsearch(part, &set->parts, compare_parts))
    LIST_INSERT_HEAD(&code->parts, part, link);
  else
    free(part);
}

static void remove_part(struct loaded_set *set, struct loaded_part *part) {
  tdelete(part, &set->parts, compare_parts);
  LIST_REMOVE(part, link);
  free(part);
}

static void remove_parts(struct loaded_set *set, struct loaded_code *code) {
  for (struct loaded_part *part = LIST_FIRST(&code->parts), *next; part; part = next) {
    next = LIST_NEXT(part, link);
    remove_part(set, part);
  }
}

bool loaded_is_alike(const char *first, const char *second, size_t size) {
  size_t equal = 0;
  for (size_t i = 0; i < size; i++) equal += first[i] == second[i];
  return equal * 4 >= size * 3;
}

/* Code that has lost its start is more likely dead, and gets no benefit of the doubt. */
static bool is_intact(const struct code_maps_client *client, const struct loaded_code *code,
                      bool has_start, uint64_t start, uint64_t size) {
  char now[COMPARED_SIZE];
  if (!size) return true;
  if (!client->read_memory(client->context, start, now, size)) return has_start;
  const char *before = code->bytes + (start - code->address);
  return has_start ? loaded_is_alike(before, now, size) : memcmp(before, now, size) == 0;
}

/* Takes the range out of `part`. Returns whether its code lives on. */
static bool cut(struct loaded_set *set, const struct code_maps_client *client,
                struct loaded_part *part, uint64_t start, uint64_t end) {
  struct loaded_part old = *part;
  struct loaded_code *code = old.code;
  remove_part(set, part);
  if (code->is_whole) return false;
  add_part(set, code, old.start, start);
  add_part(set, code, end, old.end);
  bool has_start = loaded_find(set, code->address, 1) == code;
  uint64_t before = old.start < start ? minimum(start - old.start, COMPARED_SIZE) : 0;
  uint64_t after = end < old.end ? minimum(old.end - end, COMPARED_SIZE) : 0;
  return !LIST_EMPTY(&code->parts) && is_intact(client, code, has_start, start - before, before) &&
         is_intact(client, code, has_start, end, after);
}

uint64_t loaded_make_room(struct loaded_set *set, const struct code_maps_client *client,
                          uint64_t address, uint64_t size, uint64_t time) {
  for (struct loaded_part *part; (part = find_part(set, address, address + size));) {
    struct loaded_code *code = part->code;
    if (code->time > time) time = code->time;
    if (cut(set, client, part, address, address + size)) continue;
    struct record_code_update removal = {{sizeof removal, RECORD_CODE_REMOVE, time}, code->id, 0};
    client->report(client->context, &(struct buffer){(char *)&removal, .size = sizeof removal});
    remove_parts(set, code);
    free(code);
  }
  return time;
}

static void place(struct loaded_set *set, struct loaded_code *code) {
  add_part(set, code, code->address, code->address + code->size);
  if (LIST_EMPTY(&code->parts)) free(code);
}

void loaded_add(struct loaded_set *set, struct loaded_code code, const char *bytes) {
  size_t size = code.is_whole ? 0 : code.size;
  struct loaded_code *kept = malloc(sizeof *kept + size);
  if (!kept) return;
  *kept = code;
  kept->bytes = memcpy(kept + 1, bytes, size);
  LIST_INIT(&kept->parts);
  place(set, kept);
}

uint64_t loaded_move(struct loaded_set *set, const struct code_maps_client *client,
                     struct loaded_code *code, uint64_t address, uint64_t time) {
  remove_parts(set, code);
  code->address = address;
  code->time = time = loaded_make_room(set, client, address, code->size, time);
  place(set, code);
  return time;
}

static void free_part(void *item) {
  struct loaded_part *part = item;
  LIST_REMOVE(part, link);
  if (LIST_EMPTY(&part->code->parts)) free(part->code);
  free(part);
}

void loaded_free(struct loaded_set *set) {
  tdestroy(set->parts, free_part);
  set->parts = NULL;
}
