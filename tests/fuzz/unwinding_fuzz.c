/* Any bytes as the .eh_frame that a VM gives for its code, and as that code. */
#include "tests/fuzz/support.h"
#include "vm-plugin/stack/code_frames.h"

#include <unistd.h>

enum { ADDRESS = 0x10000, SIZE = 32, PAGES = 2 * MEMORY_PAGE };

void fuzz_prepare(void) {
  static const char eh_frame[] = "\x10\0\0\0\0\0\0\0\1\0\1\x78\x10\x0c\7\x08\x90\1\0\0"
                                 "\x1c\0\0\0\x18\0\0\0\0\0\1\0\0\0\0\0\x20\0\0\0\0\0\0\0"
                                 "\x41\x0e\x10\x86\2\x43\x0d\6";
  static const char code[] = "\x55\x48\x89\xe5\x53\x48\x83\xec\x18\x74\x05\xe8\0\0\0\0"
                             "\xc5\xf8\x77\x48\x8d\x65\xf8\x5b\x5d\xc3";
  fuzz_add_seed(eh_frame, sizeof eh_frame - 1);
  fuzz_add_seed(code, sizeof code - 1);
}

static void use_as_eh_frame(struct text bytes) {
  struct code_frames *frames = code_frames_from_eh_frame(bytes, ADDRESS + SIZE, ADDRESS, SIZE);
  if (!frames) return;
  code_frames_place(frames, ADDRESS, SIZE);
  enum frame_pointer frame_pointer;
  for (uint64_t address = ADDRESS; address < ADDRESS + SIZE; address++)
    REQUIRE(code_frames_rule(address, &frame_pointer).saved_count <= RULE_SAVED_MAX);
  code_frames_discard(frames);
}

/* Its jumps may lead anywhere, so the kernel does the reading, of which the sanitizer knows
 * nothing.
 */
static void use_as_code(struct text bytes) {
  static _Alignas(MEMORY_PAGE) char code[PAGES];
  static int ends[2];
  if (!ends[1]) REQUIRE(pipe(ends) == 0);
  memset(code, 0, sizeof code);
  memcpy(code, bytes.data, text_cut(bytes, MEMORY_PAGE).size);
  struct memory memory;
  struct frame_layout layout;
  memory_begin(&memory, ends);
  if (machine_follow_to_return(&memory, (uintptr_t)code, bytes.size % 2, &layout))
    REQUIRE(layout.return_address.base == REGISTER_FP ||
            (layout.return_address.base == REGISTER_SP && layout.return_address.offset >= 0));
  machine_makes_frame(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  use_as_eh_frame((struct text){(const char *)data, size});
  use_as_code((struct text){(const char *)data, size});
  return 0;
}
