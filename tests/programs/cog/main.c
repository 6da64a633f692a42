/* The interpreter's side of the stand-in.
 *
 *   cog work ROUNDS [shifted]    each round takes fourteen units of time, and then compacts the
 * zone cog idle cog plugin PATH [doubtful] */
#include "cog.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define FUNCTION(name)                                                                             \
  __attribute__((noinline)) void name(void);                                                       \
  void name(void)

/* The barrier keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("")

#define SPIN ".p2align 4; 1: dec %%eax; jnz 1b"

const char *interpreterVersion = "a stand-in";

static struct methods methods;
static oop slow, become, relinquish;
static uint64_t page[512], *do_it, *slow_frame;
static int rounds, shift;

static inline __attribute__((always_inline)) void spin(void) {
  int count = SPIN_COUNT;
  __asm__ volatile(SPIN : "+a"(count));
}

static void nap(long nanoseconds) { nanosleep(&(struct timespec){0, nanoseconds}, NULL); }

FUNCTION(sqGetInterpreterProxy) { STAY(); }
FUNCTION(fullGC) { STAY(); }
FUNCTION(primitiveHash) { spin(); }
FUNCTION(primitiveArrayBecome) { spin(); }
FUNCTION(returnToExecutivepostContextSwitch) { spin(); }
FUNCTION(v4LongBranchDistance) { spin(); }

FUNCTION(primitiveWait) {
  returnToExecutivepostContextSwitch();
  STAY();
}

/* It calls through a pointer, long after the latest primitive. */
FUNCTION(bytecodePCForstartBcpcin) {
  static void (*volatile span)(void) = v4LongBranchDistance;
  span();
  STAY();
}

/* Like any call, it may change r10. */
FUNCTION(lookupMethodInClass) {
  __asm__ volatile("xor %%r10d, %%r10d" ::: "r10");
  spin();
}

FUNCTION(primitiveRelinquishProcessor) {
  nap(300000000);
  STAY();
}

/* The frame still refers to where its method was. */
FUNCTION(doScavenge) {
  slow = heap_forward(slow);
  spin();
  slow_frame[-1] = slow;
}

FUNCTION(compactCogCompiledCode) {
  zone_fill(&methods, primitiveHash, rounds % 2, shift);
  STAY();
}

static __attribute__((noinline)) void *beatStateMachine(void *unused) {
  while (!unused) nap(2000000);
  return NULL;
}

static void make_methods(void) {
  oop work = heap_class("Work"), integer = heap_class("SmallInteger");
  oop size = heap_symbol("size"), hash = heap_symbol("hash"), plus = heap_symbol("+");
  oop secret = heap_symbol("a s"
                           "ecret"); /* a profile has this file's text too */
#if RELEASE == COG_2019
#define PRIMITIVE(number) 139, (number) % 256, (number) / 256
#define RETURN_SELF 0x78
  methods.heavy =
      heap_method(0, (oop[]){hash, secret, small_integer(1009), heap_symbol("heavy"), work, 0},
                  BYTES(0x70, 0x22, 0xb0, 0xc2, 0xd0, 0x87, 0x21, 0x60, 0x76, 0x68, 0x70, 0x88,
                        0x87, 0x8f, 0, 0, 3, 0x70, 0xc2, 0x7d, 0xc9, 0x7c, 0xff, 0xff));
  methods.block = heap_method(0, (oop[]){methods.heavy, 0}, BYTES(RETURN_SELF));
  methods.plus =
      heap_method(1, (oop[]){plus, integer, 0}, BYTES(PRIMITIVE(1), 0x70, 0x10, 0xb0, 0x7c));
#else
#define PRIMITIVE(number) 248, (number) % 256, (number) / 256
#define RETURN_SELF 0x58
  oop other = heap_method(0, (oop[]){work, 0}, BYTES(RETURN_SELF));
  methods.heavy = heap_method(0, (oop[]){hash, secret, other, other, heap_symbol("heavy"), work, 0},
                              BYTES(0x4c, 0xe1, 3, 0xe8, 0xf1, 0x60, 0x72, 0x80, 0xd8, 0x21, 0xc8,
                                    0xf9, 3, 0, 0x79, 0x5c, 0xff));
  methods.block = heap_method(0, (oop[]){methods.heavy, 0}, BYTES(0x4c, 0x72, 0x5e));
  SLOTS(methods.heavy)[4] = methods.block;
  methods.plus =
      heap_method(1, (oop[]){plus, integer, 0}, BYTES(PRIMITIVE(1), 0x4c, 0x40, 0x60, 0x5c));
#endif
  methods.size = heap_method(0, (oop[]){size, integer, 0}, BYTES(PRIMITIVE(256)));
  methods.hash = heap_method(0, (oop[]){hash, integer, 0}, BYTES(PRIMITIVE(117), RETURN_SELF));
  slow = heap_method(0, (oop[]){heap_symbol("café"), heap_metaclass(work), 0}, BYTES(RETURN_SELF));
  become =
      heap_method(1, (oop[]){heap_symbol("become:"), work, 0}, BYTES(PRIMITIVE(128), RETURN_SELF));
  relinquish = heap_method(1, (oop[]){heap_symbol("relinquish:"), work, 0},
                           BYTES(PRIMITIVE(230), RETURN_SELF));
}

static oop context_of(const char *selector, oop sender) {
  oop context = heap_new(CLASS_CONTEXT, 3, 22 * sizeof(oop));
  SLOTS(context)[0] = sender;
  SLOTS(context)[1] = small_integer(25);
  SLOTS(context)
  [3] =
      heap_method(0, (oop[]){heap_symbol(selector), heap_class("Process"), 0}, BYTES(RETURN_SELF));
  return context;
}

/* The page's first frame is interpreted. Its sender is a context in the heap. */
static void make_stack(void) {
  uint64_t *base = page + sizeof page / sizeof *page;
  do_it = base - 5;
  oop own = context_of("doIt", (uintptr_t)do_it + 1);
  base[-1] = context_of("run", nil);
  base[-2] = own;
  do_it[-1] = SLOTS(own)[3];
  do_it[-2] = own;
  slow_frame = do_it - 8;
}

static void save(const uint64_t *frame) {
  variables.frame_pointer = (uintptr_t)frame;
  variables.stack_pointer = (uintptr_t)(frame - 5);
}

/* The interpreter has not saved its frame, which is in the register that the compiler of that
 * release chose. If calls do not preserve that, it is kept in the C frame. */
static inline __attribute__((always_inline)) void interpret_slow(void) {
  slow_frame[0] = (uintptr_t)do_it;
  slow_frame[-1] = slow;
  slow_frame[-2] = nil;
#if RELEASE == COG_2019
  register uint64_t *frame __asm__("r10") = slow_frame;
#else
  register uint64_t *frame __asm__("r12") = slow_frame;
#endif
  register oop *bytecode __asm__("r15") = SLOTS(slow) + 3;
  int count = 2 * SPIN_COUNT;
  uint64_t kept;
  __asm__ volatile(SPIN "; mov %[frame], %[kept]; call lookupMethodInClass; mov %[kept], %[frame]"
                   : "+a"(count), [frame] "+r"(frame), [kept] "=m"(kept)
                   : "r"(bytecode)
                   : "memory", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r11");
}

FUNCTION(interpret) {
  static void (*volatile primitive)(void);
  CStackPointer = (uintptr_t)__builtin_frame_address(0);
  save(do_it);
  if (!rounds) {
    variables.new_method = relinquish;
    primitive = primitiveRelinquishProcessor;
    primitive();
  }
  while (rounds--) {
    compactCogCompiledCode();
    zone_enter();
    interpret_slow();
    save(slow_frame);
    variables.new_method = become;
    primitive = primitiveArrayBecome;
    primitive();
    primitive = primitiveWait;
    primitive();
    bytecodePCForstartBcpcin();
    doScavenge();
    save(do_it);
  }
  variables.frame_pointer = (uintptr_t)do_it;
}

int main(int count, char **words) {
  if (count < 2) return 2;
  heap_begin();
  if (strcmp(words[1], "plugin") == 0) return try_plugin(words[2], count > 3);
  rounds = count > 2 ? (int)strtol(words[2], NULL, 10) : 0;
  shift = count > 3;
  make_methods();
  make_stack();
  compactCogCompiledCode();
  pthread_t heartbeat;
  if (!rounds && pthread_create(&heartbeat, NULL, beatStateMachine, NULL)) return 1;
  interpret();
  return 0;
}
