/* The decoder, on known bytes and against objdump on all of the C library's code. */
#include "analysis/machine/instruction.h"
#include "protocol/base/buffer.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define DECODE(literal) instruction_decode(literal, sizeof(literal) - 1, 0x1000)

static void flow_and_targets_are_known(void **state) {
  (void)state;
  struct instruction call = DECODE("\xe8\x10\0\0\0");
  assert_int_equal(call.flow, FLOW_CALL);
  assert_int_equal(call.target, 0x1015);
  struct instruction indirect = DECODE("\xff\x25\x10\0\0\0");
  assert_int_equal(indirect.flow, FLOW_JUMP);
  assert_int_equal(indirect.target, 0);
  assert_int_equal(indirect.memory, 0x1016);
  assert_true(DECODE("\x48\x83\xec\x08").sets_up);
  assert_true(DECODE("\x48\x83\xc4\x08").tears_down);
  assert_false(DECODE("\x48\x83\xc0\x08").tears_down);
}

static void a_cut_instruction_is_one_byte_of_data(void **state) {
  (void)state;
  struct instruction cut = DECODE("\xe8\x10");
  char text[32];
  assert_false(cut.valid);
  assert_int_equal(cut.size, 1);
  instruction_format("\xe8\x10", 2, 0, NULL, false, text, sizeof text);
  assert_string_equal(text, "db 0xe8");
}

static void only_small_numbers_get_a_sign(void **state) {
  (void)state;
  char text[32];
  instruction_format("\x48\x83\xc4\xf0", 4, 0, NULL, false, text, sizeof text);
  assert_string_equal(text, "add rsp, -0x10");
  instruction_format("\x3d\0\0\xf9\xff", 5, 0, NULL, false, text, sizeof text);
  assert_string_equal(text, "cmp eax, 0xfff90000");
}

/* Appends the bytes of a line such as "  26380:\t50 c3 \tpush", and a mark for each. */
static void read_line(const char *line, struct buffer *bytes, struct buffer *starts) {
  const char *at = strstr(line, ":\t");
  if (line[0] != ' ' || !at) return;
  at += 2;
  for (char first = 1; *at != ' ' && *at != '\t' && *at != '\n'; first = 0, at += 3) {
    char byte = (char)strtoul(at, NULL, 16);
    buffer_add(bytes, &byte, 1);
    buffer_add(starts, &first, 1);
  }
}

static void boundaries_agree_with_objdump_over_libc(void **state) {
  (void)state;
  Dl_info libc;
  assert_true(dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &libc));
  assert_int_equal(setenv("LIBRARY", libc.dli_fname, 1), 0);
  // NOLINTNEXTLINE(cert-env33-c): the command is constant
  FILE *objdump = popen("timeout 120 objdump -dzw -j .text --insn-width=16 \"$LIBRARY\"", "r");
  assert_non_null(objdump);
  struct buffer bytes = {0};
  struct buffer starts = {0};
  for (char line[4096]; fgets(line, sizeof line, objdump);) read_line(line, &bytes, &starts);
  assert_int_equal(pclose(objdump), 0);

  size_t count = 0;
  for (size_t at = 0; at < bytes.size; count++) {
    struct instruction decoded = instruction_decode(bytes.data + at, bytes.size - at, at);
    /* objdump shows a wait and the x87 instruction after it as one, which the processor runs as
     * two. */
    bool after_wait = at > 0 && bytes.data[at - 1] == '\x9b' && starts.data[at - 1];
    if (!decoded.valid || (!starts.data[at] && !after_wait) ||
        memchr(starts.data + at + 1, 1, decoded.size - 1U))
      fail_msg("objdump disagrees %zu bytes into .text of %s", at, libc.dli_fname);
    at += decoded.size;
  }
  assert_true(count > 200000);
  buffer_free(&bytes);
  buffer_free(&starts);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(flow_and_targets_are_known),
      cmocka_unit_test(a_cut_instruction_is_one_byte_of_data),
      cmocka_unit_test(only_small_numbers_get_a_sign),
      cmocka_unit_test(boundaries_agree_with_objdump_over_libc),
  };
  return cmocka_run_group_tests_name("instructions", tests, NULL, NULL);
}
