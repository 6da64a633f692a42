#include "recording/observer/frame_rules.h"

#include "analysis/machine/instruction.h"
#include "analysis/symbols/debug_info.h"
#include "analysis/symbols/go_table.h"
#include "protocol/base/containers.h"
#include "recording/observer/perf_registers.h"

#include <dwarf.h>
#include <stdlib.h>

enum { RULES_MOST = 1 << 15, START_SIZE = 48 };

struct frame_rules {
  struct elf_file *file;
  const char *path;
  uint64_t entry;
  struct go_table go_table;
  Dwarf_CFI *unwind_table;
  struct debug_info debug; /* opened for the first address that the two before lack */
  struct map known;        /* by 2 * pc + is_interrupted */
  struct buffer code;
};

struct frame_rules *frame_rules_create(struct elf_file *file, const char *path) {
  struct frame_rules *rules = malloc(sizeof *rules);
  GElf_Ehdr header;
  if (rules)
    *rules = (struct frame_rules){file, path, gelf_getehdr(file->elf, &header) ? header.e_entry : 0,
                                  go_table_read(file), .unwind_table = dwarf_getcfi_elf(file->elf)};
  return rules;
}

static void forget_rules(struct frame_rules *rules) {
  for (struct map_walk walk = map_walk(&rules->known); map_next(&walk);) {
    free(((struct frame_rule *)walk.value)->frame);
    free(walk.value);
  }
  map_free(&rules->known);
}

void frame_rules_destroy(struct frame_rules *rules) {
  if (!rules) return;
  forget_rules(rules);
  if (rules->unwind_table) dwarf_cfi_end(rules->unwind_table);
  debug_info_close(&rules->debug);
  buffer_free(&rules->code);
  free(rules);
}

static bool read_code(void *context, uint64_t address, void *bytes, size_t size) {
  struct frame_rules *rules = context;
  buffer_reset(&rules->code);
  if (!elf_file_read(rules->file, address, size, &rules->code)) return false;
  memcpy(bytes, rules->code.data, size);
  return true;
}

static bool is_signal_return(struct frame_rules *rules, uint64_t pc) {
  char code[sizeof SIGNAL_RETURN_CODE - 1];
  return read_code(rules, pc, code, sizeof code) &&
         memcmp(code, SIGNAL_RETURN_CODE, sizeof code) == 0;
}

static bool is_in_signal_return(struct frame_rules *rules, uint64_t pc) {
  uint64_t start = pc - (sizeof SIGNAL_RETURN_CODE - 1);
  return is_signal_return(rules, start) ||
         is_signal_return(rules, start + INSTRUCTION_SYSTEM_CALL_SIZE);
}

/* After mcall or morestack the goroutine may already run elsewhere, so the stack ends there, as it
 * does for Go's own profiler. */
static bool find_go_rule(const struct frame_rules *rules, uint64_t address,
                         struct frame_rule *rule) {
  struct go_function function;
  if (!go_table_find(&rules->go_table, address, &function)) return false;
  bool ends = function.is_outermost || strcmp(function.name, "runtime.mcall") == 0 ||
              strcmp(function.name, "runtime.morestack") == 0;
  rule->kind = ends ? RULE_OUTERMOST : RULE_GO;
  rule->frame_size =
      function.switches_stacks ? -1 : go_frame_size(&rules->go_table, &function, address);
  rule->interrupts_caller = strcmp(function.name, "runtime.asyncPreempt") == 0;
  return true;
}

static bool find_table_rule(Dwarf_CFI *table, uint64_t address, struct frame_rule *rule) {
  Dwarf_Op room[3], *operations;
  size_t count;
  if (!table || dwarf_cfi_addrframe(table, address, &rule->frame) != 0) return false;
  bool ends =
      dwarf_frame_register(rule->frame, SAMPLED_PC, room, &operations, &count) == 0 && !count;
  rule->kind = ends ? RULE_OUTERMOST : RULE_TABLE;
  rule->has_frame_pointer = dwarf_frame_cfa(rule->frame, &operations, &count) == 0 && count == 1 &&
                            operations->atom == DW_OP_bregx && operations->number == SAMPLED_FP &&
                            operations->number2 == 2 * sizeof(uint64_t);
  return true;
}

static Dwarf_CFI *debug_table(struct frame_rules *rules) {
  if (!rules->debug.binary) debug_info_open(&rules->debug, rules->file, rules->path);
  return debug_info_frames(&rules->debug);
}

static struct frame_rule make_rule(struct frame_rules *rules, uint64_t pc, bool is_interrupted) {
  struct code_reader code = {read_code, rules};
  struct frame_rule rule = {RULE_SIGNAL, .is_return_address = true};
  if (is_signal_return(rules, pc) || (is_interrupted && is_in_signal_return(rules, pc)))
    return rule;
  uint64_t address = pc - !is_interrupted;
  rule.is_return_address = !is_interrupted && way_out_follows_call(&code, pc);
  if (find_go_rule(rules, address, &rule) || find_table_rule(rules->unwind_table, address, &rule) ||
      find_table_rule(debug_table(rules), address, &rule))
    return rule;
  rule.ahead = way_out_ahead(&code, pc, is_interrupted);
  if (rule.ahead.is_doubtful) rule.behind = way_out_behind(&code, pc);
  bool is_in_start = rules->entry && address - rules->entry < START_SIZE;
  rule.kind = is_in_start || rule.ahead.is_outermost ? RULE_OUTERMOST : RULE_INSTRUCTIONS;
  return rule;
}

const struct frame_rule *frame_rules_find(struct frame_rules *rules, uint64_t pc,
                                          bool is_interrupted) {
  uint64_t key = 2 * pc + is_interrupted;
  struct frame_rule *rule = map_get_pointer(&rules->known, key);
  if (rule) return rule;
  if (rules->known.count >= RULES_MOST) forget_rules(rules);
  rule = malloc(sizeof *rule);
  if (rule && map_put_pointer(&rules->known, key, rule)) {
    *rule = make_rule(rules, pc, is_interrupted);
    return rule;
  }
  free(rule);
  return NULL;
}
