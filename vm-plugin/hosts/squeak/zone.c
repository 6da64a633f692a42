#include "vm-plugin/hosts/squeak/zone.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/map.h"
#include "vm-plugin/hosts/squeak/objects.h"
#include "vm-plugin/kit/code.h"
#include "vm-plugin/kit/host.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { PROLOG_SHIFT = 20 };

/* One of the image's reports, and the zone that is being made from it. */
struct zone_update {
  const struct constituent *constituents;
  size_t count;
  size_t first_method; /* the index after 'methodZoneBase' */
  struct zone *zone;
  size_t *sources; /* which of those each of the zone's entries is */
};

static bool is_named(const struct constituent *constituent, const char *name) {
  return !constituent->is_method && text_equals(constituent->name, text_of(name));
}

static vmscope_status check_shape(struct zone_update *update) {
  const struct constituent *all = update->constituents;
  size_t count = update->count;
  for (size_t i = count; i-- > 0;)
    if (is_named(&all[i], "methodZoneBase")) update->first_method = i + 1;
  if (count < 4 || !is_named(&all[0], "CogCode") || !update->first_method ||
      !is_named(&all[count - 2], "CCFree") || !is_named(&all[count - 1], "CCEnd"))
    return error_set(VMSCOPE_INVALID,
                     "Cog's code must have the entries CogCode, methodZoneBase, CCFree and CCEnd");
  for (size_t i = 1; i < count; i++)
    if (all[i].address < all[i - 1].address)
      return error_set(VMSCOPE_INVALID, "entry %zu of Cog's code is out of order", i + 1);
  if (!memory_is_readable(all[0].address, all[count - 2].address - all[0].address))
    return error_set(VMSCOPE_INVALID, "Cog's code at 0x%" PRIx64 " cannot be read", all[0].address);
  return VMSCOPE_OK;
}

/* A method ends in a map, which is written backwards from its last byte and closed by a zero. */
static uint64_t end_of_instructions(const struct zone_entry *entry) {
  const char *closing = memrchr((const char *)entry->code, 0, entry->end - entry->code);
  return closing && (uintptr_t)closing > entry->code ? (uintptr_t)closing : entry->end;
}

/* Primitive 253 gives no sizes and leaves freed code out, so the next entry is only a limit. */
static bool read_header(struct zone_entry *entry, const struct constituent *constituent) {
  struct cog_header *header = &entry->header;
  if (entry->end - entry->start <= sizeof *header) return false;
  memcpy(header, (const void *)entry->start, sizeof *header);
  if (header->size <= sizeof *header || header->size > entry->end - entry->start) return false;
  if (constituent->method && header->method != constituent->method) return false;
  entry->kind = constituent->is_method ? ZONE_METHOD : ZONE_CACHE;
  entry->code = entry->start + sizeof *header;
  entry->end = entry->start + header->size;
  if (constituent->is_method) entry->end = end_of_instructions(entry);
  return true;
}

/* A block that is code of its own counts as its method. */
static struct text function_name(struct text name) {
  struct text block = text_of("[] in ");
  if (name.size <= block.size || memcmp(name.data, block.data, block.size) != 0) return name;
  return (struct text){name.data + block.size, name.size - block.size};
}

static vmscope_status read_entries(struct zone_update *update) {
  struct zone *zone = update->zone;
  for (size_t i = 1; i < update->count - 2; i++) {
    const struct constituent *at = &update->constituents[i];
    uint64_t limit = at[1].address;
    if (i + 1 == update->first_method || limit == at->address) continue;
    struct zone_entry *entry = &zone->entries[zone->count];
    *entry = (struct zone_entry){.start = at->address, .code = at->address, .end = limit};
    if (i >= update->first_method && !read_header(entry, at))
      return error_set(VMSCOPE_INVALID, "%.*s is not at 0x%" PRIx64 ", or has an unknown header",
                       (int)at->name.size, at->name.data, at->address);
    if (entry->end - entry->code > CODE_MAX_SIZE)
      return error_set(VMSCOPE_INVALID, "%.*s is too large", (int)at->name.size, at->name.data);
    entry->function = function_of_name(function_name(at->name));
    entry->key = hash_bytes(entry->end - entry->code, at->name.data, at->name.size);
    for (size_t mark = 0; mark < at->mark_count; mark++)
      entry->key = hash_word(entry->key, at->marks[mark].address - at->address);
    update->sources[zone->count++] = (size_t)(at - update->constituents);
  }
  return VMSCOPE_OK;
}

/* A mark follows a send or a branch, so its range runs from the mark before it. Bytecodes go by the
 * numbers that a listing in the image gives them, from 1. */
static void add_regions(struct code_writer *writer, const struct zone_entry *entry,
                        const struct constituent *method) {
  uint64_t at = entry->start + (entry->header.flags >> PROLOG_SHIFT), done = 0;
  if (at <= entry->code || at >= entry->end) {
    code_writer_add_region(writer, 0, VMSCOPE_REGION_BODY, "frameless method");
    return;
  }
  code_writer_add_region(writer, 0, VMSCOPE_REGION_PROLOG, "prolog");
  char name[80];
  for (const struct zone_mark *mark = method->marks; mark < method->marks + method->mark_count;
       mark++) {
    uint64_t last = mark->offset + 1;
    if (mark->address <= at || mark->address >= entry->end || last < done) continue;
    if (!done)
      (void)snprintf(name, sizeof name, "bytecodes up to %" PRIu64, last);
    else if (last > done + 1)
      (void)snprintf(name, sizeof name, "bytecodes %" PRIu64 "-%" PRIu64, done + 1, last);
    else
      (void)snprintf(name, sizeof name, "bytecode %" PRIu64, last);
    code_writer_add_region(writer, (uint32_t)(at - entry->code), VMSCOPE_REGION_BODY, name);
    at = mark->address;
    done = last;
  }
  const char *blocks = entry->header.blocks_offset ? ", and blocks" : "";
  if (done)
    (void)snprintf(name, sizeof name, "bytecodes from %" PRIu64 "%s", done + 1, blocks);
  else
    (void)snprintf(name, sizeof name, "all bytecodes%s", blocks);
  code_writer_add_region(writer, (uint32_t)(at - entry->code), VMSCOPE_REGION_BODY, name);
}

static vmscope_status add(struct zone_entry *entry, const struct constituent *source,
                          uint64_t time) {
  struct code_writer writer = {0};
  struct record_code code = {.header.time = time,
                             .address = entry->code,
                             .begins.function = entry->function,
                             .category = CATEGORY_JIT};
  record_add_function(&writer.records, (struct record_function){.id = entry->function},
                      function_name(source->name), text_of(""));
  if (entry->kind == ZONE_METHOD) add_regions(&writer, entry, source);
  if (entry->kind != ZONE_TRAMPOLINE) {
    code_writer_add_frame(&writer, code.begins);
    code_writer_end_span(&writer, 0);
  }
  entry->id =
      code_report(&writer, code, source->name, code_bytes(entry->code, entry->end - entry->code));
  code_writer_free(&writer);
  return entry->id ? VMSCOPE_OK : error_no_memory();
}

static uint64_t match_key(const struct zone_entry *entry, bool was_compacted) {
  return was_compacted && entry->kind != ZONE_TRAMPOLINE ? entry->key
                                                         : hash_word(entry->key, entry->start);
}

/* Code that was there before keeps its id, so that a method that moved stays one row. The rest of
 * the old code is removed. Entries that look alike are paired in order. */
static void inherit(struct zone *zone, struct zone *old, bool was_compacted) {
  struct map waiting = {0};
  for (struct zone_entry *entry = old->entries; entry < old->entries + old->count; entry++) {
    uint64_t key = match_key(entry, was_compacted);
    while (map_get(&waiting, key)) key++;
    if (entry->id) map_put_pointer(&waiting, key, entry);
  }
  for (struct zone_entry *entry = zone->entries; entry < zone->entries + zone->count; entry++) {
    struct zone_entry *before;
    uint64_t key = match_key(entry, was_compacted);
    while ((before = map_get_pointer(&waiting, key)) && !before->id) key++;
    if (!before) continue;
    entry->id = before->id;
    entry->was_sampled = before->was_sampled;
    before->id = 0;
  }
  map_free(&waiting);
  for (size_t i = 0; i < old->count; i++)
    if (old->entries[i].id) vmscope_code_remove(old->entries[i].id);
}

static vmscope_status report_changes(const struct zone_update *update, struct zone *old) {
  struct zone *zone = update->zone;
  bool was_compacted = old && old->compactions != zone->compactions;
  if (old) inherit(zone, old, was_compacted);
  vmscope_status status = VMSCOPE_OK;
  for (size_t i = 0; i < zone->count && !status; i++) {
    struct zone_entry *entry = &zone->entries[i];
    bool may_have_moved = was_compacted && entry->kind != ZONE_TRAMPOLINE;
    if (entry->id && may_have_moved && vmscope_code_move(entry->id, (const void *)entry->code))
      entry->id = 0; /* code that moved before it has taken its old place */
    if (entry->id && entry->was_sampled) vmscope_code_change(entry->id); /* Cog links sends */
    entry->was_sampled = false;
    const struct constituent *source = &update->constituents[update->sources[i]];
    if (!entry->id) status = add(entry, source, old && !was_compacted ? old->time : 0);
  }
  if (was_compacted)
    report_note(
        "cog compaction",
        "Cog has compacted its code. A sample in code that had moved, or was new, and was "
        "not yet reported is in (unknown) code, and its function is (uncertain code) unless "
        "the stack names it.");
  return status;
}

static void install(const struct zone_update *update) {
  const struct constituent *all = update->constituents;
  update->zone->time = clock_now();
  zone_bounds.start = all[0].address;
  zone_bounds.methods = all[update->first_method - 1].address;
  zone_bounds.free = all[update->count - 2].address;
  zone_bounds.end = all[update->count - 1].address;
  free(atomic_exchange(&zone_reported, update->zone));
}

vmscope_status zone_report(const struct constituent *constituents, size_t count,
                           int64_t compactions) {
  struct zone_update update = {.constituents = constituents, .count = count};
  vmscope_status status = check_shape(&update);
  if (status) return status;
  update.zone = calloc(1, sizeof *update.zone + count * sizeof *update.zone->entries);
  update.sources = calloc(count, sizeof *update.sources);
  status = update.zone && update.sources ? read_entries(&update) : error_no_memory();
  if (status) {
    free(update.zone);
  } else {
    update.zone->compactions = compactions;
    status = report_changes(&update, zone_reported);
    install(&update);
  }
  free(update.sources);
  return status;
}
