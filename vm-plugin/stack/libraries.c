#include "vm-plugin/stack/libraries.h"

#include "protocol/base/clock.h"
#include "protocol/base/rows.h"
#include "protocol/primitives/recording.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/process/identity.h"
#include "vm-plugin/process/locks.h"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>

static bool is_lock_suspect;

/* Used by one scan at a time. */
static struct library_scratch scratch;
static uint64_t scanned_version; /* of the loader's list and of our streams */

static uint64_t first_address(const struct dl_phdr_info *object) {
  for (size_t i = 0; i < object->dlpi_phnum; i++)
    if (object->dlpi_phdr[i].p_type == PT_LOAD)
      return object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
  return 0;
}

static void announce_gone(void) {
  for (struct library_slot *slot = library_slots; slot < library_slots + LIBRARY_SLOTS; slot++) {
    struct record_library_gone gone = {{sizeof gone, RECORD_LIBRARY_GONE, 0}, slot->start};
    struct dl_find_object object;
    if (!gone.start || _dl_find_object((void *)gone.start, &object) == 0) continue;
    gone.header.time = clock_now();
    if (sinks_announce(&gone.header)) slot->start = 0;
  }
}

static int scan_object(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  size_t *visited = context;
  if ((*visited)++ == 0) {
    uint64_t version = object->dlpi_adds + object->dlpi_subs + output_epoch;
    if (version == scanned_version) return 1;
    scanned_version = version;
    announce_gone();
  }
  struct library library;
  /* The loader lists a library a moment before it can find it by address. */
  if (!library_find(first_address(object), clock_now(), &library, &scratch)) scanned_version = 0;
  return 0;
}

void libraries_distrust_lock(void) { is_lock_suspect = true; }

int libraries_each(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context) {
  return is_lock_suspect ? 0 : dl_iterate_phdr(visit, context);
}

/* Without the loader's list, the handler finds the new libraries that matter. */
static void scan_known(void) {
  static atomic_flag is_busy;
  static uint32_t scanned_epoch;
  while (atomic_flag_test_and_set(&is_busy)) sched_yield();
  announce_gone();
  struct library library;
  for (size_t i = 0; i < LIBRARY_SLOTS && scanned_epoch != output_epoch; i++)
    if (library_slots[i].start)
      library_find(library_slots[i].start, clock_now(), &library, &scratch);
  scanned_epoch = output_epoch;
  atomic_flag_clear(&is_busy);
}

void libraries_scan(void) {
  if (is_lock_suspect)
    scan_known();
  else
    dl_iterate_phdr(scan_object, &(size_t){0});
}

__attribute__((constructor(101))) static void register_scan(void) {
  output_list_libraries = libraries_scan;
}

static int list_object(struct dl_phdr_info *object, size_t size, void *rows) {
  (void)size;
  struct dl_find_object found;
  if (!library_find_object(first_address(object), &found)) return 0;
  rows_add_string(rows, *object->dlpi_name ? object->dlpi_name : process_program);
  rows_add_integer(rows, (intptr_t)found.dlfo_map_start);
  rows_add_integer(rows, (char *)found.dlfo_map_end - (char *)found.dlfo_map_start);
  return 0;
}

vmscope_status recording_libraries(vmscope_rows **result) {
  static const struct column columns[] = {
      {"path", "text"}, {"address", "address"}, {"size", "count"}};
  vmscope_rows *rows = ROWS_CREATE(columns);
  rows_set_title(rows, "Loaded libraries");
  lock(LOCK_UPKEEP); /* a fork by another thread must not inherit the loader's lock */
  libraries_each(list_object, rows);
  unlock(LOCK_UPKEEP);
  if (is_lock_suspect)
    rows_add_note(rows, "The list cannot be read safely in a child of a program with threads.");
  return rows_finish(rows, result);
}
