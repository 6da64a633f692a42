/* Compares our reading of .eh_frame with libdw's, over the whole of some real libraries. */
#include "tests/unit/unit.h"
#include "vm-plugin/stack/unwind_table.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

static void compare_register(Dwarf_Frame *frame, const struct unwind_rule *rule, int name) {
  Dwarf_Op room[3], *operations;
  size_t count;
  assert_int_equal(dwarf_frame_register(frame, name, room, &operations, &count), 0);
  const struct saved_register *saved = NULL;
  for (size_t i = 0; i < rule->saved_count; i++)
    if (rule->saved[i].name == name) saved = &rule->saved[i];
  bool is_in_frame = count && count <= 2 && operations[0].atom == DW_OP_call_frame_cfa &&
                     (count == 1 || operations[1].atom == DW_OP_plus_uconst);
  assert_int_equal(saved && saved->where == SAVED_IN_FRAME, is_in_frame);
  if (saved && is_in_frame)
    assert_int_equal(saved->offset, count == 2 ? (int64_t)operations[1].number : 0);
}

/* Returns whether it is a rule of the plain kind. */
static bool compare_rule(Dwarf_Frame *frame, struct unwind_rule rule) {
  bool is_signal;
  dwarf_frame_info(frame, NULL, NULL, &is_signal);
  assert_int_equal(rule.kind == RULE_SIGNAL, is_signal);
  Dwarf_Op *operations;
  size_t count;
  assert_int_equal(dwarf_frame_cfa(frame, &operations, &count), 0);
  if (rule.kind != RULE_PLAIN || count != 1) return false;
  assert_int_equal(operations[0].atom, DW_OP_bregx);
  assert_int_equal(rule.base, operations[0].number);
  assert_int_equal(rule.offset, (int64_t)operations[0].number2);
  for (int name = 0; name < REGISTER_COUNT; name++)
    if (name == REGISTER_PC || PRESERVED_REGISTERS >> name & 1)
      compare_register(frame, &rule, name);
  return true;
}

static void compare_library(const void *inside) {
  struct dl_find_object object;
  assert_int_equal(_dl_find_object((void *)inside, &object), 0);
  struct library library = {(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end,
                            object.dlfo_eh_frame, 0};
  int descriptor = open(object.dlfo_link_map->l_name, O_RDONLY);
  elf_version(EV_CURRENT);
  Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
  Dwarf_CFI *table = dwarf_getcfi_elf(elf);
  assert_non_null(table);

  uint64_t seed = 5;
  size_t compared = 0, plain = 0;
  for (uint64_t address = library.start; address < library.end;
       address += 1 + random_below(&seed, 24)) {
    struct unwind_rule rule = unwind_table_rule(&library, address);
    Dwarf_Frame *frame;
    if (dwarf_cfi_addrframe(table, address - object.dlfo_link_map->l_addr, &frame) != 0) {
      assert_int_equal(rule.kind, RULE_NONE);
      continue;
    }
    compared++;
    plain += compare_rule(frame, rule);
    free(frame);
  }
  assert_true(compared > 20000);
  assert_true(plain > compared * 97 / 100);
  dwarf_cfi_end(table);
  elf_end(elf);
  close(descriptor);
}

static void agrees_on_the_c_library(void **unused) {
  (void)unused;
  compare_library(gnu_get_libc_version());
}

static void agrees_on_sqlite(void **unused) {
  (void)unused;
  compare_library(sqlite3_sourceid());
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_on_the_c_library),
                                     cmocka_unit_test(agrees_on_sqlite)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
