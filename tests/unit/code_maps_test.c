/* A jitdump that is far ahead of a reader that has been asked to pause, and one that a forked child
 * has written to. */
#include "protocol/code_maps/code_maps.h"
#include "protocol/code_maps/jitdump.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { ADDRESS = 0x1000, SIZE = 16, GAP = 300 << 20 };

struct heard {
  uint64_t last_id;
  unsigned loads, removals;
  bool has_note;
};

static uint64_t new_id(void *heard) { return ++((struct heard *)heard)->last_id; }

static bool report_and_pause(void *context, const struct buffer *records) {
  static const char note[] = "faster than it could be stored has no name: 1 in";
  struct heard *heard = context;
  uint32_t kind = ((const struct record *)records->data)->kind;
  heard->loads += kind == RECORD_FUNCTION;
  heard->removals += kind == RECORD_CODE_REMOVE;
  heard->has_note |= memmem(records->data, records->size, note, sizeof note - 1) != NULL;
  return false;
}

static bool read_nothing(void *unused, uint64_t address, void *bytes, size_t size) {
  (void)unused, (void)address, (void)bytes, (void)size;
  return false;
}

static void append(int file, const void *bytes, size_t size) {
  assert_int_equal(write(file, bytes, size), size);
}

static void append_load(int file) {
  static const char name_and_code[2 + SIZE] = "f";
  struct dump_load load = {
      {DUMP_LOAD, sizeof load + sizeof name_and_code, 0}, .address = ADDRESS, .size = SIZE};
  append(file, &load, sizeof load);
  append(file, name_and_code, sizeof name_and_code);
}

/* One load is read in time. Another takes its place, and a sparse record follows that. */
static struct heard read_late(bool is_temporary) {
  struct heard heard = {0};
  char path[64];
  (void)snprintf(path, sizeof path, "/tmp/jit-%d.dump", getpid());
  int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  struct code_maps *maps = code_maps_create(
      0, &(struct code_maps_client){&heard, new_id, report_and_pause, .read_memory = read_nothing});
  if (is_temporary) code_maps_add_temporary(maps, path);
  struct dump_header header = {DUMP_MAGIC, DUMP_VERSION, sizeof header, .machine = DUMP_MACHINE};
  append(file, &header, sizeof header);
  append_load(file);
  code_maps_poll(maps, CODE_MAPS_SEARCH);
  append_load(file);
  append(file, &(struct dump_prefix){DUMP_UNWINDING, GAP, 0}, sizeof(struct dump_prefix));
  assert_int_equal(ftruncate(file, lseek(file, 0, SEEK_CUR) + GAP), 0);
  code_maps_poll(maps, 0);
  code_maps_destroy(maps);
  close(file);
  unlink(path);
  return heard;
}

static void our_file_loses_its_oldest_entries_and_no_stale_name_stays(void **unused) {
  (void)unused;
  struct heard heard = read_late(true);
  assert_int_equal(heard.loads, 1);
  assert_int_equal(heard.removals, 1);
  assert_true(heard.has_note);
}

static void the_users_file_loses_nothing(void **unused) {
  (void)unused;
  struct heard heard = read_late(false);
  assert_int_equal(heard.loads, 2);
  assert_false(heard.has_note);
}

/* As CPython writes it. */
static void add_function(struct buffer *file, uint64_t index) {
  static const char table[SIZE] = "\1\x1b\3;\xc4\xff\xff\xff", rest[] = "py::f:/a.py\0UH\x89\xe5";
  uint64_t time = UINT64_C(34000000000000) + index, address = UINT64_C(0x7f0000000000) + 16 * index;
  struct dump_unwinding unwinding = {
      {DUMP_UNWINDING, sizeof unwinding + SIZE, time}, SIZE, 4, SIZE};
  struct dump_load load = {
      {DUMP_LOAD, sizeof load + sizeof rest, time}, 700, 700, address, address, 5, index};
  buffer_add(file, &unwinding, sizeof unwinding);
  buffer_add(file, table, sizeof table);
  buffer_add(file, &load, sizeof load);
  buffer_add(file, rest, sizeof rest);
}

/* The child writes out its copy of the stream's buffer, which may begin at any byte. */
static void bytes_that_a_forked_child_has_repeated_are_passed_over(void **unused) {
  (void)unused;
  enum { COUNT = 5, AT_FORK = 3 };
  struct buffer before = {0}, file = {0};
  for (uint64_t i = 1; i <= AT_FORK; i++) add_function(&before, i);
  for (size_t flushed = 0; flushed < before.size; flushed++) {
    struct dump_header header = {DUMP_MAGIC, DUMP_VERSION, sizeof header, .pid = 700};
    buffer_reset(&file);
    buffer_add(&file, &header, sizeof header);
    buffer_add(&file, before.data, before.size);
    buffer_add(&file, before.data + flushed, before.size - flushed);
    for (uint64_t i = AT_FORK + 1; i <= COUNT; i++) add_function(&file, i);
    struct jitdump dump = {0};
    unsigned found = 0;
    for (size_t at = 0; at < file.size;) {
      struct jitdump_record record =
          jitdump_next(&dump, (struct text){file.data + at, file.size - at});
      assert_true(record.kind == JITDUMP_LOAD || record.kind == JITDUMP_NOTHING);
      if (record.kind == JITDUMP_LOAD) found |= 1U << (record.load.address / 16 % 16 - 1);
      at += record.size;
    }
    assert_int_equal(found, (1U << COUNT) - 1);
    jitdump_free(&dump);
  }
  buffer_free(&before);
  buffer_free(&file);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(our_file_loses_its_oldest_entries_and_no_stale_name_stays),
      cmocka_unit_test(the_users_file_loses_nothing),
      cmocka_unit_test(bytes_that_a_forked_child_has_repeated_are_passed_over)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
