/* Leaving generated code: what its instructions show, checked against the disassembler and the
 * compiler's unwind tables over real libraries; and the list of what VMs have said. */
#include "analysis/machine/instruction.h"
#include "tests/unit/unit.h"
#include "vm-plugin/machine/x86_64_decode.h"
#include "vm-plugin/stack/code_frames.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <sqlite3.h>

struct tally {
  size_t instructions, undecoded, asked, answered, wrong;
};

static bool agrees(const struct frame_layout *layout, const struct unwind_rule *rule) {
  int32_t end = layout->return_address.offset + (int32_t)sizeof(uint64_t);
  if (end != rule->offset) return false;
  for (const struct saved_place *at = layout->saved; at < layout->saved + PRESERVED_COUNT; at++) {
    bool is_listed = at->place.base != rule->base;
    for (size_t i = 0; i < rule->saved_count; i++)
      is_listed |=
          rule->saved[i].name == at->name && rule->saved[i].offset == at->place.offset - end;
    if (!is_listed) return false;
  }
  return true;
}

static void compare_layout(const struct library *library, uint64_t pc, struct tally *tally) {
  struct unwind_rule rule = unwind_table_rule(library, pc);
  struct frame_layout layout;
  struct memory memory;
  memory_begin(&memory, NULL);
  if (rule.kind != RULE_PLAIN) return;
  tally->asked++;
  if (!machine_follow_to_return(&memory, pc, false, &layout)) return;
  tally->answered++;
  tally->wrong += layout.return_address.base == rule.base && !agrees(&layout, &rule);
}

static void compare_function(const struct library *library, uint64_t pc, uint64_t end,
                             struct tally *tally) {
  for (struct instruction known; pc < end; pc += known.size) {
    known = instruction_decode((const void *)pc, end - pc, pc);
    struct decoded decoded;
    if (!known.valid) return;
    if (known.flow == FLOW_TRAP) continue;
    if (decode_instruction((const uint8_t *)pc, &decoded))
      assert_int_equal(decoded.size, known.size);
    else
      tally->undecoded++;
    if (++tally->instructions % 8 == 0 && !known.is_padding) compare_layout(library, pc, tally);
  }
}

/* A wrong answer comes from a call that never returns. The walk then finds no return address. */
static void compare_library(const void *inside) {
  struct dl_find_object object;
  assert_int_equal(_dl_find_object((void *)inside, &object), 0);
  struct library library = {(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end,
                            object.dlfo_eh_frame, 0};
  struct tally tally = {0};
  for (uint64_t at = library.start, start, end; at < library.end; at += 16) {
    if (!unwind_table_bounds(&library, at, &start, &end)) continue;
    if (unwind_table_rule(&library, at).kind != RULE_SIGNAL)
      compare_function(&library, start, end, &tally);
    at = (end - 1) & ~(uint64_t)15;
  }
  print_message("%zu instructions, %zu not decoded; asked %zu, answered %zu, wrong %zu\n",
                tally.instructions, tally.undecoded, tally.asked, tally.answered, tally.wrong);
  assert_true(tally.instructions > 100000 && tally.undecoded < tally.instructions / 1000);
  assert_true(tally.answered > tally.asked * 90 / 100);
  assert_true(tally.wrong < tally.answered / 200);
}

static void follows_the_c_library(void **unused) {
  (void)unused;
  compare_library(gnu_get_libc_version());
}

static void follows_sqlite(void **unused) {
  (void)unused;
  compare_library(sqlite3_sourceid());
}

enum { PIECES = 300, SPACE = 4000, BASE = 0x10000 };

struct piece {
  struct code_frames *frames;
  uint64_t start, end; /* empty once another has overlapped it */
};

/* Each piece has its number as the size of its frame. */
static void finds_what_was_placed_last(void **unused) {
  (void)unused;
  struct piece pieces[PIECES] = {0};
  uint64_t seed = 1;
  for (int round = 0; round < 5000; round++) {
    uint32_t number = (uint32_t)random_below(&seed, PIECES);
    struct piece *piece = &pieces[number];
    if (round % 4 == 0) {
      code_frames_discard(piece->frames);
      *piece = (struct piece){0};
    } else {
      uint64_t start = BASE + random_below(&seed, SPACE), end = start + 1 + random_below(&seed, 20);
      for (struct piece *other = pieces; other < pieces + PIECES; other++)
        if (other->start < end && other->end > start) other->start = other->end = 0;
      *piece = (struct piece){
          piece->frames ?: code_frames_from_sizes(&(vmscope_frame){0, number, 0}, 1), start, end};
      code_frames_place(piece->frames, start, end - start);
    }
    uint64_t address = BASE + random_below(&seed, SPACE);
    int32_t expected = 0;
    for (int32_t i = 0; i < PIECES; i++)
      if (address >= pieces[i].start && address < pieces[i].end) expected = i + 8;
    enum frame_pointer frame_pointer;
    assert_int_equal(code_frames_rule(address, &frame_pointer).offset, expected);
  }
  for (size_t i = 0; i < PIECES; i++) code_frames_discard(pieces[i].frames);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(follows_the_c_library),
                                     cmocka_unit_test(follows_sqlite),
                                     cmocka_unit_test(finds_what_was_placed_last)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
