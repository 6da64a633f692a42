#include "vm-plugin/hosts/pypy/literals.h"

#include "protocol/base/hash.h"
#include "protocol/base/privacy.h"

#include <stdlib.h>

/* Without the sign, since the compiler turns a subtraction into an addition. */
static uint64_t key_of(struct text number) {
  size_t sign = number.size && *number.data == '-';
  return hash_bytes(0, number.data + sign, number.size - sign);
}

void pypy_literals_add(struct literals *literals, struct text number) {
  map_put(&literals->digits, key_of(number), true);
}

void pypy_literals_free(struct literals *literals) { map_free(&literals->digits); }

/* The size of the number that is the argument at `at`, or 0. Elsewhere digits are part of a name or
 * of the description of a field. */
static size_t size_of_number(struct text operation, size_t at) {
  const char *text = operation.data;
  if (at < 2 || (text[at - 1] != '(' && memcmp(text + at - 2, ", ", 2) != 0)) return 0;
  size_t digits = at + (text[at] == '-'), end = digits;
  while (end < operation.size && ((text[end] >= '0' && text[end] <= '9') || text[end] == '.'))
    end++;
  return end > digits ? end - at : 0;
}

void pypy_literals_write(const struct literals *literals, struct text operation,
                         struct buffer *out) {
  size_t written = 0;
  for (size_t at = 0; at < operation.size; at++) {
    struct text number = {operation.data + at, size_of_number(operation, at)};
    if (!number.size || map_get(&literals->digits, key_of(number))) continue;
    bool is_float = memchr(number.data, '.', number.size);
    if (!is_float && number_is_too_small_to_hide(strtoll(number.data, NULL, 10))) continue;
    buffer_add(out, operation.data + written, at - written);
    buffer_add_string(out, is_float ? "<float>" : "<int>");
    written = at + number.size;
  }
  buffer_add(out, operation.data + written, operation.size - written);
}
