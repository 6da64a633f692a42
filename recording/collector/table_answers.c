#include "recording/collector/table_answers.h"

#include "analysis/symbols/binary.h"
#include "analysis/symbols/frame_table.h"
#include "protocol/base/shared_word.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static bool make_table(const struct table_requests *requests, const struct table_request *request,
                       struct buffer *table) {
  uint32_t at = request->record;
  if (at >= TABLE_RECORDS_SIZE) return false;
  struct cursor cursor = cursor_over(requests->records + at, TABLE_RECORDS_SIZE - at);
  struct record_library library;
  cursor_read(&cursor, &library, sizeof library);
  struct binary_identity identity = {.checksum = library.checksum};
  identity.path = cursor_text(&cursor);
  identity.build_id = cursor_text(&cursor);
  struct binary *binary = cursor.failed ? NULL : binary_create(&identity);
  if (!binary) return false;
  binary_locate(binary, request->pid, library.start);
  struct debug_info *debug = binary_debug_info(binary);
  bool is_made = debug && frame_table_make(debug, table);
  binary_destroy(binary);
  return is_made;
}

/* Takes the first slots in a row that have room for `size` bytes, for the rest of the run. */
static bool take_rings(struct table_answers *answers, size_t size) {
  struct arena_slot *slots = answers->arena->slots;
  size_t first = 0;
  for (size_t slot = 0; slot < ARENA_SLOTS; slot++) {
    uint32_t state = SLOT_FREE;
    if (!atomic_compare_exchange_strong(&slots[slot].state, &state, SLOT_CLAIMED)) {
      while (first < slot) slots[first++].state = SLOT_FREE;
      first++;
    } else if ((slot + 1 - first) * ARENA_RING_SPACE >= size) {
      answers->next = arena_ring_offset(first);
      answers->end = arena_ring_offset(slot + 1);
      return true;
    }
  }
  while (first < ARENA_SLOTS) slots[first++].state = SLOT_FREE;
  return false;
}

/* It maps the place, since to write there could pass the limit on the size of files. */
static void place_table(struct table_answers *answers, struct text table,
                        struct table_request *request) {
  struct stat file;
  if ((answers->end - answers->next < table.size && !take_rings(answers, table.size)) ||
      fstat(answers->descriptor, &file) != 0 || answers->next + table.size > (uint64_t)file.st_size)
    return;
  void *place =
      mmap(NULL, table.size, PROT_WRITE, MAP_SHARED, answers->descriptor, (off_t)answers->next);
  if (place == MAP_FAILED) return;
  munmap(memcpy(place, table.data, table.size), table.size);
  request->offset = answers->next;
  request->size = (uint32_t)table.size;
  answers->next += roundup(table.size, (size_t)getpagesize());
}

void table_answers_give(struct table_answers *answers) {
  struct table_requests *requests = &answers->arena->tables;
  for (size_t i = 0; i < TABLE_REQUESTS; i++) {
    struct table_request *request = &requests->entries[i];
    if (request->state != TABLE_ASKED) continue;
    struct buffer table = {0};
    if (make_table(requests, request, &table)) place_table(answers, buffer_text(&table), request);
    buffer_free(&table);
    request->state = TABLE_ANSWERED;
    shared_word_wake(&request->state);
  }
}
