#include "vm-plugin/hosts/squeak/values.h"

#include "protocol/base/rows.h"

#include <stdlib.h>

enum { TITLE, NAMES, STYLES, NOTES, ROWS, TABLE_PARTS };
enum { COLUMNS_MAX = 256 };

/* ---- To the image ---- */

static reference bytes_object(reference class, const void *bytes, size_t size) {
  reference object = size < INT32_MAX ? PROXY(INSTANTIATE, class, (int64_t)size) : 0;
  if (object && size) memcpy(proxy_bytes(object), bytes, size);
  return object;
}

static reference string_object(const char *string) {
  struct text text = text_of(string);
  return bytes_object(PROXY(CLASS_STRING), text.data, text.size);
}

static reference integer_object(int64_t integer) {
  /* Only Spur, which tags them with three bits, has SmallIntegers of more than 31. */
  int64_t limit = INT64_C(1) << (PROXY(INTEGER_OBJECT, 1) == 9 ? 60 : 30);
  if (integer >= -limit && integer < limit) return PROXY(INTEGER_OBJECT, integer);
  reference class = integer < 0 ? PROXY(CLASS_LARGE_NEGATIVE) : PROXY(CLASS_LARGE_POSITIVE);
  if (class == PROXY(NIL)) return proxy_float_object((double)integer);
  uint64_t magnitude = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
  return bytes_object(class, &magnitude, sizeof magnitude - (size_t)__builtin_clzll(magnitude) / 8);
}

/* A part of some rows, and the row if the part is one. */
struct source {
  const vmscope_rows *rows;
  size_t row;
};
typedef reference element_maker(struct source source, size_t index);

static reference array_object(size_t count, element_maker *make, struct source source) {
  reference array = PROXY(INSTANTIATE, PROXY(CLASS_ARRAY), (int64_t)count);
  for (size_t i = 0; array && i < count; i++) {
    PROXY(PUSH_REMAPPABLE, array);
    reference element = make(source, i);
    array = PROXY(POP_REMAPPABLE);
    if (!element) return 0;
    PROXY(STORE, (int64_t)i, array, element);
  }
  return array;
}

static size_t count_of(const vmscope_rows *rows, const char *(*get)(const vmscope_rows *, size_t)) {
  size_t count = 0;
  while (get(rows, count)) count++;
  return count;
}

static reference make_name(struct source source, size_t index) {
  return string_object(vmscope_rows_column_name(source.rows, index));
}

static reference make_style(struct source source, size_t index) {
  return string_object(vmscope_rows_column_style(source.rows, index));
}

static reference make_note(struct source source, size_t index) {
  return string_object(vmscope_rows_note(source.rows, index));
}

static reference make_cell(struct source source, size_t index) {
  return value_to_object(vmscope_rows_value(source.rows, source.row, index));
}

static reference make_row(struct source source, size_t index) {
  return array_object(count_of(source.rows, vmscope_rows_column_name), make_cell,
                      (struct source){source.rows, index});
}

static reference make_part(struct source source, size_t index) {
  size_t columns = count_of(source.rows, vmscope_rows_column_name);
  switch (index) {
  case TITLE: return string_object(vmscope_rows_title(source.rows));
  case NAMES: return array_object(columns, make_name, source);
  case STYLES: return array_object(columns, make_style, source);
  case NOTES: return array_object(count_of(source.rows, vmscope_rows_note), make_note, source);
  default: return array_object(vmscope_rows_count(source.rows), make_row, source);
  }
}

reference value_to_object(vmscope_value value) {
  switch (value.type) {
  case VMSCOPE_INTEGER: return integer_object(value.as.integer);
  case VMSCOPE_DOUBLE: return proxy_float_object(value.as.real);
  case VMSCOPE_STRING: return bytes_object(PROXY(CLASS_STRING), value.as.data, value.size);
  case VMSCOPE_BYTES: return bytes_object(PROXY(CLASS_BYTE_ARRAY), value.as.data, value.size);
  case VMSCOPE_ROWS: return array_object(TABLE_PARTS, make_part, (struct source){value.as.rows, 0});
  default: return PROXY(NIL);
  }
}

/* ---- From the image ---- */

static bool is_large_integer(reference object) {
  reference class = PROXY(CLASS_OF, object);
  return class == PROXY(CLASS_LARGE_POSITIVE) || class == PROXY(CLASS_LARGE_NEGATIVE);
}

static bool integer_from_object(reference object, int64_t *integer) {
  if (PROXY(IS_SMALL_INTEGER, object)) {
    *integer = PROXY(INTEGER_VALUE, object);
    return true;
  }
  if (!is_large_integer(object) || PROXY(BYTE_SIZE, object) > 8) return false;
  int64_t magnitude = 0;
  memcpy(&magnitude, proxy_bytes(object), (size_t)PROXY(BYTE_SIZE, object));
  if (magnitude < 0) return false;
  *integer = PROXY(CLASS_OF, object) == PROXY(CLASS_LARGE_POSITIVE) ? magnitude : -magnitude;
  return true;
}

/* The text lasts until the next collection. */
static bool text_from_object(reference object, struct text *text) {
  if (!PROXY(IS_BYTES, object) || is_large_integer(object)) return false;
  *text = (struct text){proxy_bytes(object), (size_t)PROXY(BYTE_SIZE, object)};
  return true;
}

/* -1 for anything but an Array. */
static int64_t array_size(reference object) {
  return PROXY(CLASS_OF, object) == PROXY(CLASS_ARRAY) ? PROXY(SLOT_COUNT, object) : -1;
}

/* A string or bytes still lies in the image, and does not end in NUL. */
static const char *cell_from_object(reference object, vmscope_value *value) {
  struct text text;
  *value = (vmscope_value){0};
  if (integer_from_object(object, &value->as.integer)) {
    value->type = VMSCOPE_INTEGER;
  } else if (text_from_object(object, &text)) {
    bool is_bytes = PROXY(CLASS_OF, object) == PROXY(CLASS_BYTE_ARRAY);
    *value =
        (vmscope_value){is_bytes ? VMSCOPE_BYTES : VMSCOPE_STRING, text.size, {.data = text.data}};
  } else if (PROXY(IS_FLOAT, object)) {
    *value = (vmscope_value){VMSCOPE_DOUBLE, 0, {.real = proxy_float_value(object)}};
  } else if (is_large_integer(object)) {
    return "does not fit in 64 bits";
  } else if (object != PROXY(NIL)) {
    return "is not an Integer, a Float, a String of bytes, a ByteArray or a table";
  }
  return NULL;
}

static bool add_row(vmscope_rows *rows, reference row, int64_t columns) {
  if (array_size(row) != columns) return false;
  for (int64_t i = 0; i < columns; i++) {
    vmscope_value cell;
    if (cell_from_object(PROXY(FETCH, i, row), &cell)) return false;
    switch (cell.type) {
    case VMSCOPE_INTEGER: rows_add_integer(rows, cell.as.integer); break;
    case VMSCOPE_DOUBLE: rows_add_double(rows, cell.as.real); break;
    case VMSCOPE_STRING: rows_add_text(rows, (struct text){cell.as.data, cell.size}); break;
    case VMSCOPE_BYTES: rows_add_bytes(rows, cell.as.data, cell.size); break;
    default: rows_add_nothing(rows);
    }
  }
  return true;
}

/* The columns' strings must last as long as the rows, so they go to the argument's memory. */
static vmscope_rows *create_rows(struct argument *argument, const reference *parts) {
  enum { WORD_SIZE = 64 };
  struct column columns[COLUMNS_MAX];
  int64_t count = array_size(parts[NAMES]);
  if (count < 1 || count > COLUMNS_MAX || array_size(parts[STYLES]) != count) return NULL;
  char *word = argument->memory = calloc(2 * (size_t)count, WORD_SIZE);
  for (int64_t i = 0; word && i < count; i++) {
    columns[i] = (struct column){word, word + WORD_SIZE};
    for (int part = NAMES; part <= STYLES; part++, word += WORD_SIZE) {
      struct text text;
      if (!text_from_object(PROXY(FETCH, i, parts[part]), &text)) return NULL;
      memcpy(word, text.data, text.size < WORD_SIZE ? text.size : WORD_SIZE - 1);
    }
  }
  return word ? rows_create(columns, (size_t)count) : NULL;
}

static bool fill_rows(vmscope_rows *rows, const reference *parts) {
  struct text text;
  int64_t notes = array_size(parts[NOTES]), count = array_size(parts[ROWS]);
  if (notes < 0 || count < 0 || !text_from_object(parts[TITLE], &text)) return false;
  rows_set_title(rows, "%.*s", (int)text.size, text.data);
  for (int64_t i = 0; i < notes; i++) {
    if (!text_from_object(PROXY(FETCH, i, parts[NOTES]), &text)) return false;
    rows_add_note(rows, "%.*s", (int)text.size, text.data);
  }
  for (int64_t i = 0; i < count; i++)
    if (!add_row(rows, PROXY(FETCH, i, parts[ROWS]), array_size(parts[NAMES]))) return false;
  return true;
}

static const char *rows_from_object(struct argument *argument, reference table) {
  static const char not_a_table[] =
      "is an Array, but no table: {title. names. styles. notes. rows}";
  reference parts[TABLE_PARTS];
  if (array_size(table) != TABLE_PARTS) return not_a_table;
  for (int64_t i = 0; i < TABLE_PARTS; i++) parts[i] = PROXY(FETCH, i, table);
  vmscope_rows *rows = create_rows(argument, parts);
  if (!rows || !fill_rows(rows, parts)) {
    vmscope_rows_free(rows);
    return not_a_table;
  }
  if (rows_finish(rows, &argument->value.as.rows)) return "is too large for the memory";
  argument->value.type = VMSCOPE_ROWS;
  return NULL;
}

const char *argument_from_object(struct argument *argument, reference object) {
  if (array_size(object) >= 0) return rows_from_object(argument, object);
  vmscope_value *value = &argument->value;
  const char *problem = cell_from_object(object, value);
  if (value->type != VMSCOPE_STRING && value->type != VMSCOPE_BYTES) return problem;
  argument->memory = calloc(value->size + 1, 1);
  if (!argument->memory) return "is too large for the memory";
  value->as.data = memcpy(argument->memory, value->as.data, value->size);
  return NULL;
}

void argument_free(struct argument *argument) {
  if (argument->value.type == VMSCOPE_ROWS) vmscope_rows_free(argument->value.as.rows);
  free(argument->memory);
}
