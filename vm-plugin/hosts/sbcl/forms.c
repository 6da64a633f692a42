#include "vm-plugin/hosts/sbcl/forms.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/sbcl/values.h"

#include <ctype.h>
#include <strings.h>

// NOLINTBEGIN(misc-no-recursion): DEPTH_MOST bounds it

enum { DEPTH_MOST = 1000, DEPTH_NUMBERED = 100 };
enum truth { NO, YES, UNKNOWN };

/* What the lists in an object are to the compiler. */
enum context {
  UNNUMBERED,
  CODE,
  BINDINGS,   /* the object itself is only syntax, but it may hold code */
  BINDING,    /* an element of that, whose first element is no operator */
  DECLARATION /* all of it is only syntax */
};

struct reader {
  struct text text;
  size_t at;
  struct reading *reading;
  struct buffer *forms;
  struct buffer values; /* of texts: each NAME of a #.NAME so far */
  uint32_t atom;        /* the first since the last form began, or 0 */
  uint32_t lost_at;     /* from where the count is lost, or 0 */
  unsigned depth, backquotes;
  bool has_doubtful_top_form, failed;
};

static bool read_object(struct reader *reader, enum context context);

static bool counts_all(const struct reader *reader) {
  return reader->reading->numbering == NUMBERING_COUNTS_ALL;
}

/* 0 at the end. */
static char peek(const struct reader *reader, size_t ahead) {
  return reader->at + ahead < reader->text.size ? reader->text.data[reader->at + ahead] : '\0';
}

static inline bool take(struct reader *reader, const char *expected) {
  size_t size = strlen(expected);
  for (size_t i = 0; i < size; i++)
    if (peek(reader, i) != expected[i]) return false;
  reader->at += size;
  return true;
}

static bool is_blank(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

static bool ends_token(char letter) {
  return !letter || is_blank(letter) || letter == '(' || letter == ')' || letter == '"' ||
         letter == '\'' || letter == ';' || letter == '`' || letter == ',';
}

static void skip_blanks(struct reader *reader) {
  for (size_t comments = 0; peek(reader, 0);) {
    if (take(reader, "#|"))
      comments++;
    else if (comments && take(reader, "|#"))
      comments--;
    else if (comments || is_blank(peek(reader, 0)))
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
  while (!ends_token(peek(reader, 0))) {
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
  for (const char *end; token.size && (end = strchr(list, ' ')); list = end + 1)
    if ((size_t)(end - list) == token.size && strncasecmp(list, token.data, token.size) == 0)
      return true;
  return false;
}

static enum truth assume_feature(struct reading *reading, struct text name) {
  if (name.size && *name.data == ':') name = (struct text){name.data + 1, name.size - 1};
  unsigned i = 0;
  while (i < reading->feature_count &&
         !(reading->features[i].size == name.size &&
           !strncasecmp(reading->features[i].data, name.data, name.size)))
    i++;
  if (i == FEATURES_MOST) return UNKNOWN;
  if (i == reading->feature_count) reading->features[reading->feature_count++] = name;
  return reading->present >> i & 1 ? YES : NO;
}

/* Only what holds for every SBCL that we run on is known: *features* may have changed since. The
 * rest is assumed, if it `matters`. */
static enum truth read_feature(struct reader *reader, bool matters) {
  skip_blanks(reader);
  if (take(reader, "#.")) {
    size_t start = reader->at;
    read_object(reader, UNNUMBERED);
    struct text form = {reader->text.data + start, reader->at - start};
    return matters && !reader->failed ? assume_feature(reader->reading, form) : UNKNOWN;
  }
  if (!take(reader, "(")) {
    size_t start = reader->at;
    struct text token = read_token(reader);
    reader->failed |= reader->at == start;
    if (is_one_of(token,
                  "sbcl sb-thread common-lisp ansi-cl unix linux x86-64 64-bit little-endian "))
      return YES;
    if (is_one_of(token, "nil ignore abcl allegro ccl clasp clisp clozure cmu cmucl corman ecl "
                         "gcl genera lispworks mezzano mkcl openmcl scl darwin win32 windows "
                         "x86 arm arm64 32-bit big-endian "))
      return NO;
    return matters ? assume_feature(reader->reading, token) : UNKNOWN;
  }
  skip_blanks(reader);
  struct text word = read_token(reader);
  enum truth decisive = is_one_of(word, "or ") ? YES : NO, truth = decisive == YES ? NO : YES;
  reader->failed |= ++reader->depth > DEPTH_MOST;
  for (skip_blanks(reader); !reader->failed && !take(reader, ")"); skip_blanks(reader)) {
    enum truth part = read_feature(reader, matters && truth != decisive);
    if (truth != decisive && (part == decisive || part == UNKNOWN)) truth = part;
  }
  reader->depth--;
  if (truth == UNKNOWN || !is_one_of(word, "and or not ")) return UNKNOWN;
  return is_one_of(word, "not ") ? (truth == YES ? NO : YES) : truth;
}

static void lose_count(struct reader *reader, size_t start, enum context context) {
  if (context != UNNUMBERED && !reader->lost_at) reader->lost_at = (uint32_t)start + 1;
}

static size_t add_form(struct reader *reader, size_t start, enum form_kind kind) {
  buffer_add(reader->forms, &(struct form){(uint32_t)start, 0, reader->atom, kind},
             sizeof(struct form));
  if (kind < HOLE_CODE) reader->atom = 0;
  return reader->forms->failed ? SIZE_MAX : ITEM_COUNT(*reader->forms, struct form) - 1;
}

static size_t begin_form(struct reader *reader, size_t start, enum context context,
                         enum form_kind kind) {
  if (reader->depth > DEPTH_NUMBERED) lose_count(reader, start, context);
  return context == UNNUMBERED || reader->lost_at ? SIZE_MAX : add_form(reader, start, kind);
}

static void end_form(struct reader *reader, size_t index) {
  if (index != SIZE_MAX) ((struct form *)reader->forms->data)[index].end = (uint32_t)reader->at;
}

static void read_next(struct reader *reader, enum context context) {
  while (!reader->failed && !read_object(reader, context)) {
  }
}

/* The next object, or the one that has just been read, turns into we know not what. */
static void add_hole(struct reader *reader, size_t start, enum context context,
                     enum form_kind kind) {
  end_form(reader, begin_form(reader, start, context, context == DECLARATION ? HOLE_SYNTAX : kind));
}

/* The symbol that comes next, without moving past it. Empty if something else does. */
static struct text next_symbol(const struct reader *reader) {
  struct reader ahead = {reader->text, .at = reader->at};
  skip_blanks(&ahead);
  return is_char_in(peek(&ahead, 0), "#:") ? text_of("") : read_token(&ahead);
}

/* Of the element at `index` in a list that begins with `head`. */
static enum context context_within(enum context context, struct text head, size_t index) {
  if (context == UNNUMBERED || context == DECLARATION) return context;
  if (context != CODE) return context == BINDINGS ? BINDING : CODE;
  const char *binders = index == 1   ? "let let* flet labels macrolet symbol-macrolet lambda do "
                                       "do* dotimes dolist multiple-value-bind the "
                        : index == 2 ? "defun defmacro "
                                     : "";
  return is_one_of(head, binders) ? BINDINGS : CODE;
}

/* After the opening parenthesis. () is no form, since it is no cons. */
static void read_list(struct reader *reader, enum context context) {
  struct text head = context == CODE ? next_symbol(reader) : text_of("");
  if (context == CODE && is_one_of(head, "declare ")) context = DECLARATION;
  bool is_loop =
      context == CODE && !reader->backquotes && is_one_of(head, "dotimes dolist do do* ");
  enum form_kind kind = context == BINDINGS || context == DECLARATION ? FORM_SYNTAX
                        : is_loop                                     ? FORM_LOOP
                                                                      : FORM_CODE;
  uint32_t atom = reader->atom;
  size_t index = begin_form(reader, reader->at - 1, context, kind), count = 0;
  for (skip_blanks(reader); !reader->failed && !take(reader, ")"); skip_blanks(reader)) {
    size_t from = reader->at, forms_before = reader->forms->size;
    bool is_there = read_object(reader, context_within(context, head, count));
    if (reader->failed || !is_there) continue;
    struct text read = {reader->text.data + from, reader->at - from};
    bool may_be_atom = forms_before == reader->forms->size || *read.data == '#';
    if (count++ && may_be_atom && !reader->atom && context != UNNUMBERED && context != DECLARATION)
      reader->atom = (uint32_t)from;
    if (context == UNNUMBERED) continue;
    if (!counts_all(reader) && *read.data != ':' && is_one_of(read, "quote cl:quote "))
      context = UNNUMBERED;
    skip_blanks(reader);
    if (is_one_of(read, ". ") && is_char_in(peek(reader, 0), "('`,#")) {
      from = reader->at;
      read_next(reader, UNNUMBERED);
      add_hole(reader, from, context, HOLE_CODE);
    }
  }
  end_form(reader, index);
  if (count || index == SIZE_MAX) return;
  reader->forms->size = index * sizeof(struct form);
  reader->atom = atom;
}

/* A prefix that stands for a list of two. */
static void read_prefixed(struct reader *reader, size_t start, enum context context,
                          enum context inside) {
  size_t index =
      begin_form(reader, start, context, context == DECLARATION ? FORM_SYNTAX : FORM_CODE);
  read_next(reader, inside);
  end_form(reader, index);
}

static bool read_conditional(struct reader *reader, enum truth wanted, enum context context) {
  size_t start = reader->at;
  enum truth truth = read_feature(reader, false);
  skip_blanks(reader);
  /* An atom has no number, so it does not matter whether it is there. */
  if (truth == UNKNOWN && context != UNNUMBERED && is_char_in(peek(reader, 0), "('`,#")) {
    reader->at = start;
    truth = read_feature(reader, true);
    if (truth == UNKNOWN) lose_count(reader, start, context);
  }
  reader->has_doubtful_top_form |= truth == UNKNOWN && reader->depth == 1;
  read_next(reader, truth == wanted ? context : UNNUMBERED);
  return truth == wanted || truth == UNKNOWN;
}

/* Whether #.NAME has come before. What is inside a list is numbered only where it is first met, and
 * in older versions so is the list itself. */
static bool is_repeated(struct reader *reader, struct text name) {
  for (EACH_ITEM(const struct text, earlier, reader->values))
    if (text_equals(*earlier, name)) return true;
  buffer_add(&reader->values, &name, sizeof name);
  return false;
}

/* After the #. that begins at `start`. */
static void read_evaluated(struct reader *reader, size_t start, enum context context) {
  static const char never_lists[] =
      "+ - * / 1+ 1- ash byte ceiling char-code code-char expt find-class find-package "
      "find-symbol float floor format integer-length intern isqrt ldb length log logand logior "
      "lognot logxor make-array make-string max min mod round sqrt string truncate vector ";
  skip_blanks(reader);
  struct text name = next_symbol(reader);
  struct reader inside = {reader->text, .at = reader->at + 1};
  bool is_atom = peek(reader, 0) == '(' && is_one_of(next_symbol(&inside), never_lists);
  read_next(reader, UNNUMBERED);
  if (is_atom || context == UNNUMBERED) return;
  bool is_again = name.size && is_repeated(reader, name);
  if (is_again && !counts_all(reader)) return;
  bool is_variable = name.size && name.data[name.size - 1] == '*';
  int lists = name.size && (context == DECLARATION || is_variable) && reader->reading->uses_values
                  ? value_count_lists((struct text){reader->text.data, start}, name)
                  : -1;
  if (lists && context != DECLARATION) lists = -1; /* not all lists in code have numbers */
  if (is_again && lists > 1) lists = 1;
  for (int i = 0; i < lists; i++) end_form(reader, begin_form(reader, start, context, FORM_SYNTAX));
  bool is_quoted = start && reader->text.data[start - 1] == '\'';
  bool is_constant = name.size && !is_variable && !is_quoted && context != BINDINGS;
  if (lists < 0) add_hole(reader, start, context, is_constant ? HOLE_CONSTANT : HOLE_CODE);
}

/* After the #. */
static bool read_dispatched(struct reader *reader, enum context context) {
  size_t start = reader->at - 1;
  while (isdigit((unsigned char)peek(reader, 0))) reader->at++;
  char character = (char)tolower((unsigned char)peek(reader, 0));
  reader->at++;
  if (character == '+' || character == '-')
    return read_conditional(reader, character == '+' ? YES : NO, context);
  if (character == '\'') {
    read_prefixed(reader, start, context, context);
  } else if (character == '.') {
    read_evaluated(reader, start, context);
  } else if (character == '=') {
    read_next(reader, context);
  } else if (character == '(') {
    read_list(reader, UNNUMBERED);
  } else if (character == '#') { /* a list that is shared is counted again by some versions */
    if (counts_all(reader)) add_hole(reader, start, context, HOLE_CODE);
  } else if (is_char_in(character, "\\:*boxr<")) {
    reader->at += character == '\\';
    struct text token = read_token(reader);
    if (character == '<' && !is_one_of(token, "constant> ")) lose_count(reader, start, context);
  } else {
    read_next(reader, UNNUMBERED);
    if (!is_char_in(character, "acps")) add_hole(reader, start, context, HOLE_CODE);
  }
  return true;
}

/* False if a conditional has left it out. */
static bool read_object(struct reader *reader, enum context context) {
  skip_blanks(reader);
  size_t start = reader->at;
  enum context quoted = counts_all(reader) ? context : UNNUMBERED;
  bool is_there = true;
  reader->failed |= !peek(reader, 0) || peek(reader, 0) == ')' || reader->depth >= DEPTH_MOST;
  if (reader->failed) return false;
  reader->depth++;
  if (take(reader, "(")) {
    read_list(reader, context);
  } else if (take(reader, "\"")) {
    skip_quoted(reader, '"');
  } else if (take(reader, "'")) {
    read_prefixed(reader, start, context, quoted);
  } else if (take(reader, "`")) {
    reader->backquotes++;
    read_prefixed(reader, start, context, context);
    reader->backquotes--;
  } else if (take(reader, ",@") || take(reader, ",.") || take(reader, ",")) {
    enum context inside = context == UNNUMBERED ? context : CODE;
    read_prefixed(reader, start, counts_all(reader) ? inside : UNNUMBERED, inside);
  } else if (take(reader, "#")) {
    is_there = read_dispatched(reader, context);
  } else { /* the standard leaves these four to users' reader macros */
    if (is_char_in(peek(reader, 0), "[]{}")) lose_count(reader, start, context);
    read_token(reader);
  }
  reader->depth--;
  reader->failed |= reader->at > reader->text.size;
  return is_there;
}

void forms_read(struct text text, size_t position, struct reading *reading, struct buffer *forms) {
  struct reader reader = {text, position, reading, forms, .failed = text.size >= UINT32_MAX};
  buffer_reset(forms);
  read_next(&reader, CODE);
  if (reader.lost_at) end_form(&reader, add_form(&reader, reader.lost_at - 1, HOLE_CODE));
  if (forms->size) end_form(&reader, add_form(&reader, reader.at, FORM_END));
  if (reader.failed || forms->failed || reader.values.failed) forms->size = 0;
  buffer_free(&reader.values);
}

bool forms_skip(struct text text, size_t *position) {
  struct reader reader = {text, *position, &(struct reading){0}, &(struct buffer){0},
                          .failed = false};
  read_next(&reader, UNNUMBERED);
  *position = reader.at;
  return !reader.failed && !reader.has_doubtful_top_form;
}
// NOLINTEND(misc-no-recursion)
