/* One piece of code, disassembled: its instructions with their samples, and its spans.
 * Everything in it lies in the view's pool. */
#pragma once

#include "analysis/machine/instruction.h"
#include "analysis/views/view.h"

struct listed_instruction {
  struct instruction decoded;
  uint32_t offset;
  bool is_missing; /* it stands for bytes that were not copied */
  uint32_t label;  /* counted from 1, if a branch in this code leads here */
  uint32_t target; /* the index plus one of the instruction in this code that it leads to */
  struct amount self;
  uint64_t landed;    /* the samples that found the thread about to run it */
  uint64_t uncertain; /* those of `self` that may belong to what leads here */
  uint64_t in_calls;  /* the samples in what it called */
  uint32_t callee;    /* the code that most of those were under, if it is an indirect call */
};

struct listed_region {
  const char *name;
  uint32_t kind;       /* a vmscope_region_kind */
  uint32_t first, end; /* indexes of instructions */
  struct amount self;
};

struct listed_span {
  uint64_t offset;
  struct text positions, steps, ir;
};

struct disassembly {
  uint32_t code;
  uint64_t address;
  struct text bytes; /* empty if the profile has none */
  uint32_t patches;  /* how often the bytes had changed by the version shown */
  bool patched_later;
  bool hides_data; /* it is to be listed without what may be the program's data */
  struct listed_instruction *instructions;
  struct listed_region *regions; /* after disassembly_find_regions */
  struct listed_span *spans;
  uint32_t count, region_count, span_count;
  struct amount self;    /* of all the code */
  uint64_t beyond_bytes; /* samples of that which lie in no instruction */
};

/* Also finds the regions. Of code that was patched, takes the last version before the selection
 * ends. */
bool disassemble(struct view *view, uint32_t code, struct disassembly *result);

/* The same without regions, `self` or `in_calls`, at a cost that does not grow with the profile.
 * `tallies` are all whose first frame is in the code. Needs model_load_stacks. */
bool disassembly_read(struct view *view, uint32_t code, const uint32_t *tallies, size_t tally_count,
                      struct disassembly *result);

/* Divides the code into its prolog, body, loops and exits: as the host reported them, or else as
 * the instructions suggest. */
bool disassembly_find_regions(struct view *view, struct disassembly *disassembly);
const char *region_kind_name(uint64_t kind);

/* How many bytes at the start of some code set up its frame. Looks at PROLOG_MAX_SIZE at most. */
enum { PROLOG_MAX_SIZE = 128 };
uint32_t prolog_size(struct text bytes);

/* The index of the instruction that holds an offset; `count` if none does. */
uint32_t disassembly_find(const struct disassembly *disassembly, uint64_t offset);

/* "NAME in LIBRARY: 12.3% of the time, 45 samples". */
const char *disassembly_title(struct view *view, const struct disassembly *disassembly);

/* Makes the rows of the view `instructions`, without its notes. Needs the regions. */
void disassembly_list(struct view *view, const struct disassembly *disassembly, bool folding);
