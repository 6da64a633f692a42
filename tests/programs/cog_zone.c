/* A plugin that gives the image executable memory, laid out as a 64-bit Cog's code zone is. A
 * method is a header, a prolog and two ranges of bytecodes, which take a fifth, three fifths and a
 * fifth of its time. */
#include "vm-plugin/hosts/squeak/zone.h"

#include <sys/mman.h>

enum { ZONE = 0x20000000, ZONE_SIZE = 4096, METHOD_SIZE = 96, PROLOG_END = 53 };
enum { POP = 2, STACK_INTEGER = 9 };

static long (**proxy)(long);

#define EXPORT __attribute__((visibility("default")))
EXPORT const char *getModuleName(void);
EXPORT int setInterpreter(void *table);
EXPORT int primitiveWrite(void);
EXPORT int primitiveRun(void);

const char *getModuleName(void) { return "CogZone"; }

int setInterpreter(void *table) {
  proxy = table;
  return mmap((void *)ZONE, ZONE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED;
}

/* write: identity at: address */
int primitiveWrite(void) {
#define LOOP(count) 0xb9, 0, 0, count, 0, 0xff, 0xc9, 0x75, 0xfc /* mov ecx; dec ecx; jnz */
  static const unsigned char code[] = {0x55,    0x48,    0x89, 0xe5, LOOP(1),
                                       LOOP(3), LOOP(1), 0x5d, 0xc3};
  char *method = (char *)(uintptr_t)(uint32_t)proxy[STACK_INTEGER](0);
  uint32_t identity = (uint32_t)proxy[STACK_INTEGER](1);
  struct cog_header header = {.flags = PROLOG_END << 20, .size = METHOD_SIZE, .method = identity};
  memset(method, 1, METHOD_SIZE);
  memcpy(method, &header, sizeof header);
  memcpy(method + sizeof header, code, sizeof code);
  method[sizeof header + sizeof code] = 0; /* closes the map */
  return (int)proxy[POP](2);
}

/* run: address */
int primitiveRun(void) {
  ((void (*)(void))((uint32_t)proxy[STACK_INTEGER](0) + sizeof(struct cog_header)))();
  return (int)proxy[POP](1);
}
