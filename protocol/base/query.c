#include "protocol/base/query.h"

#include "protocol/base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>

static int hex_digit(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  c |= 0x20;
  return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

void query_unescape(char *text) {
  char *to = text;
  for (; *text; text++) {
    if (*text == '%' && hex_digit(text[1]) >= 0 && hex_digit(text[2]) >= 0) {
      *to++ = (char)(hex_digit(text[1]) * 16 + hex_digit(text[2]));
      text += 2;
    } else {
      *to++ = *text;
    }
  }
  *to = '\0';
}

vmscope_status query_parse(struct query *query, const char *text) {
  query->count = 0;
  query->storage = strdup(text ? text : "");
  if (!query->storage) return error_no_memory();
  char *rest = NULL;
  for (char *name = strtok_r(query->storage, "&", &rest); name; name = strtok_r(NULL, "&", &rest)) {
    if (query->count == QUERY_MAX_PARAMETERS)
      return error_set(VMSCOPE_INVALID, "more than %d options", QUERY_MAX_PARAMETERS);
    char *value = strchr(name, '=');
    if (value) {
      *value++ = '\0';
      query_unescape(value);
    }
    query->parameters[query->count].name = name;
    query->parameters[query->count++].value = value ? value : "1";
  }
  return VMSCOPE_OK;
}

void query_free(struct query *query) {
  free(query->storage);
  query->storage = NULL;
  query->count = 0;
}

const char *query_get(const struct query *query, const char *name) {
  for (size_t i = query->count; i-- > 0;)
    if (strcmp(query->parameters[i].name, name) == 0) return query->parameters[i].value;
  return NULL;
}

static bool is_among(const char *name, const char *names) {
  while (*names) {
    size_t size = strcspn(names, " ");
    if (size == strlen(name) && memcmp(names, name, size) == 0) return true;
    names += size + (names[size] == ' ');
  }
  return false;
}

vmscope_status query_allow(const struct query *query, const char *names) {
  for (size_t i = 0; i < query->count; i++)
    if (!is_among(query->parameters[i].name, names))
      return error_set(VMSCOPE_INVALID, "unknown option '%s'; the options are: %s",
                       query->parameters[i].name, names);
  return VMSCOPE_OK;
}

vmscope_status query_integer(const struct query *query, const char *name, int64_t least,
                             int64_t most, int64_t *value) {
  const char *text = query_get(query, name);
  if (!text) return VMSCOPE_OK;
  char *end;
  errno = 0;
  int64_t parsed = strtoll(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
  if (errno || end == text || *end || parsed < least || parsed > most)
    return error_set(VMSCOPE_INVALID,
                     "%s must be a whole number from %" PRId64 " to %" PRId64 ", not '%s'", name,
                     least, most, text);
  *value = parsed;
  return VMSCOPE_OK;
}

vmscope_status query_number(const struct query *query, const char *name, double least, double most,
                            double *value) {
  const char *text = query_get(query, name);
  if (!text) return VMSCOPE_OK;
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return error_no_memory();
  char *end;
  double parsed = strtod_l(text, &end, plain);
  freelocale(plain);
  if (end == text || *end || !(parsed >= least && parsed <= most))
    return error_set(VMSCOPE_INVALID, "%s must be a number from %g to %g, not '%s'", name, least,
                     most, text);
  *value = parsed;
  return VMSCOPE_OK;
}

void query_append(struct buffer *text, const char *name, const char *value) {
  if (text->size && text->data[text->size - 1] != '?') buffer_add_string(text, "&");
  buffer_format(text, "%s=", name);
  for (; *value; value++) {
    unsigned char c = (unsigned char)*value;
    if (c == '%' || c == '&' || c == '?' || c <= ' ' || c >= 0x7f)
      buffer_format(text, "%%%02X", c);
    else
      buffer_add(text, value, 1);
  }
}
