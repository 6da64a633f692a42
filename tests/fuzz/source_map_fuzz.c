/* Any bytes as a source map, or as the data: URL of one. */
#include "protocol/code_maps/source_map.h"
#include "tests/fuzz/support.h"

void fuzz_prepare(void) {
  static const char map[] =
      "data:,{\"sections\":[{\"offset\":{\"line\":1,\"column\":2},\"map\":{\"sourceRoot\":\"../a\","
      "\"sources\":[\"b\"],\"sourcesContent\":[\"c\"],\"names\":[\"d\"],\"mappings\":\"AAAAA,gBACA;"
      "E\"}}]}";
  fuzz_add_seed(map, sizeof map - 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct text text = {(const char *)data, size};
  struct buffer json = {0};
  struct source_map map = {0};
  struct original_place place;
  if (text_has_prefix(text, "data:") && source_map_unpack(&json, text)) text = buffer_text(&json);
  if (!source_map_parse(&map, text, text_of("/app/main.map")))
    for (uint32_t i = 0; i < 64; i++)
      if (source_map_find(&map, i / 16, i % 16, &place)) REQUIRE(place.line && place.file->name);
  source_map_free(&map);
  buffer_free(&json);
  return 0;
}
