/* V8's names: KIND:, a mark for the tier, the function's name, a space, and FILE:LINE:COLUMN. */
#include "protocol/code_maps/dialect.h"

#include "vm-plugin/hosts/node/outside/javascript.h"

/* V8 adds the size that the header of perf's ELF files once had. */
enum { LINE_BIAS = 0x40 };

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
    if (TAKE_ANY_PREFIX(&rest, " /", " file:", " node:", " data:")) return at;
    if (text.data[at] == ' ') last = at;
  }
  return last;
}

static void read_function(struct text text, struct guest_function *function) {
  struct text place = text;
  uint32_t line, column;
  function->name = text;
  if (name_take_last_number(&place, ':', &column) && name_take_last_number(&place, ':', &line)) {
    size_t space = space_before_file(place);
    if (space < place.size)
      *function = (struct guest_function){
          {place.data, space}, {place.data + space + 1, place.size - space - 1}, line, column, 0};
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

static bool read_name(struct text name, struct meaning *meaning) {
  struct text rest = name;
  meaning->line_bias = LINE_BIAS;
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
    else if (TAKE_ANY_PREFIX(&rest, "^", "+", "*", "o+", "o*")) /* o: entered in a loop */
      name_take_prefix(&rest, "'"); /* not specialised for one closure */
    read_function(rest, &meaning->function);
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

static const struct dialect v8_dialect = {read_name, javascript_skip_function, find_data};
DIALECT(v8_dialect);
