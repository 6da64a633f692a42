#include "vm-plugin/stack/walk.h"

#include "protocol/base/hash.h"
#include "vm-plugin/output/sink.h"
#include "vm-plugin/process/identity.h"
#include "vm-plugin/stack/code_frames.h"
#include "vm-plugin/stack/debug_frames.h"
#include "vm-plugin/stack/host.h"

_Static_assert(offsetof(struct walk, frames) ==
                   offsetof(struct walk, sample) + sizeof(struct record_sample),
               "the frames are the sample's tail");

_Atomic uint32_t host_messages;

enum { CACHED_RULES = 4096, RULE_WORDS = sizeof(struct unwind_rule) / sizeof(uint64_t) };

enum { START_SIZE = 48, LOADER_START_SIZE = 96, OUTERMOST_MOST = 8 };

static struct { uint64_t start, size; } outermost[OUTERMOST_MOST];
static _Atomic size_t outermost_count;

_Atomic bool walk_met_foreign_code;

/* Shared by all threads without a lock: an entry torn by two writers fails its check. */
static struct cached_rule {
  _Alignas(64) _Atomic uint64_t check;
  _Atomic uint64_t words[RULE_WORDS];
} cache[CACHED_RULES];

static uint64_t check_of(uint64_t key, const uint64_t *words) {
  for (size_t i = 0; i < RULE_WORDS; i++) key = (key << 23 | key >> 41) + words[i];
  return key;
}

union rule_words {
  struct unwind_rule rule;
  uint64_t words[RULE_WORDS];
};

static bool recall(uint64_t key, struct unwind_rule *rule) {
  struct cached_rule *cached = &cache[key % CACHED_RULES];
  union rule_words found;
  for (size_t i = 0; i < RULE_WORDS; i++)
    found.words[i] = atomic_load_explicit(&cached->words[i], memory_order_relaxed);
  *rule = found.rule;
  return atomic_load_explicit(&cached->check, memory_order_relaxed) == check_of(key, found.words);
}

static void remember(uint64_t key, struct unwind_rule rule) {
  struct cached_rule *cached = &cache[key % CACHED_RULES];
  union rule_words found = {rule};
  for (size_t i = 0; i < RULE_WORDS; i++)
    atomic_store_explicit(&cached->words[i], found.words[i], memory_order_relaxed);
  atomic_store_explicit(&cached->check, check_of(key, found.words), memory_order_relaxed);
}

static struct unwind_rule rule_at(struct walk *walk, const struct library *library,
                                  uint64_t address) {
  uint64_t key = hash_word(library->identity, address);
  struct unwind_rule rule;
  if (recall(key, &rule) && (rule.kind != RULE_NONE || rule.epoch == output_epoch)) return rule;

  uint32_t epoch = output_epoch;
  rule = unwind_table_rule(library, address);
  if (rule.kind == RULE_NONE && !debug_frames_rule(walk, library, address, &rule)) return rule;
  rule.epoch = epoch;
  remember(key, rule);
  return rule;
}

static const struct library *library_at(struct walk *walk, uint64_t address) {
  for (size_t i = 0; i < walk->library_count && i < WALK_LIBRARIES; i++)
    if (address >= walk->libraries[i].start && address < walk->libraries[i].end)
      return &walk->libraries[i];
  struct library library;
  if (!library_find(address, walk->sample.header.time, &library, &walk->scratch)) return NULL;
  struct library *kept = &walk->libraries[walk->library_count++ % WALK_LIBRARIES];
  *kept = library;
  return kept;
}

bool walk_add(struct walk *walk, struct frame frame) {
  uint16_t *count = &walk->sample.frame_count;
  if (*count == SAMPLE_MAX_FRAMES) return false;
  if (*count == SAMPLE_MAX_FRAMES - 1)
    frame = (struct frame){.kind = FRAME_CUT, .detail = CUT_TOO_DEEP};
  walk->frames[(*count)++] = frame;
  return *count < SAMPLE_MAX_FRAMES;
}

static bool leave_signal_frame(struct walk *walk) {
  mcontext_t context;
  uint64_t address = walk->registers.value[REGISTER_SP] + offsetof(ucontext_t, uc_mcontext);
  if (!memory_read(&walk->memory, address, &context, sizeof context)) return false;
  machine_registers(&context, &walk->registers);
  walk->is_interrupted = true;
  return true;
}

/* Turns the registers into the caller's. */
static bool leave_frame(struct walk *walk, const struct unwind_rule *rule) {
  if (rule->kind == RULE_SIGNAL) return leave_signal_frame(walk);
  uint64_t *value = walk->registers.value;
  if (rule->kind == RULE_NONE || !value[rule->base]) return false;
  uint64_t end = value[rule->base] + (uint64_t)(int64_t)rule->offset;
  if (rule->kind == RULE_INDIRECT) end = memory_u64(&walk->memory, end) + rule->addend;
  if (end <= value[REGISTER_SP]) return false;

  uint64_t frame_pointer = value[REGISTER_FP];
  if (walk->is_interrupted)
    for (unsigned name = 0; name < REGISTER_COUNT; name++)
      if (!(PRESERVED_REGISTERS >> name & 1)) value[name] = 0;
  for (const struct saved_register *at = rule->saved; at < rule->saved + rule->saved_count; at++) {
    uint64_t from = at->where == SAVED_IN_FRAME ? end : frame_pointer;
    value[at->name] = at->where == SAVED_NOWHERE
                          ? 0
                          : memory_u64(&walk->memory, from + (uint64_t)(int64_t)at->offset);
  }
  value[REGISTER_SP] = end;
  walk->is_interrupted = walk->is_in_chain = false;
  return value[REGISTER_PC] != 0;
}

/* The instruction that the frame at hand is in. */
static uint64_t instruction_of(const struct walk *walk) {
  return walk->registers.value[REGISTER_PC] - !walk->is_interrupted;
}

static struct unwind_rule rule_here(struct walk *walk) {
  const struct library *library = library_at(walk, instruction_of(walk));
  return library ? rule_at(walk, library, instruction_of(walk)) : (struct unwind_rule){0};
}

/* The kernel shows no frame pointer for a thread that waits. Where the first function that needs
 * one has a frame of a fixed size, this works it out. Else it returns 0. */
static uint64_t find_frame_pointer(struct walk *walk, const struct unwind_rule *rule) {
  uint64_t address = instruction_of(walk), start, end, locals, pushed = 0;
  const struct library *library = library_at(walk, address);
  if (!library || !unwind_table_bounds(library, address, &start, &end) ||
      !machine_locals_size(&walk->memory, start, end, &locals))
    return 0;
  for (const struct saved_register *at = rule->saved; at < rule->saved + rule->saved_count; at++)
    if (at->where == SAVED_IN_FRAME && -at->offset - rule->offset > (int64_t)pushed)
      pushed = (uint64_t)(-at->offset - rule->offset);
  uint64_t frame = walk->registers.value[REGISTER_SP] + locals + pushed;
  uint64_t slot = frame + offsetof(struct frame_link, return_address);
  return machine_is_return_address(&walk->memory, memory_u64(&walk->memory, slot)) ? frame : 0;
}

/* Old toolchains give the program's first function no unwind entry. Nor has the loader's, which
 * calls the libraries' constructors. */
static bool is_in_start(const struct walk *walk) {
  return instruction_of(walk) - process_entry < START_SIZE ||
         (process_loader_entry && instruction_of(walk) - process_loader_entry < LOADER_START_SIZE);
}

void walk_add_outermost(uint64_t start, uint64_t size) {
  if (outermost_count == OUTERMOST_MOST) return;
  outermost[outermost_count].start = start;
  outermost[outermost_count].size = size;
  outermost_count++;
}

static bool is_outermost(uint64_t instruction) {
  for (size_t i = 0, count = outermost_count; i < count; i++)
    if (instruction - outermost[i].start < outermost[i].size) return true;
  return false;
}

/* ---- Generated code ---- */

#define RETURN_ADDRESS                                                                             \
  { -(int)sizeof(uint64_t), REGISTER_PC, SAVED_IN_FRAME }

/* Leaves the frame if that leads to a call. Else it changes nothing. */
static bool leave_to_call(struct walk *walk, const struct unwind_rule *rule) {
  if (rule->kind != RULE_PLAIN && rule->kind != RULE_INDIRECT) return false;
  struct registers registers = walk->registers;
  bool was_interrupted = walk->is_interrupted, was_in_chain = walk->is_in_chain;
  if (leave_frame(walk, rule) && walk_is_return_address(walk, walk->registers.value[REGISTER_PC]))
    return true;
  walk->registers = registers;
  walk->is_interrupted = was_interrupted;
  walk->is_in_chain = was_in_chain;
  return false;
}

static struct unwind_rule rule_from_instructions(struct walk *walk) {
  struct frame_layout layout;
  if (!machine_follow_to_return(&walk->memory, walk->registers.value[REGISTER_PC],
                                !walk->is_interrupted, &layout))
    return (struct unwind_rule){0};
  struct frame_place end = layout.return_address;
  end.offset += sizeof(uint64_t);
  struct unwind_rule rule = {end.offset, RULE_PLAIN, end.base, .saved_count = 1,
                             .saved = {RETURN_ADDRESS}};
  for (const struct saved_place *at = layout.saved; at < layout.saved + PRESERVED_COUNT; at++) {
    int32_t offset = at->place.offset - end.offset;
    bool is_known = at->place.base == end.base && offset == (int16_t)offset;
    if (at->place.base)
      rule.saved[rule.saved_count++] = (struct saved_register){
          (int16_t)offset, at->name, is_known ? SAVED_IN_FRAME : SAVED_NOWHERE};
  }
  return rule;
}

/* What the code after a call showed is kept until some code is removed. Since that may go untold,
 * it is also kept for only a few seconds, which end at another time for each address. */
static bool leave_by_instructions(struct walk *walk) {
  uint64_t key = hash_word(hash_word(0, code_frames_removals), walk->registers.value[REGISTER_PC]);
  key = hash_word(key, (walk->sample.header.time + (uint32_t)key) >> 32);
  struct unwind_rule rule;
  if (walk->is_interrupted || !recall(key, &rule)) {
    rule = rule_from_instructions(walk);
    if (!walk->is_interrupted) remember(key, rule);
  }
  return leave_to_call(walk, &rule);
}

/* Tries what the VM has said, and then, with `may_explore`, what the code and the stack show. */
static enum chain_step leave_generated(struct walk *walk, bool may_explore) {
  enum frame_pointer frame_pointer;
  struct unwind_rule rule = code_frames_rule(instruction_of(walk), &frame_pointer);
  if (rule.kind == RULE_OUTERMOST) return CHAIN_ENDS;
  if (leave_to_call(walk, &rule)) return CHAIN_GOES_ON;
  if (frame_pointers_are_trusted()) return frame_pointers_leave(walk);
  if (!may_explore && !frame_pointer) return CHAIN_BROKEN;
  /* Even one that is kept is the caller's in a prolog or an epilog. */
  bool is_sure = frame_pointer == FRAME_POINTER_KEPT && !walk->is_interrupted;
  if (!is_sure && leave_by_instructions(walk)) return CHAIN_GOES_ON;
  if (frame_pointer) return frame_pointers_leave(walk);
  return frame_pointers_leave_if_nearest(walk) ? CHAIN_GOES_ON : CHAIN_BROKEN;
}

/* Some linkers give a PLT no unwind entry. */
static bool leave_plt(struct walk *walk) {
  static const struct unwind_rule frameless = {sizeof(uint64_t), RULE_PLAIN, REGISTER_SP,
                                               .saved_count = 1, .saved = {RETURN_ADDRESS}};
  return walk->is_interrupted &&
         machine_is_at_far_jump(&walk->memory, walk->registers.value[REGISTER_PC]) &&
         leave_to_call(walk, &frameless);
}

/* ---- The walk ---- */

static bool hosts_visit(struct walk *walk, bool is_in_library) {
  FOR_HOSTS(host) if ((*host)->visit && (*host)->visit(walk, is_in_library)) return true;
  return false;
}

static bool hosts_recover(struct walk *walk) {
  FOR_HOSTS(host) if ((*host)->recover && (*host)->recover(walk)) return true;
  return false;
}

/* Returns false at the end of the stack, or of what can be read of it. A frame that a host has
 * taken for its VM's is left only as that host says. */
static bool step_out(struct walk *walk, bool is_hosts) {
  enum cut cut;
  do {
    struct unwind_rule rule = rule_here(walk);
    cut = rule.kind == RULE_NONE ? CUT_NO_RULE : CUT_UNREADABLE;
    if (rule.kind == RULE_OUTERMOST || (rule.kind == RULE_NONE && is_in_start(walk))) return false;
    if (rule.kind == RULE_NONE &&
        (!library_at(walk, instruction_of(walk)) ||
         frame_pointers_may_be_stub(walk->registers.value[REGISTER_PC]))) {
      enum chain_step step = leave_generated(walk, !is_hosts);
      if (step != CHAIN_BROKEN) return step == CHAIN_GOES_ON;
    } else if (rule.kind == RULE_NONE && !is_hosts && leave_plt(walk)) {
      return true;
    }
    uint64_t *frame_pointer = &walk->registers.value[REGISTER_FP];
    if (walk->memory.pipe && !*frame_pointer && rule.kind == RULE_PLAIN && rule.base == REGISTER_FP)
      *frame_pointer = find_frame_pointer(walk, &rule);
    uint64_t stack_pointer = walk->registers.value[REGISTER_SP], instruction = instruction_of(walk);
    if (leave_frame(walk, &rule)) return true;
    if (is_outermost(instruction)) return false;
    walk->registers.value[REGISTER_SP] = stack_pointer;
    is_hosts = true;
  } while (walk_add(walk, (struct frame){.kind = FRAME_CUT, .detail = cut}) && hosts_recover(walk));
  return false;
}

/* Readers take a stream's first library for the program. */
static void announce_program(struct walk *walk, uint64_t now) {
  static _Atomic uint32_t announced_in;
  uint32_t epoch = output_epoch;
  if (announced_in == epoch) return;
  library_find(process_entry, now, &(struct library){0}, &walk->scratch);
  announced_in = epoch;
}

void walk_stack(struct walk *walk, uint64_t now) {
  announce_program(walk, now);
  walk->is_interrupted = true;
  walk->is_in_chain = false;
  walk->library_count = 0;
  walk->host = NULL;
  walk->sample = (struct record_sample){.header = {.kind = RECORD_SAMPLE, .time = now}};

  while (walk_add(walk, (struct frame){.value = walk->registers.value[REGISTER_PC],
                                       .kind = FRAME_ADDRESS,
                                       .flags = walk->is_interrupted ? 0 : FRAME_RETURN})) {
    bool is_in_library = library_at(walk, instruction_of(walk));
    bool is_first = walk->sample.frame_count == 1, is_hosts = hosts_visit(walk, is_in_library);
    if (is_first) walk->began_in_foreign_code = !is_hosts && !is_in_library;
    if (!is_hosts && !is_in_library && !walk_met_foreign_code) walk_met_foreign_code = true;
    if (!step_out(walk, is_hosts)) break;
  }
  if (walk->host) walk->host->finish(walk);
  walk->sample.header.size =
      (uint32_t)(sizeof walk->sample + walk->sample.frame_count * sizeof(struct frame));
}
