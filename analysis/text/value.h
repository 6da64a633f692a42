/* One cell as a person reads it. */
#ifndef ANALYSIS_TEXT_VALUE_H
#define ANALYSIS_TEXT_VALUE_H

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

/* Appends visible text, in one of the styles of docs/views.md. What is not known adds nothing. */
void value_add(struct buffer *out, const char *style, vmscope_value value);

#endif
