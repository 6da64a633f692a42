/* Any text as a query, on a sound profile. */
#include "protocol/base/cells.h"
#include "tests/fuzz/support.h"

#include <stdlib.h>

static void add_seeds(const char *view, const char *parameters) {
  static const char *const filters[] = {"thread=main&process=100&limit=2", "from=0.001&to=0.5",
                                        "category=jit&name=o%75ter&label=route=/"};
  for (size_t i = 0; i < sizeof filters / sizeof *filters; i++) {
    struct buffer query = {0};
    buffer_format(&query, "%s?", view);
    for (const char *name = parameters; *name; name += strspn(name, " ")) {
      int size = (int)strcspn(name, " ");
      buffer_format(&query, "%.*s=%zu&", size, name, i + 1);
      name += i ? (size_t)size : strlen(name);
    }
    buffer_add_string(&query, filters[i]);
    fuzz_add_seed(query.data, query.size);
    buffer_free(&query);
  }
}

void fuzz_prepare(void) {
  vmscope_rows *views;
  REQUIRE(analysis_views(&views) == VMSCOPE_OK);
  for (size_t row = 0; row < vmscope_rows_count(views); row++)
    add_seeds(cell_string(views, row, "name"), cell_string(views, row, "parameters"));
  vmscope_rows_free(views);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *query = strndup((const char *)data, size);
  vmscope_rows_free(fuzz_show(example_profile(), query));
  free(query);
  return 0;
}
