/* Dividing a method of Cog's: what its bytecodes are, what is said when its map does not fit them,
 * and that a damaged copy does no harm. */
#include "tests/unit/unit.h"
#include "vm-plugin/hosts/squeak/regions.h"
#include "vm-plugin/hosts/squeak/zone.h"

#include <stdlib.h>

enum { MISS = 48, UNCHECKED_ENTRY = 71, STACK_CHECK = 100, SIZE = 160, FIRST = 25 };

static struct bytecodes bytecodes_of(struct text bytes, bool is_sista) {
  static const struct literal literals[] = {{0, {"foo:", 4}}, {(uint64_t)-7 * 8 + 1, {"", 0}}};
  return (struct bytecodes){bytes, FIRST, is_sista, literals, 2};
}

#define TEXT(string) ((struct text){string, sizeof(string) - 1})

static void bytecodes_read_as_the_image_lists_them(void **state) {
  const struct {
    struct text bytes;
    bool is_sista;
    const char *listed;
  } examples[] = {
      {TEXT("\x21"), false, "25 <21> pushConstant: -7 (literal 2)"},
      {TEXT("\x20"), false, "25 <20> pushConstant: (literal 1)"},
      {TEXT("\x74"), false, "25 <74> pushConstant: -1"},
      {TEXT("\x82\x43"), false, "25 <82 43> popIntoTemp: 3"},
      {TEXT("\x84\x21\x00"), false, "25 <84 21 00> superSend: foo: (literal 1)"},
      {TEXT("\xa3\xfe"), false, "25 <A3 FE> jumpTo: 25"},
      {TEXT("\xcf"), false, "25 <CF> send: y"},
      {TEXT("\xe0"), false, "25 <E0> send: foo: (literal 1)"},
      {TEXT("\xe1\xff\xed\xfc"), true, "25 <E1 FF ED FC> jumpTo: 25"},
      {TEXT("\xe1\x01\xe1\x86\xe8\xa0"), true, "25 <E1 01 E1 86 E8 A0> pushConstant: 100000"},
      {TEXT("\xe0\x01\xe2\x02"), true, "25 <E0 01 E2 02> pushRcvr: 258"},
      {TEXT("\xea\x01"), true, "25 <EA 01> send: foo: (literal 1)"},
      {TEXT("\x79"), true, "25 <79> send: value"},
      {TEXT("\xf8\x3f\x02"), true, "25 <F8 3F 02> callPrimitive: 575"}};
  (void)state;
  for (size_t i = 0; i < sizeof examples / sizeof *examples; i++) {
    struct bytecodes all = bytecodes_of(examples[i].bytes, examples[i].is_sista);
    struct bytecode bytecode;
    struct buffer text = {0};
    assert_true(bytecode_read(&all, 0, &bytecode));
    bytecode_print(&all, &bytecode, &text);
    assert_string_equal(buffer_string(&text), examples[i].listed);
    buffer_free(&text);
    all.bytes.size--;
    assert_false(bytecode_read(&all, 0, &bytecode));
  }
}

/* Returns the names of its regions, with a semicolon after each. */
static struct buffer divide(const char *bytes, struct bytecodes bytecodes) {
  struct compiled_method method = {{bytes, SIZE}, bytecodes, 1, MISS, UNCHECKED_ENTRY};
  struct code_writer writer = {0};
  struct buffer names = {0};
  size_t size = regions_end_of_instructions(method.bytes) - sizeof(struct cog_header);
  regions_add(&method, &writer);
  code_writer_finish(&writer, (struct record_code){.id = 1}, text_of(""),
                     (struct text){bytes, size});
  struct code_record code = code_record_open((const struct record *)writer.records.data);
  uint32_t least = 0;
  for (struct code_region region; code_record_next_region(&code, &region);
       least = region.offset + 1) {
    assert_in_range(region.offset, least, size - 1);
    buffer_format(&names, "%.*s;", (int)region.name.size, region.name.data);
  }
  assert_false(code.tail.failed);
  code_writer_free(&writer);
  return names;
}

/* It has marks at its stack check and after each of two sends. */
static void make_method(char *bytes) {
  static const char map[] = {0, (char)(7 << 5 | 10), (char)(7 << 5 | 10), (char)(5 << 5 | 29)};
  memset(bytes, 0x90, SIZE);
  memcpy(bytes, &(struct cog_header){.flags = STACK_CHECK << 20, .size = SIZE},
         sizeof(struct cog_header));
  memcpy(bytes + SIZE - sizeof map, map, sizeof map);
}

static void expect_body(struct text sista, const char *expected) {
  char bytes[SIZE];
  make_method(bytes);
  struct buffer names = divide(bytes, bytecodes_of(sista, true));
  assert_string_equal(strstr(buffer_string(&names), "byte"), expected);
  buffer_free(&names);
}

static void a_body_is_divided_only_if_its_marks_fit(void **state) {
  (void)state;
  expect_body(TEXT("\x4c\x80\x80\x5c\xff"), "bytecodes 25-26;bytecode 27;bytecode 28;");
  expect_body(TEXT("\x4c\x80\x80\x80\x5c"), "bytecodes 25-29;");
  expect_body(TEXT("\x4c\x80\x5c"), "bytecodes 25-27;");
}

static void a_store_has_a_mark_only_in_a_vm_that_checks_it(void **state) {
  (void)state;
  expect_body(TEXT("\x4c\xc8\x4c\x80\x5c"), "bytecodes 25-26;bytecodes 27-28;bytecode 29;");
  expect_body(TEXT("\x4c\xc8\x80\x80\x5c"), "bytecodes 25-27;bytecode 28;bytecode 29;");
}

/* Both copies are on the heap, so that a sanitizer sees a read beyond them. */
static void a_damaged_method_has_regions_in_order(void **state) {
  enum { BYTECODES = 24 };
  char *bytes = malloc(SIZE), *bytecodes = malloc(BYTECODES);
  uint64_t seed = 0;
  (void)state;
  for (int turn = 0; bytes && bytecodes && turn < 20000; turn++) {
    make_method(bytes);
    for (int i = 0; i < BYTECODES; i++) bytecodes[i] = (char)random_below(&seed, 256);
    for (uint64_t i = random_below(&seed, 40); i > 0; i--)
      bytes[random_below(&seed, SIZE)] = (char)random_below(&seed, 256);
    if (turn % 4 == 0) { /* a block's header that is believed */
      memcpy(bytes + 104,
             &(struct cog_block_header){104, FIRST + 3, 0, (uint32_t)hash_word(0, seed)},
             sizeof(struct cog_block_header));
      memcpy(bytes + offsetof(struct cog_header, blocks_offset), &(uint16_t){140}, 2);
      memcpy(bytecodes, (const uint8_t[]){143, 0, 0, 4}, 4);
    }
    struct buffer names =
        divide(bytes, bytecodes_of((struct text){bytecodes, BYTECODES}, turn % 2));
    assert_true(names.size > 0);
    buffer_free(&names);
  }
  free(bytes);
  free(bytecodes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bytecodes_read_as_the_image_lists_them),
      cmocka_unit_test(a_body_is_divided_only_if_its_marks_fit),
      cmocka_unit_test(a_store_has_a_mark_only_in_a_vm_that_checks_it),
      cmocka_unit_test(a_damaged_method_has_regions_in_order)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
