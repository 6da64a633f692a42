#include "vm-plugin/sampler/snippets.h"

#include "protocol/stream/snippet.h"
#include "vm-plugin/output/sink.h"

static struct sent_snippets sent;

void snippets_add(struct walk *walk) {
  if (!walk->began_in_foreign_code || walk->frames->kind != FRAME_ADDRESS) return;
  struct snippet snippet;
  snippet_place(&snippet, walk->frames->value);
  if (!memory_read(&walk->memory, snippet.address, snippet.bytes, snippet.size)) return;
  snippet_finish(&snippet, walk->frames, walk->sample.header.time);
  uint64_t mark = snippet_mark(&snippet, output_epoch);
  _Atomic uint64_t *slot = snippet_slot(&sent, &snippet);
  if (*slot != mark && sinks_offer(&snippet.header)) *slot = mark;
}
