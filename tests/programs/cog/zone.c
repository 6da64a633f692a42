/* The method zone, and what Cog exports about it. Prologs have the instructions that Cog generates;
 * bodies have loops that take one unit of time each. */
#include "cog.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { ZONE_SIZE = 1 << 16, HEADER_SIZE = 40, ENTRY = 48, UNCHECKED_ENTRY = 71 };
enum { BLOCK_FIRST_ENTRY = 48, BLOCK_ENTRY = 56 };
enum { MARK_RELATIVE_CALL = 4, MARK_BYTECODE = 5, MARK_SEND = 7 };
enum {
  TYPE_FREE = 1,
  TYPE_METHOD = RELEASE == COG_2023 ? 5 : 2,
  TYPE_BLOCK = RELEASE == COG_2023 ? 4 : 3,
  TYPE_CLOSED_CACHE = RELEASE == COG_2023 ? 2
                      : RELEASE == PHARO  ? 3
                                          : 4
};
#define METHOD_WORD UINT64_C(0x008000000a000035)

struct header {
  uint64_t word;
  uint32_t flags;
  uint16_t size, blocks;
  oop method, method_header, selector;
};

struct variables variables;
static uint8_t *zone, *at, *free_start;

/* ---- Exports ---- */

#if RELEASE == COG_2023
#define BY_ADDRESS_ONLY __attribute__((visibility("hidden")))
#define IN_2023_ONLY
#else
#define BY_ADDRESS_ONLY
#define IN_2023_ONLY __attribute__((visibility("hidden")))
#endif

BY_ADDRESS_ONLY uint64_t CStackPointer;
IN_2023_ONLY uint64_t methodZoneBase;
uint64_t missOffset = ENTRY, cmNoCheckEntryOffset = UNCHECKED_ENTRY;

#define ANSWER(name, value)                                                                        \
  uint64_t name(void);                                                                             \
  uint64_t name(void) { return (uint64_t)(value); }

ANSWER(cogCodeBase, zone)
ANSWER(maxCogMethodAddress, free_start)
ANSWER(framePointerAddress, &variables.frame_pointer)
ANSWER(stackPointerAddress, &variables.stack_pointer)
ANSWER(instructionPointerAddress, &variables.instruction_pointer)
#ifndef LACKS_AN_EXPORT
ANSWER(newMethodAddress, &variables.new_method)
#endif
#if RELEASE == COG_2023
ANSWER(cStackPointerAddress, &CStackPointer)
#else
ANSWER(minCogMethodAddress, methodZoneBase)
#endif

enum { ENTER, RETURN, ABORT, TRAMPOLINE_COUNT };
static uint8_t *trampolines[TRAMPOLINE_COUNT + 1];

const uint8_t *codeEntryFor(const uint8_t *address);
const uint8_t *codeEntryFor(const uint8_t *address) {
  for (int i = 0; i < TRAMPOLINE_COUNT; i++)
    if (address >= trampolines[i] && address < trampolines[i + 1]) return trampolines[i];
  return NULL;
}

const char *codeEntryNameFor(const uint8_t *address);
const char *codeEntryNameFor(const uint8_t *address) {
  static const char *const names[] = {"ceEnterCogCodePopReceiverReg",
                                      "ceReturnToInterpreterTrampoline", "ceMethodAbort0Args"};
  for (int i = 0; i < TRAMPOLINE_COUNT; i++)
    if (address >= trampolines[i] && address < trampolines[i + 1]) return names[i];
  return NULL;
}

/* ---- Instructions ---- */

static void put(const void *bytes, size_t size) {
  memcpy(at, bytes, size);
  at += size;
}

#define EMIT(...) put(BYTES(__VA_ARGS__))

static void put_word(uint64_t word) { put(&word, sizeof word); }
static void put_distance(const uint8_t *to) { put(&(int32_t){(int32_t)(to - at - 4)}, 4); }

static void align(unsigned size, uint8_t filler) {
  while ((uintptr_t)at % size) put(&filler, 1);
}

static void spin(int units) {
  EMIT(0x41, 0xba); /* mov r10d */
  put(&(int32_t){units * SPIN_COUNT}, 4);
  uint8_t *start = at;
  align(16, 0x90);
  size_t padding = (size_t)(at - start);
  EMIT(0x41, 0xff, 0xca, 0x75, 0xfb); /* dec r10d; jnz */
  while (padding++ < 16) EMIT(0x90);  /* the size does not depend on the place */
}

static void load_c_stack(void) {
  EMIT(0x48, 0xa1); /* mov rax, [CStackPointer]; mov rsp, rax */
  put_word((uintptr_t)&CStackPointer);
  EMIT(0x48, 0x89, 0xc4);
}

#define LOAD_SMALLTALK_STACK 0x48, 0x8b, 0x63, 0x08, 0x48, 0x8b, 0x6b, 0x10 /* rsp, rbp */

static void make_trampolines(void) {
  trampolines[ENTER] = at;
  EMIT(0x53, 0x55, 0x55, 0x48, 0xbb); /* push rbx; push rbp, twice; mov rbx */
  put_word((uintptr_t)&variables);
  EMIT(0x48, 0x89, 0xe0, 0x48, 0xa3); /* mov rax, rsp; mov [CStackPointer], rax */
  put_word((uintptr_t)&CStackPointer);
  EMIT(LOAD_SMALLTALK_STACK, 0xba, 9, 0, 0, 0, 0xb9, 1, 0, 0, 0); /* the receiver, and its tag */
  EMIT(0x48, 0x8d, 0x05, 3, 0, 0, 0, 0x50, 0xff, 0xe7);           /* push what follows; jmp rdi */
  trampolines[RETURN] = at;
  load_c_stack();
  EMIT(0x5d, 0x5d, 0x5b, 0xc3);
  trampolines[ABORT] = at;
  EMIT(0x0f, 0x0b);
  align(8, 0xcc);
  trampolines[TRAMPOLINE_COUNT] = at;
  methodZoneBase = (uintptr_t)at;
}

/* ---- Methods ---- */

static struct {
  struct header *header;
  uint8_t map[64], *mapped; /* the bytes in the order in which they are read; the latest mark */
  size_t map_size;
} making;

static void mark(unsigned kind) {
  size_t distance = (size_t)(at - making.mapped);
  if (distance > 31) making.map[making.map_size++] = (uint8_t)(distance >> 5);
  making.map[making.map_size++] = (uint8_t)(kind << 5 | (distance & 31));
  making.mapped = at;
}

static uint8_t *begin(oop method, bool is_block) {
  uint8_t *start = at;
  oop header = SLOTS(method)[0];
  making.header = (struct header *)at;
  *making.header = (struct header){
      METHOD_WORD, (uint32_t)((header >> 27 & 15) | TYPE_METHOD << 8 | (unsigned)is_block << 12),
      0,           0,
      method,      header,
      nil};
  making.mapped = at + (is_block ? BLOCK_FIRST_ENTRY : UNCHECKED_ENTRY);
  making.map_size = 0;
  at += HEADER_SIZE;
  EMIT(0x48, 0x31, 0xd2, 0xe8); /* xor rdx, rdx; call */
  put_distance(trampolines[ABORT]);
  if (is_block)
    EMIT(0x4d, 0x31, 0xc9, 0xeb, 0x06, 0x90, 0x90, 0x90, 0x49, 0x89, 0xd1);
  else /* the receiver's class index, compared with rcx */
    EMIT(0x48, 0x89, 0xd0, 0x48, 0x83, 0xe0, 0x07, 0x75, 0x09, 0x48, 0x8b, 0x02, 0x48, 0x25, 0xff,
         0xff, 0x3f, 0x00, 0x48, 0x39, 0xc8, 0x75, 0xe4);
  return start;
}

/* `flags` are those of the header at `code`, which is the method's or an inner block's. */
static void build_frame(uint8_t *code, bool is_block, uint32_t *flags) {
  if (!is_block) {
    EMIT(0x4c, 0x8b, 0x0c, 0x24, 0x48, 0x89, 0x14, 0x24); /* the receiver goes under the return */
    if (*flags & 0xff) EMIT(0x57);
    EMIT(0x41, 0x51);
  }
  EMIT(0x55, 0x48, 0x89, 0xe5, 0x4c, 0x8d, 0x05); /* push rbp; mov rbp, rsp; lea r8 */
  put_distance(code + (is_block ? 2 : 0));
  EMIT(0x41, 0x50, 0x49, 0xb9); /* push r8; mov r9 */
  put_word(nil);
  EMIT(0x41, 0x51, 0x52, 0x48, 0x8b, 0x03, 0x48, 0x39, 0xc4, 0x0f, 0x82); /* pushes; the check */
  put_distance((uint8_t *)making.header + HEADER_SIZE);
  mark(MARK_BYTECODE);
  *flags |= (uint32_t)(at - code) << 20;
}

static void send(const uint8_t *target) {
  EMIT(0xba, 9, 0, 0, 0, 0x48, 0xc7, 0xc1, 1, 0, 0, 0, 0xe8); /* mov edx; mov rcx; call */
  put_distance(target);
  mark(MARK_SEND);
}

static void leave(uint8_t words) { EMIT(0x48, 0x89, 0xec, 0x5d, 0xc2, (uint8_t)(8 * words), 0); }

static void finish(int shift) {
  while ((uintptr_t)(at + making.map_size + 1) % 8) EMIT(0xcc);
  EMIT(0);
  while (making.map_size) put(&making.map[--making.map_size], 1);
  making.header->size = (uint16_t)(at - (uint8_t *)making.header);
  making.header->flags += (uint32_t)shift << 20;
  SLOTS(making.header->method)[0] = (uintptr_t)making.header;
}

static struct places { uint8_t *heavy, *block, *plus, *size, *hash, *cache; } places;

/* Its primitive is machine code, and its frame is only for a failure. */
static void make_plus(const struct methods *methods) {
  places.plus = begin(methods->plus, false);
  spin(1);
  EMIT(0xc3);
  build_frame(places.plus, false, &making.header->flags);
  send(places.plus + ENTRY);
  leave(2);
}

static void make_size(const struct methods *methods) {
  places.size = begin(methods->size, false);
  EMIT(0xc3);
}

/* Its primitive is C, so it saves its state and goes over to the C stack. */
static void make_hash(const struct methods *methods, void (*primitive)(void)) {
  places.hash = begin(methods->hash, false);
  EMIT(0x59, 0x48, 0x89, 0x4b, 0x18, 0x48, 0x89, 0x6b, 0x10, 0x48, 0x89, 0x63, 0x08);
  load_c_stack();
  EMIT(0x48, 0xb8);
  put_word((uintptr_t)primitive);
  EMIT(0xff, 0xd0, LOAD_SMALLTALK_STACK, 0xff, 0x73, 0x18, 0xc3);
  build_frame(places.hash, false, &making.header->flags);
  leave(1);
}

static void make_block(const struct methods *methods) {
  places.block = begin(methods->block, true);
  build_frame(places.block, true, &making.header->flags);
  spin(1);
  send(places.size + ENTRY);
  leave(0);
}

/* It has no map, and its first word is 0 until a compaction. A freed one lies before it. */
static void make_caches(const struct methods *methods) {
  put(&(struct header){0, TYPE_FREE << 8, HEADER_SIZE + 8, 0, 0, 0, nil}, HEADER_SIZE);
  put_word(0);
  struct header *header = (struct header *)at;
  at += HEADER_SIZE;
  places.cache = at;
  spin(1);
  EMIT(0xe9);
  put_distance(places.size + UNCHECKED_ENTRY);
  align(8, 0xcc);
  *header = (struct header){.flags = TYPE_CLOSED_CACHE << 8 | 2 << 20,
                            .size = (uint16_t)(at - (uint8_t *)header),
                            .selector = SLOTS(methods->size)[1]};
}

static void make_inner_block(unsigned first_bytecode) {
  align(8, 0x90);
  uint8_t *header = at;
  uint16_t fields[] = {(uint16_t)(at - places.heavy), (uint16_t)first_bytecode, 0, 0};
  uint32_t flags = TYPE_BLOCK << 8;
  put(fields, sizeof fields);
  at += sizeof flags;
  mark(MARK_BYTECODE);
  build_frame(header, true, &flags);
  memcpy(header + sizeof fields, &flags, sizeof flags);
  spin(1);
  send(places.size + ENTRY);
  leave(0);
  EMIT(0x4d, 0x31, 0xc9, 0xeb, 0x03); /* the code that chooses among the blocks */
  making.header->blocks = (uint16_t)(at - places.heavy);
  places.block = at - BLOCK_ENTRY;
  EMIT(0x49, 0x89, 0xd1, 0xe9);
  put_distance(header + sizeof fields + sizeof flags);
}

static void make_heavy(const struct methods *methods) {
  enum { FIRST_IN_BLOCK = 6 * 8 + 17 }; /* after the header, five literals and 17 bytes */
  places.heavy = begin(methods->heavy, false);
  build_frame(places.heavy, false, &making.header->flags);
  spin(2);
  send(places.plus + ENTRY);
  EMIT(0x90);
  mark(MARK_RELATIVE_CALL);
  send(places.cache);
  send(places.hash + ENTRY);
  spin(1);
  EMIT(0x90);
  mark(MARK_BYTECODE); /* a store that is checked */
  send(places.block + BLOCK_ENTRY);
  leave(1);
  if (RELEASE == COG_2019) make_inner_block(FIRST_IN_BLOCK);
}

static void make(const struct methods *methods, void (*primitive)(void), int which, int shift) {
  switch (which) {
  case 0: make_plus(methods); break;
  case 1: make_size(methods); break;
  case 2: make_caches(methods); return;
  case 3: make_hash(methods, primitive); break;
  case 4: make_heavy(methods); break;
  default:
    if (RELEASE == COG_2019) return;
    make_block(methods);
  }
  finish(shift);
}

/* The first pass finds the places, and the second has the calls right. */
void zone_fill(const struct methods *methods, void (*primitive)(void), bool is_reversed,
               int shift) {
  enum { KINDS = 6 };
  if (!zone) {
    at = mmap(NULL, ZONE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
              0);
    if (at == MAP_FAILED) abort();
    zone = at;
    make_trampolines();
    places = (struct places){at, at, at, at, at, at};
  }
  for (int pass = 0; pass < 2; pass++) {
    const oop all[] = {methods->heavy, methods->block, methods->plus, methods->size, methods->hash};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
      if (!(SLOTS(all[i])[0] & 1))
        SLOTS(all[i])[0] = ((struct header *)SLOTS(all[i])[0])->method_header;
    at = trampolines[TRAMPOLINE_COUNT];
    for (int i = 0; i < KINDS; i++)
      make(methods, primitive, is_reversed ? KINDS - 1 - i : i, shift);
  }
  free_start = at;
}

void zone_enter(void) {
  struct variables before = variables;
  uint64_t c_stack = CStackPointer;
  ((void (*)(const uint8_t *))trampolines[ENTER])(places.heavy + ENTRY);
  variables = before;
  CStackPointer = c_stack;
}
