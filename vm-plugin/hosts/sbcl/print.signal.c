/* A small Lisp printer, for the names of functions and the forms that they were compiled from. */
#include "vm-plugin/hosts/sbcl/heap.h"

#include "protocol/base/privacy.h"

enum { DEPTH_MOST = 40, LISTS_MOST = 256 };

struct printer {
  struct memory *memory;
  struct fixed_writer *writer;
  enum print_style style;
  size_t list_count;
  lisp_object lists[LISTS_MOST];
};

static void put(struct printer *printer, const char *text) {
  fixed_write(printer->writer, text, strlen(text));
}

static void put_quoted(struct printer *printer, struct vector string, const char *quote) {
  put(printer, quote);
  for (uint64_t i = 0; i < string.length && !printer->writer->failed; i++) {
    uint32_t character = (uint32_t)heap_element(printer->memory, string, i);
    if (character == (uint32_t)*quote || character == '\\') put(printer, "\\");
    fixed_write_character(printer->writer, character);
  }
  put(printer, quote);
}

static bool needs_bars(uint32_t character) {
  for (const char *special = "\"'(),;\\`|:"; *special; special++)
    if (character == (uint32_t)*special) return true;
  return character <= ' ' || (character >= 'a' && character <= 'z');
}

static void put_name(struct printer *printer, struct vector name) {
  struct fixed_writer before = *printer->writer;
  bool is_plain = name.length > 0;
  for (uint64_t i = 0; i < name.length && is_plain && !printer->writer->failed; i++) {
    uint32_t character = (uint32_t)heap_element(printer->memory, name, i);
    is_plain = !needs_bars(character);
    bool is_upper = character >= 'A' && character <= 'Z';
    fixed_write_character(printer->writer, is_upper ? character - 'A' + 'a' : character);
  }
  if (is_plain) return;
  *printer->writer = before;
  put_quoted(printer, name, "|");
}

static void put_symbol(struct printer *printer, struct vector name, struct vector package) {
  struct memory *memory = printer->memory;
  if (!heap_is_string(package)) {
    put(printer, "#:");
  } else if (heap_string_is(memory, package, "KEYWORD")) {
    put(printer, ":");
  } else if (!heap_string_is(memory, package, "COMMON-LISP") &&
             !heap_string_is(memory, package, "COMMON-LISP-USER")) {
    put_name(printer, package);
    put(printer, "::");
  }
  put_name(printer, name);
}

static void put_fixnum(struct printer *printer, int64_t number) {
  if (number < 0) put(printer, "-");
  fixed_write_decimal(printer->writer, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

static bool was_printed(struct printer *printer, lisp_object list) {
  if (printer->style != PRINT_MARKS_SHARED) return false;
  for (size_t i = 0; i < printer->list_count; i++)
    if (printer->lists[i] == list) return true;
  printer->writer->failed |= printer->list_count == LISTS_MOST;
  if (!printer->writer->failed) printer->lists[printer->list_count++] = list;
  return false;
}

static void put_atom(struct printer *printer, lisp_object object) {
  struct vector name, package, vector = heap_vector(printer->memory, object);
  bool is_name = printer->style == PRINT_PLAIN;
  if (heap_is_fixnum(object) && (is_name || number_is_too_small_to_hide((int64_t)object / 2)))
    put_fixnum(printer, (int64_t)object / 2);
  else if (heap_is_nil(printer->memory, object))
    put(printer, "nil");
  else if (heap_symbol(printer->memory, object, &name, &package))
    put_symbol(printer, name, package);
  else if (heap_is_string(vector))
    put(printer, "\"...\"");
  else /* an instance may be a comma, which holds forms that the compiler counts */
    put(printer, (object & LOWTAG_MASK) == LOWTAG_INSTANCE ? "#<instance>" : "#<constant>");
}

// NOLINTNEXTLINE(misc-no-recursion): DEPTH_MOST bounds it
static void put_object(struct printer *printer, lisp_object object, unsigned depth) {
  struct memory *memory = printer->memory;
  lisp_object element, rest;
  printer->writer->failed |= depth > DEPTH_MOST;
  if (printer->writer->failed) return;
  if (!heap_cons(memory, object, &element, &rest)) {
    put_atom(printer, object);
    return;
  }
  if (was_printed(printer, object)) {
    put(printer, "#1#");
    return;
  }
  put(printer, "(");
  if (heap_is_named(memory, element, "FAST-METHOD") ||
      heap_is_named(memory, element, "SLOW-METHOD"))
    put(printer, ":method"); /* as the debugger names them */
  else
    put_object(printer, element, depth + 1);
  for (lisp_object before = element;
       !printer->writer->failed && heap_cons(memory, rest, &element, &rest); before = element) {
    put(printer, " ");
    struct vector file = heap_vector(memory, element);
    if (printer->style == PRINT_PLAIN && heap_is_string(file) &&
        heap_is_named(memory, before, "IN"))
      put_quoted(printer, file, "\"");
    else
      put_object(printer, element, depth + 1);
  }
  if (!heap_is_nil(memory, rest)) {
    put(printer, " . ");
    put_atom(printer, rest);
  }
  put(printer, ")");
}

void heap_print(struct memory *memory, lisp_object object, enum print_style style,
                struct fixed_writer *writer) {
  struct printer printer = {memory, writer, style, 0, {0}};
  put_object(&printer, object, 0);
}
