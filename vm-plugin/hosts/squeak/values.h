/* The protocol's values as Smalltalk objects, and back: nil, Integer, Float, String (its bytes as
 * they are) and ByteArray. Rows are an Array of five: the title, and Arrays of the columns' names,
 * their styles, the notes and the rows, each of which is an Array of cells. */
#pragma once

#include "protocol/vmscope.h"
#include "vm-plugin/hosts/squeak/proxy.h"

/* Returns 0 if the image has no room. It may collect garbage. */
reference value_to_object(vmscope_value value);

/* A copy of an object, which outlives a collection. Start from {0}. */
struct argument {
  vmscope_value value;
  char *memory;
};

/* Returns what is wrong with the object, or NULL. Free the argument either way. */
const char *argument_from_object(struct argument *argument, reference object);
void argument_free(struct argument *argument);
