/* All the code of one process, generated and native: what lies at an address, and the names of the
 * addresses that sampled code calls, jumps to and loads from. Those names are written while
 * recording, since afterwards the libraries may be gone. */
#ifndef ANALYSIS_PROFILE_REFERENCES_H
#define ANALYSIS_PROFILE_REFERENCES_H

#include "analysis/profile/generated.h"
#include "analysis/profile/native.h"

struct process_code {
  struct recorded_process *process;
  struct native_set *native; /* of the whole run */
  struct generated_set generated;
  struct mapping_set mappings;
};

/* Generated code and the offset in it, or a mapping and the address in its file, or neither. */
struct code_location {
  struct generated *code;
  struct mapping *mapping;
  uint64_t offset;
};

struct code_location location_at(struct process_code *all, uint64_t address, uint64_t time);

/* Empties the process's queue of referrers, and writes their rows of `reference`. */
void references_write(struct process_code *all);

#endif
