#include "tests/unit/scene.h"

#include "analysis/profile/profile.h"
#include "analysis/symbols/elf_file.h"

#include <dirent.h>
#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

struct scene scene;

int scene_set_up(void **state) {
  (void)state;
  scene = (struct scene){.directory = "/tmp/vmscope-test-XXXXXX"};
  assert_non_null(mkdtemp(scene.directory));
  (void)snprintf(scene.path, sizeof scene.path, "%s/profile", scene.directory);
  assert_ok(builder_create(scene.path, false, &scene.builder));
  assert_ok(builder_open_stream(scene.builder, &scene.stream));
  return 0;
}

static size_t walk_files(bool remove) {
  DIR *directory = opendir(scene.directory);
  size_t count = 0;
  for (const struct dirent *entry; directory && (entry = readdir(directory));) {
    if (entry->d_type == DT_DIR) continue;
    count++;
    if (remove) unlinkat(dirfd(directory), entry->d_name, 0);
  }
  if (directory) closedir(directory);
  return count;
}

size_t scene_file_count(void) { return walk_files(false); }

int scene_tear_down(void **state) {
  (void)state;
  builder_destroy(scene.builder);
  buffer_free(&scene.records);
  buffer_free(&scene.answer);
  walk_files(true);
  return rmdir(scene.directory);
}

const char *scene_file(const char *name) {
  static char paths[4][256];
  static size_t turn;
  char *path = paths[turn++ % 4];
  (void)snprintf(path, sizeof *paths, "%s/%s", scene.directory, name);
  return path;
}

vmscope_status scene_supply(void *unused, record_visitor *visit, void *context) {
  (void)unused;
  vmscope_status status = VMSCOPE_OK;
  for (size_t at = 0; status == VMSCOPE_OK && at < scene.records.size;) {
    const struct record *record = (const struct record *)(scene.records.data + at);
    status = visit(context, record);
    at += record->size;
  }
  return status;
}

void scene_send(void) {
  assert_ok(scene_supply(NULL, builder_add, scene.stream));
  buffer_reset(&scene.records);
}

void scene_commit(void) {
  scene_send();
  assert_ok(builder_commit(scene.builder));
}

void scene_finish(void) {
  scene_send();
  assert_ok(builder_finish(scene.builder));
}

static int add_row(void *unused, int count, char **values, char **names) {
  (void)unused, (void)names;
  if (scene.answer.size) buffer_add_string(&scene.answer, ";");
  for (int i = 0; i < count; i++)
    buffer_format(&scene.answer, "%s%s", i ? "," : "", values[i] ? values[i] : "");
  return 0;
}

const char *ask_handle(int64_t profile, const char *sql) {
  struct profile *open;
  assert_ok(profile_acquire(profile, &open));
  buffer_reset(&scene.answer);
  if (sqlite3_exec(open->database, sql, add_row, NULL, NULL) != SQLITE_OK)
    fail_msg("%s", sqlite3_errmsg(open->database));
  profile_release(open);
  return buffer_string(&scene.answer);
}

const char *ask_file(const char *path, const char *sql) {
  int64_t profile;
  assert_ok(analysis_open(path, &profile));
  const char *answer = ask_handle(profile, sql);
  assert_ok(analysis_close(profile));
  return answer;
}

void make_record(const void *fixed, size_t size, const char *first, const char *second) {
  size_t begin = record_begin(&scene.records, fixed, size);
  if (first) record_add_text(&scene.records, text_of(first));
  if (second) record_add_text(&scene.records, text_of(second));
  record_end(&scene.records, begin);
}

void make_function(uint64_t id, const char *name, const char *file, uint64_t source) {
  MAKE(record_function, name, file, {0, RECORD_FUNCTION, 1}, id, source, 1, 9, 0);
}

void make_code_with(struct record_code code, const char *name, struct text bytes,
                    const struct position *stack, uint16_t depth) {
  code.header.kind = RECORD_CODE;
  code.span_count = depth > 0;
  size_t begin = record_begin(&scene.records, &code, sizeof code);
  record_add_text(&scene.records, text_of(name));
  record_add_text(&scene.records, bytes);
  if (depth > 0) {
    buffer_add(&scene.records, &(struct span){4, depth, 1}, sizeof(struct span));
    buffer_add(&scene.records, stack, depth * sizeof *stack);
    buffer_add(&scene.records, stack, sizeof *stack);
    record_add_text(&scene.records, text_of("ADD"));
    record_add_text(&scene.records, text_of("int ADD"));
  }
  record_end(&scene.records, begin);
}

void make_code(uint64_t time, uint64_t id, const char *name, uint64_t address, size_t size) {
  char nops[4096];
  make_code_with((struct record_code){.header.time = time, .id = id, .address = address}, name,
                 (struct text){memset(nops, 0x90, size), size}, NULL, 0);
}

void make_update(enum record_kind kind, uint64_t time, uint64_t id, uint64_t address,
                 struct text bytes) {
  struct record_code_update update = {{0, kind, time}, id, address};
  size_t begin = record_begin(&scene.records, &update, sizeof update);
  if (bytes.size) record_add_text(&scene.records, bytes);
  record_end(&scene.records, begin);
}

void make_stack(uint64_t time, const struct frame *frames, uint16_t count) {
  struct record_sample sample = {{0, RECORD_SAMPLE, time}, MILLISECOND, 0, 7, 0, count};
  size_t begin = record_begin(&scene.records, &sample, sizeof sample);
  buffer_add(&scene.records, frames, count * sizeof *frames);
  record_end(&scene.records, begin);
}

void make_sample(uint64_t time, uint64_t address) {
  MAKE_STACK(time, {address, 0, FRAME_ADDRESS, 0});
}

void make_library(uint64_t time, uint64_t address, const char *path) {
  struct dl_find_object found;
  assert_int_equal(_dl_find_object((void *)address, &found), 0);
  const char *own = found.dlfo_link_map->l_name[0] ? found.dlfo_link_map->l_name : "/proc/self/exe";
  struct elf_file *file = elf_file_open(own);
  assert_non_null(file);
  const void *build_id;
  ssize_t size = dwelf_elf_gnu_build_id(file->elf, &build_id);
  assert_true(size > 0);
  struct record_library library = {{0, RECORD_LIBRARY, time},
                                   (uint64_t)found.dlfo_map_start,
                                   (uint64_t)found.dlfo_map_end,
                                   found.dlfo_link_map->l_addr,
                                   0};
  size_t begin = record_begin(&scene.records, &library, sizeof library);
  record_add_text(&scene.records, text_of(path ? path : own));
  record_add_text(&scene.records, (struct text){build_id, (size_t)size});
  record_add_text(&scene.records, text_of(NULL));
  record_end(&scene.records, begin);
  elf_file_close(file);
}

void make_everything(uint32_t pid) {
  uint64_t native = (uint64_t)zlibVersion, base = 0x1000 * (uint64_t)pid;
  MAKE(record_process, "vm", "vm a.lua", {0, RECORD_PROCESS, 1}, pid, 1, .real_time = 1000);
  MAKE(record, "vm", "test", 0, RECORD_PROPERTY, 1);
  MAKE(record, "caveat", "Mind.", 0, RECORD_NOTE, 1);
  MAKE(record_thread, "main", NULL, {0, RECORD_THREAD, 1}, 7, 0);
  make_library(1, native, NULL);
  MAKE(record_symbol, "", NULL, {0, RECORD_SYMBOL, 1}, native, 0, CATEGORY_GC, 0);
  MAKE(record_source, "return 1", NULL, {0, RECORD_SOURCE, 1}, 3);
  make_function(pid + 100, pid % 2 ? "odd" : "even", "a.lua", 3);
  make_function(11, "inner", "a.lua", 3);
  struct position stack[] = {{11, 2, 2}, {pid + 100, 5, 6}};
  make_code_with((struct record_code){{0, 0, 2}, 1, 0, base, .begins = stack[1]}, "trace",
                 text_of("\x90\x90\x90\x90\xe9\x17\x01\x01\x01"), stack, 2);
  make_update(RECORD_CODE_CHANGE, 3, 1, 0, text_of("\x90\x90\x90\x90\xe9\x17\x01\x01\x02"));
  make_update(RECORD_CODE_MOVE, 20, 1, base + 0x100, text_of(NULL));
  make_update(RECORD_CODE_REMOVE, 30, 1, 0, text_of(NULL));
  MAKE(record_event, "NYI", NULL, {0, RECORD_EVENT, 4}, stack[0], stack[1], EVENT_ABORT, 0);
  MAKE(record_labels, "route", "/", {0, RECORD_LABELS, 4}, 5, 1, 0);
  MAKE(record_sample, NULL, NULL, {0, RECORD_SAMPLE, 9}, 1, 5, 7, CATEGORY_GC, 0);
  make_sample(5, base);
  make_sample(10, base + 4);
  make_sample(11, 0x42);
  make_sample(21, base + 0x104);
  MAKE_STACK(22, {native, 0, FRAME_ADDRESS, 0}, {11, 3, FRAME_GUEST, 0}, {0, 1, FRAME_CUT, 0});
  MAKE(record_totals, NULL, NULL, {0, RECORD_TOTALS, 40}, {.rate = 1000, .taken = 6});
}
