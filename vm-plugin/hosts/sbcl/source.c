#include "vm-plugin/hosts/sbcl/source.h"

#include "protocol/base/buffer.h"
#include "protocol/base/containers.h"
#include "protocol/base/cursor.h"
#include "protocol/base/hash.h"
#include "vm-plugin/hosts/sbcl/vm.h"
#include "vm-plugin/kit/sources.h"

#include <ctype.h>
#include <strings.h>

/* ---- Forms ---- */

/* Finds the forms in Lisp text, and numbers them as SBCL's compiler does. Debug information has
 * only those numbers. Nothing is evaluated, so where the numbering depends on what the reader would
 * compute, such as after #. or an unknown feature, the later forms are left out. */

/* Offsets in the text; `end` is past the last character. */
struct form {
  uint32_t start, end;
};

/* Up to 2.5.10, what is quoted has no numbers, and a comma is no form. */
enum numbering { NUMBERING_SKIPS_QUOTED, NUMBERING_COUNTS_ALL };

// NOLINTBEGIN(misc-no-recursion): DEPTH_MOST bounds it

enum { DEPTH_MOST = 1000, DEPTH_NUMBERED = 100 };
enum truth { NO, YES, UNKNOWN };

struct reader {
  struct text text;
  size_t at;
  enum numbering numbering;
  struct buffer *forms;
  unsigned depth;
  bool has_lost_count, failed;
};

static bool read_object(struct reader *reader, bool counts);

/* 0 at the end. */
static char peek(const struct reader *reader, size_t ahead) {
  return reader->at + ahead < reader->text.size ? reader->text.data[reader->at + ahead] : '\0';
}

static bool take(struct reader *reader, const char *expected) {
  size_t size = strlen(expected);
  for (size_t i = 0; i < size; i++)
    if (peek(reader, i) != expected[i]) return false;
  reader->at += size;
  return true;
}

static void skip_blanks(struct reader *reader) {
  for (size_t comments = 0; peek(reader, 0);) {
    if (take(reader, "#|"))
      comments++;
    else if (comments && take(reader, "|#"))
      comments--;
    else if (comments || is_char_in(peek(reader, 0), " \t\n\r\f"))
      reader->at++;
    else if (take(reader, ";"))
      while (peek(reader, 0) && peek(reader, 0) != '\n') reader->at++;
    else
      break;
  }
}

static void skip_quoted(struct reader *reader, char quote) {
  while (peek(reader, 0) && peek(reader, 0) != quote) reader->at += peek(reader, 0) == '\\' ? 2 : 1;
  reader->failed |= !peek(reader, 0);
  reader->at++;
}

static struct text read_token(struct reader *reader) {
  size_t start = reader->at;
  while (peek(reader, 0) && !is_char_in(peek(reader, 0), " \t\n\r\f()\"';`,")) {
    if (take(reader, "|"))
      skip_quoted(reader, '|');
    else
      reader->at += peek(reader, 0) == '\\' ? 2 : 1;
  }
  reader->failed |= reader->at > reader->text.size;
  return reader->failed ? text_of("")
                        : (struct text){reader->text.data + start, reader->at - start};
}

/* Whether it is one of the words in `list`, each of which has a space after it. */
static bool is_one_of(struct text token, const char *list) {
  if (token.size && *token.data == ':') token = (struct text){token.data + 1, token.size - 1};
  for (const char *end; (end = strchr(list, ' ')); list = end + 1)
    if ((size_t)(end - list) == token.size && strncasecmp(list, token.data, token.size) == 0)
      return true;
  return false;
}

/* Only what holds for every SBCL that we run on: *features* may have changed since. */
static enum truth read_feature(struct reader *reader) {
  skip_blanks(reader);
  if (!take(reader, "(")) {
    size_t start = reader->at;
    struct text token = read_token(reader);
    reader->failed |= reader->at == start;
    if (is_one_of(token, "sbcl common-lisp ansi-cl unix linux x86-64 64-bit little-endian "))
      return YES;
    return is_one_of(token, "nil ignore abcl allegro ccl clasp clisp clozure cmu cmucl corman ecl "
                            "gcl genera lispworks mezzano mkcl openmcl scl darwin win32 windows "
                            "x86 arm arm64 32-bit big-endian ")
               ? NO
               : UNKNOWN;
  }
  skip_blanks(reader);
  struct text word = read_token(reader);
  enum truth decisive = is_one_of(word, "or ") ? YES : NO, truth = decisive == YES ? NO : YES;
  reader->failed |= ++reader->depth > DEPTH_MOST;
  for (skip_blanks(reader); !reader->failed && !take(reader, ")"); skip_blanks(reader)) {
    enum truth part = read_feature(reader);
    if (truth != decisive && (part == decisive || part == UNKNOWN)) truth = part;
  }
  reader->depth--;
  if (truth == UNKNOWN || !is_one_of(word, "and or not ")) return UNKNOWN;
  return is_one_of(word, "not ") ? (truth == YES ? NO : YES) : truth;
}

static size_t begin_form(struct reader *reader, size_t start, bool counts) {
  if (!counts || reader->has_lost_count) return SIZE_MAX;
  reader->has_lost_count = reader->depth >= DEPTH_NUMBERED;
  buffer_add(reader->forms, &(struct form){(uint32_t)start, 0}, sizeof(struct form));
  return reader->forms->failed ? SIZE_MAX : reader->forms->size / sizeof(struct form) - 1;
}

static void end_form(struct reader *reader, size_t index) {
  if (index != SIZE_MAX) ((struct form *)reader->forms->data)[index].end = (uint32_t)reader->at;
}

static void read_next(struct reader *reader, bool counts) {
  while (!reader->failed && !read_object(reader, counts)) {
  }
}

/* After the opening parenthesis. () is no form, since it is no cons. */
static void read_list(struct reader *reader, bool counts) {
  size_t start = reader->at - 1, index = begin_form(reader, start, counts);
  bool is_empty = true;
  for (skip_blanks(reader); !reader->failed && !take(reader, ")"); skip_blanks(reader)) {
    size_t from = reader->at;
    is_empty &= !read_object(reader, counts);
    if (reader->failed) break;
    struct text read = {reader->text.data + from, reader->at - from};
    if (reader->numbering == NUMBERING_SKIPS_QUOTED && *read.data != ':' &&
        is_one_of(read, "quote cl:quote "))
      counts = false;
    skip_blanks(reader);
    if (is_one_of(read, ". ") && is_char_in(peek(reader, 0), "('`,#"))
      reader->has_lost_count |= counts;
  }
  end_form(reader, index);
  if (is_empty && index != SIZE_MAX) reader->forms->size = index * sizeof(struct form);
}

/* A prefix that stands for a list of two. */
static void read_prefixed(struct reader *reader, size_t start, bool counts, bool counts_inside) {
  size_t index = begin_form(reader, start, counts);
  read_next(reader, counts_inside);
  end_form(reader, index);
}

static bool read_conditional(struct reader *reader, enum truth wanted, bool counts) {
  enum truth truth = read_feature(reader);
  if (truth == UNKNOWN) {
    skip_blanks(reader);
    /* An atom has no number, so it does not matter whether it is there. */
    reader->has_lost_count |= counts && is_char_in(peek(reader, 0), "('`,#");
  }
  read_next(reader, counts && truth == wanted);
  return truth == wanted || truth == UNKNOWN;
}

/* After the #. */
static bool read_dispatched(struct reader *reader, bool counts) {
  size_t start = reader->at - 1;
  while (isdigit((unsigned char)peek(reader, 0))) reader->at++;
  char character = (char)tolower((unsigned char)peek(reader, 0));
  reader->at++;
  if (character == '+' || character == '-')
    return read_conditional(reader, character == '+' ? YES : NO, counts);
  if (character == '\'') {
    read_prefixed(reader, start, counts, counts);
  } else if (character == '=') {
    read_next(reader, counts);
  } else if (character == '(') {
    read_list(reader, false);
  } else if (character == '#') { /* a list that is shared is counted again by some versions */
    reader->has_lost_count |= counts && reader->numbering == NUMBERING_COUNTS_ALL;
  } else if (is_char_in(character, "\\:*boxr<")) {
    reader->at += character == '\\';
    struct text token = read_token(reader);
    reader->has_lost_count |= counts && character == '<' && !is_one_of(token, "constant> ");
  } else {
    reader->has_lost_count |= counts && !is_char_in(character, "acps");
    read_next(reader, false);
  }
  return true;
}

/* False if a conditional has left it out. */
static bool read_object(struct reader *reader, bool counts) {
  skip_blanks(reader);
  size_t start = reader->at;
  bool counts_all = counts && reader->numbering == NUMBERING_COUNTS_ALL, is_there = true;
  reader->failed |= !peek(reader, 0) || peek(reader, 0) == ')' || reader->depth >= DEPTH_MOST;
  if (reader->failed) return false;
  reader->depth++;
  if (take(reader, "(")) {
    read_list(reader, counts);
  } else if (take(reader, "\"")) {
    skip_quoted(reader, '"');
  } else if (take(reader, "'")) {
    read_prefixed(reader, start, counts, counts_all);
  } else if (take(reader, "`")) {
    read_prefixed(reader, start, counts, counts);
  } else if (take(reader, ",@") || take(reader, ",.") || take(reader, ",")) {
    read_prefixed(reader, start, counts_all, counts);
  } else if (take(reader, "#")) {
    is_there = read_dispatched(reader, counts);
  } else { /* the standard leaves these four to users' reader macros */
    reader->has_lost_count |= counts && is_char_in(peek(reader, 0), "[]{}");
    read_token(reader);
  }
  reader->depth--;
  reader->failed |= reader->at > reader->text.size;
  return is_there;
}

/* Reads the top-level form at or after `position`, and puts it and the forms in it into `forms`, by
 * number. That stays empty if there is none, or it is not certain which one is meant. */
static void forms_read(struct text text, size_t position, enum numbering numbering,
                       struct buffer *forms) {
  struct reader reader = {text, position, numbering, forms, .failed = text.size > UINT32_MAX};
  buffer_reset(forms);
  read_next(&reader, true);
  if (reader.failed || forms->failed) forms->size = 0;
}
// NOLINTEND(misc-no-recursion)

/* ---- The text of a component ---- */

#define UNIX_EPOCH INT64_C(2208988800) /* as a universal time */

enum { FIRST_TO_COUNT_ALL = 20511 };

/* NULL unless it is there exactly once. */
static const char *find_selection(struct text text, struct text selection) {
  const char *end = text.data + text.size;
  const char *found = memmem(text.data, text.size, selection.data, selection.size);
  bool is_twice =
      found && memmem(found + 1, (size_t)(end - found - 1), selection.data, selection.size);
  return is_twice ? NULL : found;
}

/* A file counts if it has the date that the compiler saw, or the text that an editor sent. */
static bool was_compiled(const void *context, struct text text, const struct stat *facts) {
  const struct component *component = context;
  if (component->selection.size) return find_selection(text, component->selection);
  return facts->st_mtime + UNIX_EPOCH == (int64_t)component->date;
}

void lisp_source_open(struct lisp_source *source, const struct component *component) {
  *source = (struct lisp_source){.component = component, .top_form = NO_FORM};
  /* A namestring has a backslash before each character that would make it a pattern. */
  for (size_t i = 0; i < component->file.size; i++) {
    i += component->file.data[i] == '\\' && i + 1 < component->file.size;
    buffer_add(&source->path, &component->file.data[i], 1);
  }
  struct text path = buffer_text(&source->path), selection = component->selection;
  uint64_t version = hash_bytes(component->date, selection.data, selection.size);
  if (path.size && *path.data == '/')
    source->file = source_file_find(path, version, was_compiled, component);
  if (!source->file) {
    source->text = selection.size ? selection : component->form;
    return;
  }
  source->id = source->file->id;
  source->text = source->file->text;
  if (selection.size)
    source->base = (size_t)(find_selection(source->text, selection) - source->text.data);
  source_report(source->id, source->text);
}

void lisp_source_close(struct lisp_source *source) {
  buffer_free(&source->path);
  buffer_free(&source->forms);
}

static void read_top_form(struct lisp_source *source, uint32_t top_form) {
  const struct component *component = source->component;
  size_t position = 0;
  source->top_form = top_form;
  source->forms.size = 0;
  if (!source->text.size || top_form == NO_FORM || !sbcl.release ||
      (!component->form.size && !component_position(component, top_form, &position)))
    return;
  forms_read(source->text, source->base + position,
             sbcl.release >= FIRST_TO_COUNT_ALL ? NUMBERING_COUNTS_ALL : NUMBERING_SKIPS_QUOTED,
             &source->forms);
}

static const struct form *forms_of(const struct lisp_source *source, size_t *count) {
  *count = ITEM_COUNT(source->forms, struct form);
  return (const struct form *)source->forms.data;
}

struct site lisp_source_find(struct lisp_source *source, uint32_t top_form, uint32_t form) {
  if (top_form != source->top_form) read_top_form(source, top_form);
  size_t count;
  const struct form *forms = forms_of(source, &count);
  if (!count) return (struct site){0};
  const struct form *found = &forms[form < count ? form : 0];
  return (struct site){found->start, found->end, form < count};
}

/* Forms are numbered in the order of their starts. */
static size_t count_forms_before(const struct lisp_source *source, uint32_t limit) {
  size_t count;
  const struct form *forms = forms_of(source, &count);
  return PARTITION_POINT(i, count, forms[i].start < limit);
}

uint32_t lisp_source_last_form_before(const struct lisp_source *source, uint32_t limit) {
  size_t count, before = count_forms_before(source, limit);
  return before ? forms_of(source, &count)[before - 1].start : 0;
}

struct site lisp_source_enclosing(const struct lisp_source *source, struct site part) {
  size_t count;
  const struct form *forms = forms_of(source, &count);
  for (size_t i = count_forms_before(source, part.start + 1); i-- > 0;)
    if (forms[i].end >= part.end) return (struct site){forms[i].start, forms[i].end, true};
  return part;
}

uint32_t lisp_source_line(const struct lisp_source *source, uint32_t offset) {
  return source->file ? source_file_line_at(source->file, offset) : 0;
}
