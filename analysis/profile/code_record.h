/* Reading a RECORD_CODE. What these return points into the record. */
#ifndef ANALYSIS_PROFILE_CODE_RECORD_H
#define ANALYSIS_PROFILE_CODE_RECORD_H

#include "analysis/profile/building.h"

struct code_record {
  struct record_code fixed;
  struct text name, bytes;
  struct cursor regions; /* and then the spans */
};

/* Where the stack of a span is to be found. */
struct span_entry {
  uint32_t offset, depth;
  uint32_t positions; /* their offset in the record */
};

/* Reads up to the regions. */
struct code_record code_record_open(const struct record *record);

/* Checks the whole record, and appends a `struct span_entry` for each span. */
bool code_record_index(const struct record *record, struct buffer *spans);

/* Writes the regions and spans of a checked record. */
void code_record_write(struct builder *builder, uint32_t row, const struct record *record);

#endif
