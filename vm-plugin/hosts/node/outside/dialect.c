/* V8's names: KIND:, a mark for the tier, the function's name, a space, and FILE:LINE:COLUMN. */
#include "vm-plugin/hosts/node/outside/names.h"

/* ---- JavaScript source ---- */

/* Finds where a JavaScript function ends. V8 only says where each begins, and gives the lines of an
 * inlined function without its name; the two ends tell whose a line is.
 *
 * It only balances brackets, so it needs to know no more than where strings, templates, comments
 * and regular expressions end. */

enum { MOST_NESTING = 200 };

struct scanner {
  struct source_place *place;
  bool expects_value;   /* so a slash begins a regular expression */
  bool follows_control; /* the last token was if, while or for */
  bool failed;
  unsigned nesting;
};

static char peek_at(const struct scanner *scanner, size_t ahead) {
  const struct cursor *rest = &scanner->place->rest;
  return ahead < rest->left ? rest->at[ahead] : '\0';
}

static char peek(const struct scanner *scanner) { return peek_at(scanner, 0); }
static bool goes_on(const struct scanner *scanner) {
  return scanner->place->rest.left && !scanner->failed;
}

static bool take(struct scanner *scanner, const char *text) {
  size_t size = 0;
  while (text[size] && peek_at(scanner, size) == text[size]) size++;
  if (text[size]) return false;
  while (size--) source_place_advance(scanner->place);
  return true;
}

static bool is_in_word(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || is_char_in(letter, "_$#") || letter & 0x80;
}

/* Also skips comments. */
static void skip_space(struct scanner *scanner) {
  while (goes_on(scanner)) {
    if (take(scanner, "//"))
      while (goes_on(scanner) && peek(scanner) != '\n') source_place_advance(scanner->place);
    else if (take(scanner, "/*"))
      while (goes_on(scanner) && !take(scanner, "*/")) source_place_advance(scanner->place);
    else if (is_char_in(peek(scanner), " \t\r\n\v\f"))
      source_place_advance(scanner->place);
    else
      break;
  }
}

static void skip_group(struct scanner *scanner, const char *closer);

/* The rest of a string, template or regular expression. */
static void skip_literal(struct scanner *scanner, char quote) {
  for (bool is_in_class = false; goes_on(scanner);) {
    if (quote == '`' && take(scanner, "${")) {
      skip_group(scanner, "}");
      continue;
    }
    char letter = peek(scanner);
    source_place_advance(scanner->place);
    if (letter == quote && !is_in_class) return;
    if (letter == '\n' && quote != '`') break;
    if (letter == '\\' && !take(scanner, "\r\n")) source_place_advance(scanner->place);
    if (quote == '/' && is_char_in(letter, "[]")) is_in_class = letter == '[';
  }
  scanner->failed = true;
}

static bool is_listed(struct text word, const char *list) {
  for (size_t size; *list; list += size + 1) {
    size = strcspn(list, " ");
    if (size == word.size && memcmp(list, word.data, size) == 0) return true;
  }
  return false;
}

static struct text take_word(struct scanner *scanner) {
  struct text word = {scanner->place->rest.at, 0};
  for (; is_in_word(peek(scanner)); word.size++) source_place_advance(scanner->place);
  return word;
}

/* A token, or a bracket with all that it holds. */
static void skip_token(struct scanner *scanner) {
  char letter = peek(scanner);
  bool is_condition = scanner->follows_control;
  scanner->follows_control = false;
  if (is_in_word(letter)) {
    struct text word = take_word(scanner);
    scanner->follows_control = is_listed(word, "if while for ");
    scanner->expects_value = is_listed(
        word, "return typeof instanceof in of new delete void throw case do else yield await ");
    return;
  }
  if (take(scanner, "++") || take(scanner, "--")) return;
  source_place_advance(scanner->place);
  if (is_char_in(letter, "([{")) {
    skip_group(scanner, letter == '(' ? ")" : letter == '[' ? "]" : "}");
    scanner->expects_value = letter == '{' || is_condition;
  } else if (is_char_in(letter, "'\"`") || (letter == '/' && scanner->expects_value)) {
    skip_literal(scanner, letter);
    scanner->expects_value = false;
  } else {
    scanner->expects_value = letter != '.' || !take_word(scanner).size;
    scanner->failed |= is_char_in(letter, ")]}");
  }
}

static void skip_group(struct scanner *scanner, const char *closer) {
  scanner->expects_value = true;
  scanner->failed |= ++scanner->nesting > MOST_NESTING;
  for (skip_space(scanner); !take(scanner, closer); skip_space(scanner)) {
    if (!goes_on(scanner)) {
      scanner->failed = true;
      break;
    }
    skip_token(scanner);
  }
  scanner->nesting--;
}

/* The body of an arrow function that has no braces. A word on a new line, after a whole value,
 * begins the next statement. */
static void skip_expression(struct scanner *scanner) {
  struct source_place end = *scanner->place;
  scanner->expects_value = true;
  for (int open_conditions = 0; goes_on(scanner); skip_space(scanner)) {
    char letter = peek(scanner);
    if (is_char_in(letter, ",;)]}") || (letter == ':' && open_conditions-- == 0)) break;
    if (scanner->place->line > end.line && !scanner->expects_value && is_in_word(letter)) break;
    if (take(scanner, "??") || take(scanner, "?.")) {
      scanner->expects_value = true;
    } else {
      open_conditions += letter == '?';
      skip_token(scanner);
    }
    end = *scanner->place;
  }
  *scanner->place = end;
}

/* A dialect's `skip_function`. V8 puts the start of a function at its parameters. */
static bool javascript_skip_function(const struct guest_function *function,
                                     struct source_place *place) {
  struct scanner scanner = {.place = place};
  if (function->line == 1 && function->column == 1) /* the whole file */ {
    while (place->rest.left) source_place_advance(place);
    return true;
  }
  struct text word = take_word(&scanner);
  skip_space(&scanner);
  if (is_listed(word, "async ")) {
    take_word(&scanner);
    skip_space(&scanner);
  }
  bool has_list = (!word.size || is_listed(word, "async ")) && take(&scanner, "(");
  if (has_list) skip_group(&scanner, ")");
  skip_space(&scanner);
  bool is_arrow = (has_list || word.size) && take(&scanner, "=>");
  skip_space(&scanner);
  if ((has_list || is_arrow) && take(&scanner, "{"))
    skip_group(&scanner, "}");
  else if (is_arrow)
    skip_expression(&scanner);
  else
    return false;
  return !scanner.failed;
}

/* ---- Names ---- */

static bool take_any_prefix(struct text *text, const char *const *prefixes) {
  while (*prefixes && !name_take_prefix(text, *prefixes)) prefixes++;
  return *prefixes;
}

#define TAKE_ANY_PREFIX(text, ...) take_any_prefix(text, (const char *const[]){__VA_ARGS__, NULL})

/* Both a name and a file may have spaces, but a file nearly always begins in one of a few ways. */
static size_t space_before_file(struct text text) {
  size_t last = text.size;
  for (size_t at = 0; at < text.size; at++) {
    struct text rest = {text.data + at, text.size - at};
    if (TAKE_ANY_PREFIX(&rest, " /", " file:", " node:", " data:", " [worker eval]")) return at;
    if (text.data[at] == ' ') last = at;
  }
  return last;
}

/* Before Node 20, a jitdump has no column. */
void v8_read_function(struct text text, struct guest_function *function) {
  struct text place = text;
  uint32_t last, line;
  function->name = text;
  if (name_take_last_number(&place, ':', &last)) {
    bool has_column = name_take_last_number(&place, ':', &line);
    size_t space = space_before_file(place);
    if (space < place.size)
      *function = (struct guest_function){{place.data, space},
                                          {place.data + space + 1, place.size - space - 1},
                                          has_column ? line : last,
                                          .column = has_column ? last : 0};
  }
  if (!function->name.size)
    function->name =
        text_of(function->line == 1 && function->column == 1 ? "(top level)" : "(anonymous)");
}

/* WebAssembly has no place in a source, and its tier comes last. */
static bool read_wasm(struct text name, struct meaning *meaning) {
  meaning->function.name = name;
  return name_take_suffix(&meaning->function.name, "-liftoff") ||
         name_take_suffix(&meaning->function.name, "-turbofan");
}

/* Baseline code's lines are given by the offsets of its bytecode. */
static void read_tier(struct text *name, struct meaning *meaning) {
  meaning->has_false_lines = name_take_prefix(name, "^");
  if (!meaning->has_false_lines &&
      TAKE_ANY_PREFIX(name, "+", "*", "o+", "o*")) { /* o: entered in a loop */
    name_take_prefix(name, "'");                     /* not specialised for one closure */
    meaning->misfiled_note =
        "Node's jitdump may not say which file inlined code is from, so optimised functions that "
        "hold such code have no lines. `vmscope run` finds them if Node is given no switch of its "
        "own for profiling or logging.";
    meaning->lineless_note =
        "Node gave no lines for some optimised code; before Node 26 it gives none for Maglev's, "
        "marked +. The time of such a function includes that of the functions inlined in it.";
  }
}

bool v8_read_name(struct text name, struct meaning *meaning) {
  struct text rest = name;
  meaning->line_bias = DUMP_LINE_BIAS;
  meaning->is_whole = true;
  if (name_take_prefix(&rest, "BytecodeHandler:")) {
    meaning->category = CATEGORY_INTERPRETER;
  } else if (TAKE_ANY_PREFIX(&rest, "Builtin:", "Stub:", "Handler:")) {
    meaning->category =
        name_take_prefix(&rest, "Interpreter") ? CATEGORY_INTERPRETER : CATEGORY_RUNTIME;
  } else if (name_take_prefix(&rest, "RegExp:") || name_take_prefix(&rest, "RegExp.")) {
    meaning->function.name = name;
  } else if (TAKE_ANY_PREFIX(&rest, "JS:", "LazyCompile:", "Function:", "Script:", "Eval:",
                             "InterpretedFunction:")) {
    if (read_wasm(rest, meaning)) return true;
    if (name_take_prefix(&rest, "~") || *name.data == 'I')
      meaning->category = CATEGORY_INTERPRETER;
    else
      read_tier(&rest, meaning);
    v8_read_function(rest, &meaning->function);
    meaning->turns_on_source_maps =
        text_equals(meaning->function.file, text_of(V8_SOURCE_MAPS_FILE));
  } else {
    return false;
  }
  return true;
}

/* A regular expression is named by its pattern, and a data: URL holds a module's text. */
static struct text find_data(struct text name) {
  struct text rest = name;
  if (TAKE_ANY_PREFIX(&rest, "RegExp:", "RegExp.", "data:")) return rest;
  const char *url = name.size ? memmem(name.data, name.size, " data:", strlen(" data:")) : NULL;
  if (!url) return (struct text){0};
  url += strlen(" data:");
  struct text place = rest = (struct text){url, (size_t)(name.data + name.size - url)};
  uint32_t line, column;
  bool has_place =
      name_take_last_number(&place, ':', &column) && name_take_last_number(&place, ':', &line);
  return has_place ? place : rest;
}

static const struct dialect v8_dialect = {v8_read_name, javascript_skip_function, find_data,
                                          .keeps_frame_pointers = true};
DIALECT(v8_dialect);
