#include "tests/fuzz/support.h"

#include "protocol/base/cells.h"
#include "protocol/base/hash.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerInitialize(const int *count, char ***words);
int LLVMFuzzerInitialize(const int *count, char ***words) {
  (void)count, (void)words;
  fuzz_prepare();
  return 0;
}

void fuzz_require(bool holds, const char *text) {
  if (holds) return;
  fprintf(stderr, "failed: %s (last error: %s)\n", text, vmscope_error());
  abort();
}

void fuzz_write_file(const char *path, const void *data, size_t size) {
  FILE *file = fopen(path, "wb");
  REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

void fuzz_add_seed(const void *data, size_t size) {
  const char *folder = getenv("FUZZ_SEEDS");
  if (!folder) return;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/seed-%" PRIx64, folder, hash_bytes(0, data, size));
  fuzz_write_file(path, data, size);
}

static void remove_scratch(void) { unlink(fuzz_scratch_path()); }

const char *fuzz_scratch_path(void) {
  static char path[] = "/tmp/vmscope-fuzz-XXXXXX";
  static bool made;
  if (!made) REQUIRE(close(mkstemp(path)) == 0 && atexit(remove_scratch) == 0);
  made = true;
  return path;
}

/* Each record gets a block of its own, so that ASan sees a read past its end. */
vmscope_status fuzz_supply(void *bytes, record_visitor *visit, void *context) {
  struct text rest = *(const struct text *)bytes;
  vmscope_status status = VMSCOPE_OK;
  for (struct record header; !status && rest.size >= sizeof header;) {
    memcpy(&header, rest.data, sizeof header);
    size_t size = header.size < sizeof header ? sizeof header : header.size;
    size = (size < rest.size ? size : rest.size) & ~(size_t)7;
    struct record *record = malloc(size);
    memcpy(record, rest.data, size);
    record->size = (uint32_t)size;
    status = visit(context, record);
    free(record);
    rest = (struct text){rest.data + size, rest.size - size};
  }
  return status;
}

vmscope_rows *fuzz_show(int64_t profile, const char *query) {
  vmscope_rows *rows = NULL;
  if (analysis_view(profile, query, &rows) != VMSCOPE_OK) return NULL;
  vmscope_rows *lines;
  REQUIRE(analysis_render(rows, "width=60&limit=5", &lines) == VMSCOPE_OK);
  for (size_t i = 0; i < vmscope_rows_count(lines); i++)
    for (const char *at = cell_string(lines, i, "line"); *at; at++)
      REQUIRE((unsigned char)*at >= ' ');
  vmscope_rows_free(lines);
  return rows;
}

static void follow_keys(int64_t profile, const char *query) {
  vmscope_rows *rows = fuzz_show(profile, query);
  const char *name;
  for (size_t column = 0; rows && (name = vmscope_rows_column_name(rows, column)); column++)
    for (size_t row = 0; row < 2 && strstr(name, "key"); row++)
      if (cell_string(rows, row, name))
        vmscope_rows_free(fuzz_show(profile, cell_string(rows, row, name)));
  vmscope_rows_free(rows);
}

void fuzz_explore(int64_t profile) {
  vmscope_rows *views, *stack;
  REQUIRE(analysis_views(&views) == VMSCOPE_OK);
  for (size_t row = 0; row < vmscope_rows_count(views); row++)
    follow_keys(profile, cell_string(views, row, "name"));
  vmscope_rows_free(views);
  follow_keys(profile, "functions?from=0.002&name=e&label=route=/&thread=main");
  follow_keys(profile, "regions?code=1");
  if (analysis_stack_at(profile, 0x10004, &stack) == VMSCOPE_OK) vmscope_rows_free(stack);
}
