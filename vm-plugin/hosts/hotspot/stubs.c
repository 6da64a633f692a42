#include "vm-plugin/hosts/hotspot/stubs.h"

#include "vm-plugin/hosts/hotspot/callers.h"
#include "vm-plugin/kit/code.h"
#include "vm-plugin/kit/host.h"

static _Atomic uint64_t made_at;

void stubs_date_from(uint64_t time) { made_at = time; }

static void report(struct text name, uint64_t address, uint64_t size, enum category category,
                   uint64_t time) {
  struct code_writer writer = {0};
  struct record_code fixed = {
      .header.time = time, .address = address, .category = category, .flags = CODE_MACHINERY};
  code_report(&writer, fixed, name, code_bytes(address, size));
  code_writer_free(&writer);
}

/* The JVM also lists the compilers' working space, and blocks whose stubs it lists one by one. */
static bool is_container(const char *name) {
  return strcasestr(name, "temporary") || strcasestr(name, "scratch") ||
         strstr(name, "StubRoutines") || strstr(name, "MethodHandles adapters") ||
         strcmp(name, "adapters") == 0 || strstr(name, "vtable chunks");
}

void stubs_on_generated(jvmti tool, const char *name, const void *code, int32_t size) {
  (void)tool;
  if (sandbox_keeps_us_out() || !name || size <= 0 || size > CODE_MAX_SIZE) return;

  bool is_interpreter = strcmp(name, "Interpreter") == 0;
  if (is_container(name) || (is_interpreter && hotspot.is_known)) return;
  if (strcmp(name, "Cont thaw return barrier") == 0 || strcmp(name, "cont_returnBarrier") == 0)
    hotspot_return_barrier = (uintptr_t)code;
  report(text_of(name), (uintptr_t)code, (uint64_t)size,
         is_interpreter ? CATEGORY_INTERPRETER : CATEGORY_RUNTIME, made_at);
}

void stubs_report_interpreter(void) {
  static _Atomic bool is_reported;
  if (atomic_exchange(&is_reported, true)) return;
  const int32_t *option = layout_option("CodeEntryAlignment");
  uint64_t alignment = option && *option > 0 ? (uint64_t)*option : 1;
  struct buffer name = {0};
  struct codelet codelet = {.end = interpreter_start()};
  while (codelet_find(codelet.end, &codelet)) {
    uint64_t code = (codelet.address + hotspot.codelet_header_size + alignment - 1) & -alignment;
    buffer_reset(&name);
    buffer_format(&name, "interpreter: %s", codelet.name);
    if (code < codelet.end)
      report(buffer_text(&name), code, codelet.end - code, CATEGORY_INTERPRETER, hotspot.loaded_by);
  }
  buffer_free(&name);
}
