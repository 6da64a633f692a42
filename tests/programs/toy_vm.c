/* The interpreter of docs/hosting.md, in which `outer` has called `inner`. */
#include <stdint.h>
#include <time.h>

struct function {
  char name[32], file[64];
};

struct frame {
  const struct frame *caller;
  const struct function *function;
  uint32_t line;
};

const struct frame *volatile toy_top;
void toy_interpret(void);

__attribute__((noinline)) void toy_interpret(void) {
  while (clock() < CLOCKS_PER_SEC / 4)
    for (volatile int i = 0; i < 1000000; i++) continue;
}

int main(void) {
  static const struct function outer = {"outer", "work.toy"}, inner = {"inner", "work.toy"};
  static const struct frame caller = {0, &outer, 3}, callee = {&caller, &inner, 7};
  toy_top = &callee;
  toy_interpret();
  return 0;
}
