/* Checking a RECORD_CODE, and storing its regions and spans in the profile. */
#ifndef ANALYSIS_PROFILE_CODE_RECORD_H
#define ANALYSIS_PROFILE_CODE_RECORD_H

#include "analysis/profile/descriptions.h"
#include "protocol/stream/code_record.h"

/* Where the stack of a span is to be found. */
struct span_entry {
  uint32_t offset, depth;
  uint32_t positions; /* their offset in the record */
};

/* Checks the whole record, and appends a `struct span_entry` for each span. */
bool code_record_index(const struct record *record, struct buffer *spans);

/* Writes the regions and spans of a checked record. */
void code_record_write(struct function_set *functions, uint32_t row, const struct record *record);

#endif
