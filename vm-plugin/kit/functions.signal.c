#include "vm-plugin/kit/functions.h"

static struct text bounded(struct text text) {
  return (struct text){text.data, text.size < FUNCTION_TEXT_MAX ? text.size : FUNCTION_TEXT_MAX};
}

bool function_announce(struct record_function function, struct text name, struct text file,
                       uint64_t now) {
  _Alignas(struct record) char bytes[sizeof function + 2 * (sizeof(uint32_t) + FUNCTION_TEXT_MAX)];
  function.header = (struct record){.kind = RECORD_FUNCTION, .time = now};
  struct fixed_writer writer = fixed_writer_over(bytes, sizeof bytes);
  fixed_write(&writer, &function, sizeof function);
  fixed_write_text(&writer, bounded(name));
  fixed_write_text(&writer, bounded(file));
  return sinks_announce(fixed_writer_finish(&writer));
}
