/* A stream of records, into the builder both directly and through a history, and on to the views.
 */
#include "protocol/base/clock.h"
#include "protocol/stream/history.h"
#include "tests/fuzz/support.h"

void fuzz_prepare(void) { fuzz_add_seed(example_stream().data, example_stream().size); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct text bytes = {(const char *)data, size};
  int64_t profile;
  REQUIRE(analysis_build(fuzz_supply, &bytes, &profile) == VMSCOPE_OK);
  fuzz_explore(profile);
  analysis_close(profile);

  struct history *history = history_create(64 << 10, 10 * MILLISECOND);
  REQUIRE(fuzz_supply(&bytes, history_add, history) == VMSCOPE_OK);
  REQUIRE(analysis_build(history_supply, history, &profile) == VMSCOPE_OK);
  analysis_close(profile);
  history_destroy(history);
  return 0;
}
