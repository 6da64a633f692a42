#include "vm-plugin/hosts/squeak/constituents.h"

#include "protocol/base/error.h"
#include "vm-plugin/hosts/squeak/values.h"
#include "vm-plugin/hosts/squeak/vm.h"
#include "vm-plugin/hosts/squeak/zone.h"
#include "vm-plugin/kit/host.h"

#include <stdio.h>
#include <stdlib.h>

enum { NAME, METHOD, WHERE, ENTRY_SIZE };

static bool read_number(reference object, uint64_t *number) {
  int64_t integer = -1;
  bool is_number = integer_from_object(object, &integer) && integer >= 0;
  *number = (uint64_t)integer;
  return is_number;
}

/* Cog leaves nil in the slots that it could not trim off the end. */
static bool read_map(reference map, struct constituent *constituent, struct buffer *marks) {
  int64_t size = array_size(map);
  for (int64_t i = 1; i + 1 < size && PROXY(FETCH, i, map) != PROXY(NIL); i += 2) {
    struct zone_mark mark;
    if (!read_number(PROXY(FETCH, i, map), &mark.address) ||
        !read_number(PROXY(FETCH, i + 1, map), &mark.offset))
      return false;
    buffer_add(marks, &mark, sizeof mark);
    constituent->mark_count++;
  }
  return read_number(size > 0 ? PROXY(FETCH, 0, map) : map, &constituent->address);
}

static bool read_entry(reference entries, int64_t first, struct constituent *constituent,
                       struct buffer *marks) {
  reference method = PROXY(FETCH, first + METHOD, entries);
  constituent->is_method = method != PROXY(NIL);
  if (constituent->is_method && squeak.heap == HEAP_SPUR) constituent->method = (uint64_t)method;
  return text_from_object(PROXY(FETCH, first + NAME, entries), &constituent->name) &&
         constituent->name.size &&
         read_map(PROXY(FETCH, first + WHERE, entries), constituent, marks);
}

static vmscope_status read_all(reference entries, struct constituent *constituents, size_t count,
                               struct buffer *marks) {
  for (size_t i = 0; i < count; i++)
    if (!read_entry(entries, (int64_t)i * ENTRY_SIZE, &constituents[i], marks))
      return error_set(VMSCOPE_INVALID, "entry %zu of Cog's code lacks a name or an address",
                       i + 1);
  if (marks->failed) return error_no_memory();
  for (size_t i = 0, used = 0; marks->data && i < count; used += constituents[i++].mark_count)
    constituents[i].marks = (const struct zone_mark *)marks->data + used;
  return VMSCOPE_OK;
}

/* The image reports from a background process, where no user would see an error. So it becomes a
 * note. */
static void note_failure(vmscope_status status) {
  static bool is_noted;
  char text[400];
  (void)snprintf(text, sizeof text, "Cog's code could not be taken in: %s.", vmscope_error());
  if (status || is_noted) report_note("cog report", status ? text : "");
  is_noted = status;
}

vmscope_status constituents_report(reference entries, reference compactions) {
  int64_t size = array_size(entries), compaction_count;
  if (size <= 0 || size % ENTRY_SIZE || !integer_from_object(compactions, &compaction_count))
    return error_set(VMSCOPE_INVALID, "Cog's code must be an Array with three elements for each "
                                      "entry, and the count of compactions an Integer");
  size_t count = (size_t)size / ENTRY_SIZE;
  struct constituent *constituents = calloc(count, sizeof *constituents);
  struct buffer marks = {0};
  vmscope_status status =
      constituents ? read_all(entries, constituents, count, &marks) : error_no_memory();
  if (!status) status = zone_report(constituents, count, compaction_count);
  buffer_free(&marks);
  free(constituents);
  note_failure(status);
  return status;
}
