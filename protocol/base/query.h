/* Queries: how options and views are named in one string, as in a URL.
 *
 *   rate=2000&mode=wall        functions?thread=12&name=a%26b
 *
 * In a value, "%", "&" and NUL are written %XX; any other byte may be. A bare name means name=1. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

enum { QUERY_MAX_PARAMETERS = 64 };

struct query {
  char *storage;
  size_t count;
  struct {
    const char *name, *value;
  } parameters[QUERY_MAX_PARAMETERS];
};

/* Parses "a=1&b=2"; NULL is empty. Call query_free whatever the outcome. */
vmscope_status query_parse(struct query *query, const char *text);
void query_free(struct query *query);

/* The last value given for `name`, or NULL. */
const char *query_get(const struct query *query, const char *name);

/* Fails on a parameter that is not among the space-separated `names`. */
vmscope_status query_allow(const struct query *query, const char *names);

/* These leave `value` alone when the parameter is absent. Integers are decimal or 0x-hexadecimal.
 * Numbers have a decimal point whatever the locale. */
vmscope_status query_integer(const struct query *query, const char *name, int64_t least,
                             int64_t most, int64_t *value);
vmscope_status query_number(const struct query *query, const char *name, double least, double most,
                            double *value);

/* Appends name=value, escaped, with "&" before it unless `text` is empty or ends in "?". */
void query_append(struct buffer *text, const char *name, const char *value);

/* Undoes the %XX escapes in place. A "%" that starts none stands for itself. */
void query_unescape(char *text);
