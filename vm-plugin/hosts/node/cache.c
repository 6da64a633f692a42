#include "vm-plugin/hosts/node/cache.h"

#include "vm-plugin/kit/runtime.h"

/* In bytes of the heap. A small script was measured at 2.5 KB. */
enum { SCRIPT_SIZE = 2500, CACHE_LIMIT = 16 << 20 };

/* Methods of v8::Isolate. */
typedef void *current_function(void);
typedef void clear_function(void *isolate);
typedef void interrupt_function(void *isolate, void (*call)(void *isolate, void *data), void *data);

static current_function *current_isolate;
static clear_function *clear_caches;
static interrupt_function *request_interrupt;

void cache_find_functions(void) {
  current_isolate = (current_function *)runtime_symbol("_ZN2v87Isolate13TryGetCurrentEv");
  clear_caches = (clear_function *)runtime_symbol("_ZN2v87Isolate21ClearCachesForTestingEv");
  request_interrupt =
      (interrupt_function *)runtime_symbol("_ZN2v87Isolate16RequestInterruptEPFvPS0_PvES2_");
}

static void clear(void *isolate, void *unused) {
  (void)unused;
  clear_caches(isolate);
}

/* V8 is in the middle of compiling, so the work waits for an interrupt, as a debugger's does. */
void cache_add_script(uint64_t *total, uint64_t length) {
  *total += SCRIPT_SIZE + length;
  if (*total < CACHE_LIMIT || !current_isolate || !clear_caches || !request_interrupt) return;
  *total = 0;
  void *isolate = current_isolate();
  if (isolate) request_interrupt(isolate, clear, NULL);
}
