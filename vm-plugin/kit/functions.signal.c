#include "vm-plugin/kit/functions.h"

bool function_announce(struct walk *walk, struct record_function function, struct text name,
                       struct text file) {
  function.header = (struct record){.kind = RECORD_FUNCTION, .time = walk->sample.header.time};
  struct fixed_writer writer = fixed_writer_over(walk->scratch.bytes, sizeof walk->scratch.bytes);
  fixed_write(&writer, &function, sizeof function);
  fixed_write_text(&writer, name);
  fixed_write_text(&writer, file);
  const struct record *record = fixed_writer_finish(&writer);
  return record && sinks_announce(record);
}
