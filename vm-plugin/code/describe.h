/* Writes the records with which a host describes code and functions. */
#ifndef VM_PLUGIN_CODE_DESCRIBE_H
#define VM_PLUGIN_CODE_DESCRIBE_H

#include "protocol/stream/records.h"

/* Each appends a whole record, and fills in its header. */
void describe_function(struct buffer *records, struct record_function function, struct text name,
                       struct text file);
void describe_symbol(struct buffer *records, struct record_symbol symbol, struct text name);

/* Begins a RECORD_CODE with a copy of the bytes at its address, and returns what record_end needs.
 * Its regions and spans follow. A time of 0 is now. */
size_t describe_code(struct buffer *records, struct record_code code, struct text name,
                     size_t size);
void describe_region(struct buffer *records, uint32_t offset, uint32_t kind, const char *name);

#endif
