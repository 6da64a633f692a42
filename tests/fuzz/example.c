/* The sound inputs that the fuzzers start from. The vDSO serves as the one library, since its image
 * travels in the stream. */
#include "protocol/base/clock.h"
#include "protocol/stream/snippet.h"
#include "tests/fuzz/support.h"

#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>

enum { PID = 100, CODE = 0x10000, SIDE_CODE = 0x20000, LIBRARY = 0x70000, OUTER = 1, INNER = 2 };

/* xor eax, eax; loop: inc eax; call next; cmp eax, 9; jne loop; ret */
static const char machine_code[] = "\x31\xc0\xff\xc0\xe8\0\0\0\0\x83\xf8\x09\x75\xf4\xc3";

static struct buffer stream;
static size_t open_record;

static struct record header(enum record_kind kind) {
  static uint64_t time = SECOND;
  return (struct record){0, kind, time += MILLISECOND};
}

static void begin(const void *fixed, size_t size) {
  if (stream.size) record_end(&stream, open_record);
  open_record = record_begin(&stream, fixed, size);
}

#define BEGIN(type, ...) begin(&(struct type){__VA_ARGS__}, sizeof(struct type))
#define ADD(type, ...) buffer_add(&stream, &(type){__VA_ARGS__}, sizeof(type))

static void add_text(const char *text) { record_add_text(&stream, text_of(text)); }

static void add_texts(const char *first, const char *second) {
  add_text(first);
  add_text(second);
}

static void add_machine_code(void) {
  record_add_text(&stream, (struct text){machine_code, sizeof machine_code - 1});
}

static void add_bare(enum record_kind kind) {
  struct record record = header(kind);
  begin(&record, sizeof record);
}

static void add_library(void) {
  const ElfW(Ehdr) *image = (const ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR);
  size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
  BEGIN(record_library, header(RECORD_LIBRARY), LIBRARY, LIBRARY + size, LIBRARY, 0);
  add_texts("[vdso]", "");
  record_add_text(&stream, (struct text){(const char *)image, size});
  BEGIN(record_symbol, header(RECORD_SYMBOL), LIBRARY + 0x900, 64, CATEGORY_GC,
        SYMBOL_TRIM | SYMBOL_ALLOCATES);
  add_text("sweep");
}

static void add_code(uint64_t id, uint64_t address) {
  BEGIN(record_code, header(RECORD_CODE), id, id - 1, address, {OUTER, 2, 2}, CATEGORY_JIT, 2, 2, 0,
        0);
  add_text("trace \033[2J\xff");
  add_machine_code();
  for (uint32_t offset = 0; offset <= 2; offset += 2) {
    ADD(vmscope_region, offset, offset ? VMSCOPE_REGION_LOOP : VMSCOPE_REGION_PROLOG);
    add_text("region");
  }
  for (uint32_t offset = 0; offset <= 4; offset += 4) {
    ADD(struct span, offset, 2, 1);
    ADD(struct position, INNER, 1, 1);
    ADD(struct position, OUTER, 2, 3);
    ADD(struct position, INNER, 1, 1);
    add_texts("ADD 0 0 1", "0001 int ADD\n0002 int LT");
  }
}

static void add_samples(void) {
  const struct frame leaves[] = {{CODE + 4, 0, FRAME_ADDRESS, 0},
                                 {2, 9, FRAME_CODE, 0},
                                 {LIBRARY + 0x910, 0, FRAME_ADDRESS, FRAME_MACHINERY},
                                 {1, 0, FRAME_ADDRESS, 0}};
  for (size_t i = 0; i < 6; i++) {
    BEGIN(record_sample, header(RECORD_SAMPLE), MILLISECOND, i % 2, PID, CATEGORY_NONE, 4);
    buffer_add(&stream, &leaves[i % 4], sizeof *leaves);
    ADD(struct frame, OUTER, 3, FRAME_GUEST, FRAME_STAND_IN);
    ADD(struct frame, LIBRARY + 0xa00, 0, FRAME_ADDRESS, FRAME_RETURN);
    ADD(struct frame, 0, CUT_TOO_DEEP, FRAME_CUT, 0);
  }
}

/* Two pieces of code that nobody announced, of which a perf map later names the first. */
static void add_unknown_code(void) {
  enum { FIRST = 0x30000, SECOND_PIECE = 0x31000 };
  for (uint64_t address = FIRST; address <= SECOND_PIECE; address += SECOND_PIECE - FIRST) {
    struct frame frame = {address + 2, 0, FRAME_ADDRESS, 0};
    struct snippet snippet = {.address = address, .size = sizeof machine_code};
    memcpy(snippet.bytes, machine_code, sizeof machine_code);
    snippet_finish(&snippet, &frame, SECOND);
    begin(&snippet, snippet.header.size);
    BEGIN(record_sample, header(RECORD_SAMPLE), MILLISECOND, 0, PID, CATEGORY_NONE, 2);
    buffer_add(&stream, &frame, sizeof frame);
    ADD(struct frame, address + 9, 0, FRAME_ADDRESS, FRAME_RETURN);
  }
  BEGIN(record_code, header(RECORD_CODE), 3, .address = FIRST, .copied = 2 * SECOND);
  add_text("late");
  add_machine_code();
}

static void add_descriptions(void) {
  BEGIN(record_process, header(RECORD_PROCESS), PID, 1, .real_time = 1700000000 * SECOND);
  add_texts("vm", "vm script");
  add_bare(RECORD_CLEAR);
  add_bare(RECORD_PROPERTY);
  add_texts("vm", "example 1.0");
  add_bare(RECORD_NOTE);
  add_texts("key", "A note.");
  BEGIN(record_thread, header(RECORD_THREAD), PID, 0);
  add_text("main");
  BEGIN(record_source, header(RECORD_SOURCE), 1);
  add_text("inner\nouter\n\tcall\n");
  BEGIN(record_function, header(RECORD_FUNCTION), OUTER, 1, 2, 3, 0);
  add_texts("outer", "script");
  BEGIN(record_function, header(RECORD_FUNCTION), INNER, 1, 1, 1, 0);
  add_texts("inner", "script");
  BEGIN(record_labels, header(RECORD_LABELS), 1, 1, 0);
  add_texts("route", "/");
}

struct text example_stream(void) {
  if (stream.size) return (struct text){stream.data, stream.size};
  add_descriptions();
  add_library();
  add_code(1, CODE);
  add_code(2, SIDE_CODE);
  add_samples();
  BEGIN(record_code_update, header(RECORD_CODE_CHANGE), 1, 0);
  add_machine_code();
  BEGIN(record_code_update, header(RECORD_CODE_MOVE), 2, SIDE_CODE + 64);
  BEGIN(record_event, header(RECORD_EVENT), {OUTER, 2, 2}, {INNER, 1, 1}, EVENT_ABORT, 0);
  add_text("too long");
  add_samples();
  add_unknown_code();
  BEGIN(record_code_update, header(RECORD_CODE_REMOVE), 1, 0);
  BEGIN(record_library_gone, header(RECORD_LIBRARY_GONE), LIBRARY);
  BEGIN(record_totals, header(RECORD_TOTALS),
        {.rate = 1000, .triggers = TRIGGER_THREAD, .taken = 15, .lost = 1, .cpu = SECOND});
  record_end(&stream, open_record);
  return (struct text){stream.data, stream.size};
}

int64_t example_profile(void) {
  static int64_t profile;
  struct text bytes = example_stream();
  if (!profile) REQUIRE(analysis_build(fuzz_supply, &bytes, &profile) == VMSCOPE_OK);
  return profile;
}

struct text example_file(void) {
  static char bytes[1 << 20];
  static size_t size;
  if (size) return (struct text){bytes, size};
  REQUIRE(analysis_save(example_profile(), fuzz_scratch_path()) == VMSCOPE_OK);
  FILE *file = fopen(fuzz_scratch_path(), "rb");
  size = fread(bytes, 1, sizeof bytes, file);
  REQUIRE(feof(file) && fclose(file) == 0);
  return (struct text){bytes, size};
}
