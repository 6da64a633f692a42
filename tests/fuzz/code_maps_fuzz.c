/* Any bytes as this process's jitdump, if they begin as one does, or else as its perf map. The file
 * grows in two steps. */
#include "protocol/code_maps/code_maps.h"
#include "protocol/code_maps/jitdump_format.h"
#include "tests/fuzz/support.h"

#include <stdio.h>
#include <unistd.h>

enum { ADDRESS = 0x1000, SIZE = 16 };

static void add_dump_seed(const char *name) {
  static const char file[] = "tests/programs/shares.js", code[SIZE] = {0x55};
  struct buffer seed = {0};
  struct dump_header header = {DUMP_MAGIC, DUMP_VERSION, sizeof header, .machine = DUMP_MACHINE};
  struct dump_line line = {ADDRESS + 0x40, 5, 3};
  struct dump_lines lines = {{DUMP_LINES, sizeof lines + sizeof line + sizeof file, 0}, ADDRESS, 1};
  struct dump_load load = {
      {DUMP_LOAD, sizeof load + strlen(name) + 1 + SIZE, 0}, .address = ADDRESS, .size = SIZE};
  struct dump_unwinding unwinding = {{DUMP_UNWINDING, sizeof unwinding + SIZE, 0}, .size = SIZE};
  struct dump_move move = {
      {DUMP_MOVE, sizeof move, 0}, .old_address = ADDRESS, .address = ADDRESS + 8, .size = SIZE};
  buffer_add(&seed, &header, sizeof header);
  buffer_add(&seed, &lines, sizeof lines);
  buffer_add(&seed, &line, sizeof line);
  buffer_add(&seed, file, sizeof file);
  buffer_add(&seed, &unwinding, sizeof unwinding);
  buffer_add(&seed, code, sizeof code);
  buffer_add(&seed, &load, sizeof load);
  buffer_add(&seed, name, strlen(name) + 1);
  buffer_add(&seed, code, sizeof code);
  buffer_add(&seed, &move, sizeof move);
  fuzz_add_seed(seed.data, seed.size);
  buffer_free(&seed);
}

void fuzz_prepare(void) {
  static const char map[] =
      "0x1000 10 $lists:map/2\r\n1008 20 TRACE-1$work$3\n\n2000 8 JS:^f a.js:1:2";
  fuzz_add_seed(map, sizeof map - 1);
  add_dump_seed("JS:*arithmetic tests/programs/shares.js:4:20");
  add_dump_seed("JIT$work");
  add_dump_seed("julia_work_12");
  add_dump_seed("instance class [A]B [System.Linq] N.T`1[X]::Run(int32)[PreJIT]");
  add_dump_seed("[JIT] -@@a.rb:3");
}

static uint64_t new_id(void *last) { return ++*(uint64_t *)last; }

static vmscope_status count_bytes(void *total, const struct record *record) {
  *(size_t *)total += record->size;
  return VMSCOPE_OK;
}

static bool check_report(void *unused, const struct buffer *records) {
  (void)unused;
  size_t total = 0;
  fuzz_supply(&(struct text){records->data, records->size}, count_bytes, &total);
  REQUIRE(total == records->size);
  return true;
}

static bool read_memory(void *unused, uint64_t address, void *bytes, size_t size) {
  (void)unused;
  memset(bytes, (int)(address & 0xff), size);
  return address < UINT32_MAX;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  uint64_t last_id = 0;
  struct code_maps_client client = {&last_id, new_id, check_report, .read_memory = read_memory};
  struct code_maps *maps = code_maps_create(0, &client);
  bool is_dump = size >= 2 && memcmp(data, &(uint32_t){DUMP_MAGIC}, 2) == 0;
  char path[64];
  (void)snprintf(path, sizeof path, is_dump ? "/tmp/jit-%d.dump" : "/tmp/perf-%d.map", getpid());
  fuzz_write_file(path, data, size / 2);
  code_maps_poll(maps, CODE_MAPS_SEARCH);
  fuzz_write_file(path, data, size);
  code_maps_poll(maps, CODE_MAPS_LAST);
  code_maps_destroy(maps);
  unlink(path);
  return 0;
}
