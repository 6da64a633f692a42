#include "vm-plugin/code/describe.h"

#include "protocol/base/clock.h"

void describe_function(struct buffer *records, struct record_function function, struct text name,
                       struct text file) {
  function.header = (struct record){.kind = RECORD_FUNCTION, .time = clock_now()};
  size_t begin = record_begin(records, &function, sizeof function);
  record_add_text(records, name);
  record_add_text(records, file);
  record_end(records, begin);
}

void describe_symbol(struct buffer *records, struct record_symbol symbol, struct text name) {
  symbol.header = (struct record){.kind = RECORD_SYMBOL, .time = clock_now()};
  size_t begin = record_begin(records, &symbol, sizeof symbol);
  record_add_text(records, name);
  record_end(records, begin);
}

size_t describe_code(struct buffer *records, struct record_code code, struct text name,
                     size_t size) {
  code.header.kind = RECORD_CODE;
  if (!code.header.time) code.header.time = clock_now();
  size_t begin = record_begin(records, &code, sizeof code);
  record_add_text(records, name);
  record_add_text(records, (struct text){(const char *)code.address, size});
  return begin;
}

void describe_region(struct buffer *records, uint32_t offset, uint32_t kind, const char *name) {
  buffer_add(records, &offset, sizeof offset);
  buffer_add(records, &kind, sizeof kind);
  record_add_text(records, text_of(name));
}
