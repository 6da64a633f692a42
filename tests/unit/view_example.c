#include "tests/unit/view_example.h"

#include <inttypes.h>

int64_t example;

#define NATIVE(name, body)                                                                         \
  __asm__(".pushsection .text.example, \"ax\"\n.intel_syntax noprefix\n.type " #name               \
          ", @function\n" #name ":\n" body "\n.size " #name ", . - " #name                         \
          "\n.att_syntax\n.popsection");                                                           \
  extern const char(name)[] __attribute__((visibility("hidden")))

NATIVE(example_handler, "inc rax; jmp rbx");
NATIVE(example_allocate, "inc rax; ret");
NATIVE(example_loop, "push rbx; mov eax, edi; sub rsp, 8; xor ebx, ebx;"
                     "1: mov ecx, 9;"
                     "2: dec ecx; jnz 2b;"
                     "call example_allocate; dec eax; jnz 1b; test ebx, ebx; jz 4f;"
                     "3: add rsp, 8; pop rbx; ret;"
                     "4: .rept 20; nop; .endr; jmp 3b");

enum { MAIN = 1, INNER, OUTER, FIB, STRING_REP, UNNAMED, HIDDEN };

static void add_functions(struct story *story) {
  static const struct {
    const char *name, *file;
    uint32_t line, last_line;
  } functions[] = {
      [MAIN] = {"main", "/app/work.lua", 0, 13},     [INNER] = {"inner", "/app/work.lua", 1, 3},
      [OUTER] = {"outer", "/app/work.lua", 4, 9},    [FIB] = {"fib", "/app/work.lua", 10, 12},
      [STRING_REP] = {"string.rep", "", 0, 0},       [UNNAMED] = {"", "/lib/gone.lua", 12, 20},
      [HIDDEN] = {"hidden", "/lib/gone.lua", 30, 32}};
  STORY_ADD(story, RECORD_SOURCE, record_source, (.id = 1),
            "\xef\xbb\xbf" /* a byte order mark, which no view shows */
            "local function inner(x)\n\treturn x % 7\r\nend\n"
            "local function outer(n)\n for i = 1, n do\n  inner(i)\n  rep(i)\n end\nend\n"
            "local function fib(n)\n return fib(n)\nend\nouter(fib(9))",
            NULL);
  for (uint64_t id = MAIN; id <= HIDDEN; id++)
    STORY_ADD(story, RECORD_FUNCTION, record_function,
              (.id = id, .source = id <= FIB, .line = functions[id].line,
               .last_line = functions[id].last_line),
              functions[id].name, functions[id].file, NULL);
}

#define BYTES(literal) ((struct text){literal, sizeof(literal) - 1})

static void add_code(struct story *story) {
  static const vmscope_region regions[] = {
      {0, VMSCOPE_REGION_PROLOG}, {4, VMSCOPE_REGION_LOOP}, {20, VMSCOPE_REGION_EXIT}};
  static const struct story_span spans[] = {
      {0, {{OUTER, 5, 5}}, {OUTER, 5, 5}, "FORI", "SLOAD"},
      {4, {{INNER, 2, 2}, {OUTER, 6, 6}}, {INNER, 2, 2}, "MODVN", "MOD\nADD"},
      {10, {{OUTER, 5, 7}}, {HIDDEN, 31, 31}, "ADDVV", ""}};
  static const struct story_span side_spans[] = {{0, .stack = {{OUTER, 7, 7}}}};
  story_add_code(story, &(struct story_code){1,
                                             0,
                                             TRACE_12,
                                             "trace 12 work.lua:5",
                                             BYTES("\x55\x48\x89\xe5\x48\xf7\xf1\x48\xff\xc0"
                                                   "\x48\xff\xc1\xe8\xee\x0f\0\0\x75\xf0\xc3"),
                                             {OUTER, 5, 5},
                                             regions,
                                             3,
                                             spans,
                                             3});
  /* A jump over one byte of data, which would swallow the instruction after it. */
  story_add_code(story, &(struct story_code){2,
                                             1,
                                             TRACE_120,
                                             "trace 120 work.lua:7",
                                             BYTES("\xeb\x01\xb8\x48\xff\xc0\x90\xc3"),
                                             {OUTER, 7, 7},
                                             NULL,
                                             0,
                                             side_spans,
                                             1});
  story_add_code(story, &(struct story_code){3, 2, 0x12000, "trace 121 (cold)", BYTES("\xc3"),
                                             .begins = {INNER, 1, 1}});
}

static void add_event(struct story *story, uint32_t kind, struct position begins,
                      const char *reason) {
  STORY_ADD(story, RECORD_EVENT, record_event,
            (.kind = kind, .begins = begins, .where = {*reason ? OUTER : 0, 7, 7}), reason, NULL);
}

static struct frame guest(uint64_t function, uint32_t line) {
  return (struct frame){function, line, FRAME_GUEST, 0};
}

static struct frame at(uint64_t address, uint16_t flags) {
  return (struct frame){address, 0, FRAME_ADDRESS, flags};
}

static void add_samples(struct story *story) {
  const struct frame top = guest(MAIN, 13);
  const struct frame handler = at((uintptr_t)example_handler, FRAME_MACHINERY);
  struct record_sample *next = &story->sample;
  /* Where one instruction leads to the address, that one is charged. */
  STORY_SAMPLES(story, 30, at(TRACE_12 + 10, 0), top);
  STORY_SAMPLES(story, 20, at(TRACE_12 + 13, 0), top);
  STORY_SAMPLES(story, 2, at(TRACE_12, 0), top);
  STORY_SAMPLES(story, 8, at(TRACE_120 + 6, 0), top);
  STORY_ADD(story, RECORD_LABELS, record_labels, (.id = 1, .count = 1), "route", "/a", NULL);
  STORY_ADD(story, RECORD_LABELS, record_labels, (.id = 2, .count = 2), "route", "/a", "user", "u",
            NULL);
  next->labels = 1;
  next->category = CATEGORY_RUNTIME;
  STORY_SAMPLES(story, 10, at((uintptr_t)example_allocate, FRAME_MACHINERY), guest(STRING_REP, 0),
                guest(OUTER, 7), top);
  next->labels = 2;
  next->category = CATEGORY_GC;
  STORY_SAMPLES(story, 5, handler, guest(OUTER, 7), top);

  for (uint32_t tid = 701; tid <= 702; tid++)
    STORY_ADD(story, RECORD_THREAD, record_thread, (.tid = tid), "worker", NULL);
  *next = (struct record_sample){.weight = 2 * MILLISECOND, .tid = 701};
  next->category = CATEGORY_INTERPRETER;
  STORY_SAMPLES(story, 10, handler, guest(FIB, 11), guest(FIB, 11), guest(FIB, 11), top);
  *next = (struct record_sample){.weight = MILLISECOND, .tid = 702};
  STORY_SAMPLES(story, 3, at((uintptr_t)example_loop + 3, 0), guest(UNNAMED, 14),
                {0, CUT_UNREADABLE, FRAME_CUT, 0});
  next->category = CATEGORY_RUNTIME;
  STORY_SAMPLES(story, 1, handler);
  next->category = CATEGORY_NONE;
  STORY_SAMPLES(story, 1, at(0x42, 0));
}

int example_open(void **state) {
  (void)state;
  struct story story = {0};
  story_begin(&story, EXAMPLE_PID, "vm work.lua");
  STORY_ADD(&story, RECORD_PROPERTY, record, (0), "vm", "Imagined 1.0", NULL);
  STORY_ADD(&story, RECORD_PROPERTY, record, (0), "coarse_code", "yes", NULL);
  STORY_ADD(&story, RECORD_PROPERTY, record, (0), "flavour", "plain", NULL);
  story_add_this_program(&story);
  STORY_ADD(&story, RECORD_SYMBOL, record_symbol,
            (.address = (uintptr_t)example_allocate, .size = 4, .category = CATEGORY_RUNTIME,
             .flags = SYMBOL_ALLOCATES),
            "example_allocate", NULL);
  add_functions(&story);
  add_event(&story, EVENT_ABORT, (struct position){OUTER, 5, 5}, "leaving loop");
  story.time += MILLISECOND; /* the time of the first sample, too */
  add_code(&story);
  story.time -= MILLISECOND;
  add_samples(&story);
  for (int i = 0; i < 3; i++) add_event(&story, EVENT_ABORT, (struct position){FIB, 10, 10}, "NYI");
  add_event(&story, EVENT_BLACKLIST, (struct position){FIB, 10, 10}, "");
  add_event(&story, EVENT_FLUSH, (struct position){0}, "");
  story.totals.cost = 2 * MILLISECOND;
  story_add_totals(&story);
  example_replace(&story);
  return 0;
}

int example_close(void **state) {
  (void)state;
  vmscope_status status = example ? analysis_close(example) : VMSCOPE_OK;
  example = 0;
  return (int)status;
}

void example_replace(struct story *story) {
  example_close(NULL);
  if (analysis_build(story_supply, story, &example)) fail_msg("%s", vmscope_error());
}

/* ---- Looking at views ---- */

static const char *lasting(struct buffer *text) {
  static struct buffer latest;
  buffer_free(&latest);
  latest = *text;
  return buffer_string(&latest);
}

static size_t find_column(const vmscope_rows *rows, const char *name, size_t size) {
  const char *found;
  size_t column = 0;
  while ((found = vmscope_rows_column_name(rows, column)) &&
         (strlen(found) != size || strncmp(found, name, size) != 0))
    column++;
  if (!found) fail_msg("no column %.*s", (int)size, name);
  return column;
}

static void add_value(struct buffer *text, vmscope_value value) {
  switch (value.type) {
  case VMSCOPE_INTEGER: buffer_format(text, "%" PRId64, value.as.integer); break;
  case VMSCOPE_DOUBLE: buffer_format(text, "%.4g", value.as.real); break;
  case VMSCOPE_STRING: buffer_add_string(text, value.as.data); break;
  case VMSCOPE_BYTES:
    for (size_t i = 0; i < value.size; i++) buffer_format(text, "%02x", (uint8_t)value.as.data[i]);
    break;
  default: buffer_add_string(text, "-");
  }
}

const char *rows_as_text(vmscope_rows *rows, const char *columns) {
  struct buffer text = {0};
  for (size_t row = 0; row < vmscope_rows_count(rows); row++)
    for (const char *name = columns; *name;) {
      size_t size = strcspn(name, " ");
      if (text.size) buffer_add_string(&text, name == columns ? "|" : " ");
      add_value(&text, vmscope_rows_value(rows, row, find_column(rows, name, size)));
      name += size + (name[size] == ' ');
    }
  vmscope_rows_free(rows);
  return lasting(&text);
}

static vmscope_rows *open_view(const char *query) {
  vmscope_rows *rows = NULL;
  if (analysis_view(example, query, &rows)) fail_msg("%s: %s", query, vmscope_error());
  return rows;
}

const char *view_as_text(const char *query, const char *columns) {
  return rows_as_text(open_view(query), columns);
}

const char *view_words(const char *query) {
  vmscope_rows *rows = open_view(query);
  struct buffer text = {0};
  buffer_add_string(&text, vmscope_rows_title(rows));
  for (size_t i = 0; vmscope_rows_note(rows, i); i++)
    buffer_format(&text, "\n%s", vmscope_rows_note(rows, i));
  vmscope_rows_free(rows);
  return lasting(&text);
}

const char *view_key(const char *query, size_t row, const char *column) {
  vmscope_rows *rows = open_view(query);
  struct buffer text = {0};
  add_value(&text, vmscope_rows_value(rows, row, find_column(rows, column, strlen(column))));
  vmscope_rows_free(rows);
  return lasting(&text);
}

const char *view_error(const char *query, vmscope_status status) {
  vmscope_rows *rows = NULL;
  assert_int_equal(analysis_view(example, query, &rows), status);
  return vmscope_error();
}
