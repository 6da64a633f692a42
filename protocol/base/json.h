/* Rows and users' text as Jansson's values, which the caller takes over. NULL when out of memory.
 */
#pragma once

#include "protocol/base/text.h"
#include "protocol/vmscope.h"

#include <jansson.h>

/* Escaping all but ASCII keeps C1 controls and reordering marks off a terminal. */
enum { JSON_STYLE = JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15) };

/* What is not known is null, bytes are hex digits, and a byte that is not UTF-8 becomes U+FFFD. */
json_t *json_of_value(vmscope_value value);
json_t *json_of_string(const char *string);

/* An object with every column, hidden ones too. */
json_t *json_of_row(const vmscope_rows *rows, size_t row);
