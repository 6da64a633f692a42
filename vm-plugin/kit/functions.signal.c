#include "vm-plugin/kit/functions.h"

bool function_announce(struct record_function function, struct text name, struct text file,
                       uint64_t now) {
  _Alignas(struct record) char bytes[sizeof function + 2 * (sizeof(uint32_t) + FUNCTION_TEXT_MAX)];
  function.header = (struct record){.kind = RECORD_FUNCTION, .time = now};
  struct fixed_writer writer = fixed_writer_over(bytes, sizeof bytes);
  fixed_write(&writer, &function, sizeof function);
  fixed_write_text(&writer, text_cut(name, FUNCTION_TEXT_MAX));
  fixed_write_text(&writer, text_cut(file, FUNCTION_TEXT_MAX));
  return sinks_announce(fixed_writer_finish(&writer));
}

bool symbol_announce(struct record_symbol symbol, struct text name, uint64_t now) {
  _Alignas(struct record) char bytes[sizeof symbol + sizeof(uint64_t) + FUNCTION_TEXT_MAX];
  symbol.header = (struct record){.kind = RECORD_SYMBOL, .time = now};
  struct fixed_writer writer = fixed_writer_over(bytes, sizeof bytes);
  fixed_write(&writer, &symbol, sizeof symbol);
  fixed_write_text(&writer, text_cut(name, FUNCTION_TEXT_MAX));
  return sinks_announce(fixed_writer_finish(&writer));
}
