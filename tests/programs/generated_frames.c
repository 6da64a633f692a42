/* Generated code, `outer` calling `inner`, whose frames are made known in one way or in none.
 * Unless a scenario changes that, neither its instructions nor its stack show how to leave them.
 * Build it with frame pointers, so that the stack is whole only if rbp is restored. */
#include "scenario.h"

#include "protocol/code_maps/jitdump_format.h"

#include <pthread.h>
#include <stddef.h>
#include <sys/mman.h>
#include <vmscope.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { COPY_AT = 1, FRAME_POINTER_AT = 5, RETURN_AT = 29, CODE_SIZE = 32, ROOM = 256 };

static unsigned char code[CODE_SIZE] = {
    0x55,                         /* push rbp */
    0xff, 0x74, 0x24, 0x08,       /* push [rsp+8]: a second return address */
    0x48, 0x8d, 0x6f, 0x01, 0x90, /* lea rbp, [rdi+1] */
    0x48, 0x85, 0xf6, 0x74, 0x07, /* test rsi, rsi; jz loop */
    0x48, 0x89, 0xf0, 0x31, 0xf6, /* mov rax, rsi; xor esi, esi */
    0xff, 0xd0,                   /* call rax */
    0x48, 0xff, 0xcf, 0x7f, 0xfb, /* loop: dec rdi; jg loop */
    0x58, 0x5d,                   /* pop rax; pop rbp */
    0x5a, 0xff, 0xe2};            /* pop rdx; jmp rdx */

static const vmscope_frame sizes[] = {{0, 0, 0}, {1, 8, 8}, {5, 16, 8}, {28, 8, 8}, {29, 0, 0}};

/* As it is when it follows the code at once. */
static const char eh_frame[] =
    "\x14\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\x1b"         /* a CIE, with relative addresses */
    "\x0c\7\x08\x90\1\0\0"                             /* on entry */
    "\x1c\0\0\0\x1c\0\0\0\xc0\xff\xff\xff\x20\0\0\0\0" /* an FDE */
    "\x41\x0e\x10\x86\2\x44\x0e\x18\x57\x0e\x10\x41\x0e\x08\xc6\0\0\0";

static unsigned char *memory;

static void keep_frame_pointer(void) {
  memcpy(code + FRAME_POINTER_AT, (char[]){0x48, (char)0x8d, 0x6c, 0x24, 0x08}, 5); /* [rsp+8] */
}

static void put_in_frame(unsigned char instruction[4]) { memcpy(code + COPY_AT, instruction, 4); }

static vmscope_code write_code(const char *name, size_t slot) {
  if (!memory)
    memory =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(memory != MAP_FAILED);
  unsigned char *at = memory + slot * ROOM;
  memcpy(mempcpy(at, code, sizeof code), eh_frame, sizeof eh_frame);
  return (vmscope_code){sizeof(vmscope_code), name, at, .size = sizeof code};
}

static uint64_t add(const char *name, size_t slot, vmscope_code way) {
  vmscope_code plain = write_code(name, slot);
  way.struct_size = way.struct_size ?: sizeof way;
  way.name = name;
  way.address = plain.address;
  way.size = plain.size;
  if (way.eh_frame_size) way.eh_frame = (const char *)plain.address + sizeof code;
  uint64_t id;
  EXPECT(vmscope_code_add(&way, &id) == VMSCOPE_OK);
  return id;
}

SEPARATE static void enter(size_t inner) {
  for (double end = cpu_seconds() + 0.06; cpu_seconds() < end;)
    ((void (*)(long, void *))memory)(1000000, memory + inner * ROOM);
}

static void play_with(vmscope_code way) {
  add("outer", 0, way);
  add("inner", 1, way);
  enter(1);
}

#define WAY(name, ...)                                                                             \
  static void name(char **unused) {                                                                \
    (void)unused;                                                                                  \
    __VA_ARGS__;                                                                                   \
  }
#define BY_SIZES .frames = sizes, .frame_count = sizeof sizes / sizeof *sizes

WAY(by_sizes, play_with((vmscope_code){BY_SIZES}))
WAY(by_eh_frame, play_with((vmscope_code){.eh_frame_size = sizeof eh_frame}))
WAY(by_flag, keep_frame_pointer(), play_with((vmscope_code){.flags = VMSCOPE_KEEPS_FRAME_POINTER}))
WAY(by_instructions, code[RETURN_AT] = 0xc3, play_with((vmscope_code){0}))
WAY(by_stack, keep_frame_pointer(), put_in_frame((unsigned char[]){0x6a, 0, 0x66, 0x90}),
    play_with((vmscope_code){0}))
WAY(untold, play_with((vmscope_code){0}))
WAY(older_caller, play_with((vmscope_code){offsetof(vmscope_code, flags), BY_SIZES}))

static void by_prolog(char **unused) {
  (void)unused;
  memcpy(code + FRAME_POINTER_AT, (char[]){(char)0xff, 0x75, 0x08, 0x66, (char)0x90}, 5);
  put_in_frame((unsigned char[]){0x48, 0x89, 0xe5, 0x90}); /* mov rbp, rsp; then push [rbp+8] */
  play_with((vmscope_code){0});
}

static void moved(char **unused) {
  (void)unused;
  add("outer", 0, (vmscope_code){BY_SIZES});
  uint64_t id = add("inner", 1, (vmscope_code){BY_SIZES});
  EXPECT(vmscope_code_move(id, write_code("inner", 2).address) == VMSCOPE_OK);
  enter(2);
}

static void replaced(char **unused) {
  add("inner", 1, (vmscope_code){BY_SIZES});
  untold(unused);
}

/* rbp leads to a sound frame, but that is the caller's. */
static void frameless_inner(char **unused) {
  (void)unused;
  keep_frame_pointer();
  for (size_t slot = 0; slot < 4; slot++)
    add("outer", slot, (vmscope_code){.flags = VMSCOPE_KEEPS_FRAME_POINTER});
  memset(code + FRAME_POINTER_AT, 0x90, 5);
  add("inner", 1, (vmscope_code){0});
  enter(1);
}

static void *keep_protecting(void *page) {
  for (int rights = PROT_NONE;; rights ^= PROT_READ) mprotect(page, 4096, rights);
  return NULL;
}

/* Both frames hold a pointer to memory that another thread keeps taking away. */
static void stale_pointer(char **arguments) {
  char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_t thread;
  EXPECT(page != MAP_FAILED && pthread_create(&thread, NULL, keep_protecting, page) == 0);
  keep_frame_pointer();
  put_in_frame((unsigned char[]){0x52, 0x0f, 0x1f, 0}); /* push rdx */
  add("outer", 0, (vmscope_code){0});
  if (strcmp(*arguments, "prolog") == 0) /* mov rbp, rsp; push rdx */
    memcpy(code + COPY_AT, (unsigned char[]){0x48, 0x89, 0xe5, 0x52, 0x0f, 0x1f, 0x44, 0, 0}, 9);
  add("inner", 1, (vmscope_code){0});
  for (int i = 0; i < 500; i++)
    ((void (*)(long, void *, void *))memory)(1000000, memory + ROOM, page + 64);
}

static void dump_code(FILE *dump, vmscope_code piece) {
  enum { INDEX_SIZE = 20 };
  size_t size = sizeof eh_frame + INDEX_SIZE, name_size = strlen(piece.name) + 1;
  uint64_t now = (uint64_t)(wall_seconds() * 1e9);
  struct dump_unwinding unwinding = {
      {DUMP_UNWINDING, sizeof unwinding + size, now}, size, INDEX_SIZE, size};
  struct dump_load load = {{DUMP_LOAD, sizeof load + name_size + piece.size, now},
                           getpid(),
                           .address = (uintptr_t)piece.address,
                           .size = piece.size};
  fwrite(&unwinding, sizeof unwinding, 1, dump);
  fwrite((const char *)piece.address + piece.size, size, 1, dump);
  fwrite(&load, sizeof load, 1, dump);
  fwrite(piece.name, name_size, 1, dump);
  fwrite(piece.address, piece.size, 1, dump);
}

/* The first sample in unknown code has the recorder look for the file. */
static void by_jitdump(char **unused) {
  (void)unused;
  char path[64];
  (void)snprintf(path, sizeof path, "jit-%d.dump", getpid());
  FILE *dump = fopen(path, "w+");
  EXPECT(dump);
  struct dump_header header = {DUMP_MAGIC, DUMP_VERSION, sizeof header, .pid = getpid()};
  fwrite(&header, sizeof header, 1, dump);
  dump_code(dump, write_code("outer", 0));
  dump_code(dump, write_code("inner", 1));
  EXPECT(fclose(dump) == 0);
  write_code("unknown", 2);
  for (size_t known = 0; known < 2; usleep(20000)) {
    ((void (*)(long, void *))(memory + 2L * ROOM))(1000000, NULL);
    vmscope_value rows;
    EXPECT(vmscope_call("code", NULL, 0, &rows) == VMSCOPE_OK);
    known = vmscope_rows_count(rows.as.rows);
    vmscope_rows_free(rows.as.rows);
  }
  enter(1);
}

static void refused(char **unused) {
  (void)unused;
  vmscope_code plain = write_code("wrong", 0);
  const vmscope_code ways[] = {
      {.flags = 2},
      {.flags = VMSCOPE_KEEPS_FRAME_POINTER, BY_SIZES},
      {.frame_count = 1},
      {.frames = (vmscope_frame[]){{4, 0, 0}, {4, 8, 0}}, .frame_count = 2},
      {.frames = (vmscope_frame[]){{CODE_SIZE, 0, 0}}, .frame_count = 1},
      {.frames = (vmscope_frame[]){{0, 8, 16}}, .frame_count = 1},
      {.eh_frame = (void *)8, .eh_frame_size = 8},
      {.eh_frame = code, .eh_frame_size = sizeof code}};
  for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
    vmscope_code way = ways[i];
    memcpy(&way, &plain, offsetof(vmscope_code, flags));
    EXPECT(vmscope_code_add(&way, NULL) == VMSCOPE_INVALID && strstr(vmscope_error(), "'wrong'"));
  }
}

/* ---- PCRE2, whose JIT keeps no frame pointer ---- */

/* It has no function for this: a pattern points to its JIT's data, and that to the code. */
static const unsigned char *code_of(const pcre2_code *pattern) {
  return *((const unsigned char *const *const *)pattern)[4];
}

/* What its author would know. The prolog pushes registers, moves some, and reserves the rest. */
static size_t read_prolog(const unsigned char *start, vmscope_frame *frames) {
  vmscope_frame *last = frames;
  const unsigned char *at = start + (*start == 0xf3 ? 4 : 0); /* endbr64 */
  for (*last = (vmscope_frame){0}; at[*at == 0x41] >> 3 == 0x50 >> 3; last++) {
    last[1] = (vmscope_frame){0, last->size + 8, *at == 0x55 ? last->size + 8 : last->saved_fp};
    at += 1 + (*at == 0x41);
    last[1].offset = (uint32_t)(at - start);
  }
  while (at[1] == 0x89 || at[1] == 0x8b) at += 3;
  EXPECT(at[0] == 0x48 && (at[1] == 0x83 || at[1] == 0x81) && at[2] == 0xec);
  uint32_t reserved = at[1] == 0x83 ? at[3] : at[3] | at[4] << 8;
  last[1] = (vmscope_frame){(uint32_t)(at - start) + (at[1] == 0x83 ? 4 : 7), last->size + reserved,
                            last->saved_fp};
  return (size_t)(last + 2 - frames);
}

SEPARATE static void match(pcre2_code *pattern) {
  static char text[100000];
  for (size_t i = 0; i < sizeof text; i++) text[i] = "some words, and 12 more "[i % 24];
  pcre2_match_data *data = pcre2_match_data_create(4, NULL);
  for (double end = cpu_seconds() + 0.15; cpu_seconds() < end;)
    EXPECT(pcre2_jit_match(pattern, (PCRE2_SPTR)text, sizeof text, 0, 0, data, NULL) ==
           PCRE2_ERROR_NOMATCH);
  pcre2_match_data_free(data);
}

static void pcre2(char **arguments) {
  int error;
  size_t size;
  pcre2_code *pattern = pcre2_compile((PCRE2_SPTR) "(?:(\\w+|[0-9]+)[ ,]+){2,4}(?:less|few)\\d",
                                      PCRE2_ZERO_TERMINATED, 0, &error, &size, NULL);
  EXPECT(pattern && pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE) == 0);
  EXPECT(pcre2_pattern_info(pattern, PCRE2_INFO_JITSIZE, &size) == 0);
  vmscope_frame frames[16];
  vmscope_code piece = {sizeof piece, "pattern", code_of(pattern), size, .frames = frames};
  if (strcmp(*arguments, "told") == 0) piece.frame_count = read_prolog(piece.address, frames);
  EXPECT(vmscope_code_add(&piece, NULL) == VMSCOPE_OK);
  match(pattern);
  pcre2_code_free(pattern);
}

PLAY(SCENARIO(by_sizes), SCENARIO(by_eh_frame), SCENARIO(by_flag), SCENARIO(by_instructions),
     SCENARIO(by_stack), SCENARIO(by_prolog), SCENARIO(by_jitdump), SCENARIO(moved),
     SCENARIO(untold), SCENARIO(older_caller), SCENARIO(replaced), SCENARIO(frameless_inner),
     SCENARIO(stale_pointer), SCENARIO(refused), SCENARIO(pcre2))
