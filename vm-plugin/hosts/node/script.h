/* Reads the script of a function from V8's heap, by the layout that V8 exports for debuggers.
 *
 * Only for an isolate's own thread, while it logs that function: nothing moves then. Every read is
 * guarded, and every object's type is checked. */
#pragma once

#include "protocol/base/buffer.h"
#include "vm-plugin/kit/host.h"

/* Returns false if this V8 does not export its layout, or compresses its pointers. */
bool script_find_layout(void);

/* Where each line ends, in UTF-16 units from the start of the script. */
struct script_lines {
  uint64_t ends, count; /* `count` is 0 if they are not known */
};

/* `function` is the address of a SharedFunctionInfo. */
struct script_lines script_lines_of(struct memory *memory, uint64_t function);

/* Finds the line and column of an offset, both counted from 0. */
bool script_locate(struct memory *memory, struct script_lines lines, uint64_t offset,
                   uint32_t *line, uint32_t *column);

/* Appends the data: URL of the script's source map, if it has such a one of at most `limit` bytes.
 */
void script_add_inline_map(struct memory *memory, uint64_t function, size_t limit,
                           struct buffer *url);
