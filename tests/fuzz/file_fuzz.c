/* A profile file whose bytes are damaged, through every view. */
#include "tests/fuzz/support.h"

void fuzz_prepare(void) { fuzz_add_seed(example_file().data, example_file().size); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int64_t profile;
  fuzz_write_file(fuzz_scratch_path(), data, size);
  if (analysis_open(fuzz_scratch_path(), &profile) != VMSCOPE_OK) return 0;
  fuzz_explore(profile);
  analysis_close(profile);
  return 0;
}
