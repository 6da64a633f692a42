#include "protocol/code_maps/perf_map.h"

#include "protocol/code_maps/dialect.h"

static bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

/* NULs are what is left when a file is emptied under a writer that goes on at its old place. */
static void skip_blanks(struct cursor *cursor) {
  while (cursor->left && (is_blank(*cursor->at) || !*cursor->at)) cursor_take(cursor, 1);
}

static int digit_of(char letter) {
  if (letter >= '0' && letter <= '9') return letter - '0';
  letter |= 'a' - 'A';
  return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

static bool take_number(struct cursor *cursor, uint64_t *number) {
  if (cursor->left > 2 && cursor->at[0] == '0' && (cursor->at[1] == 'x' || cursor->at[1] == 'X'))
    cursor_take(cursor, 2);
  const char *start = cursor->at;
  for (*number = 0; cursor->left && !is_blank(*cursor->at); cursor_take(cursor, 1)) {
    int digit = digit_of(*cursor->at);
    if (digit < 0 || *number >> 60) return false;
    *number = *number << 4 | (unsigned)digit;
  }
  bool has_digits = cursor->at > start;
  skip_blanks(cursor);
  return has_digits;
}

enum perf_map_kind perf_map_parse(struct text line, struct load *load) {
  while (line.size && strchr(" \t\r\n", line.data[line.size - 1])) line.size--;
  name_take_prefix(&line, "\uFEFF");
  struct cursor cursor = cursor_over(line.data, line.size);
  skip_blanks(&cursor);
  if (!cursor.left) return PERF_MAP_NOTHING;
  *load = (struct load){0};
  if (!take_number(&cursor, &load->address) || !take_number(&cursor, &load->size) ||
      load->address + load->size < load->address)
    return PERF_MAP_DAMAGED;
  load->name = cursor_take(&cursor, cursor.left);
  return load->size == 0              ? PERF_MAP_NOTHING
         : load->size > CODE_MAX_SIZE ? PERF_MAP_TOO_BIG
                                      : PERF_MAP_LOAD;
}
