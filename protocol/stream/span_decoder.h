/* For a JIT whose spans take work to find. Its host sends the code with evidence in place of spans:
 * raw bytes that only the host's own decoder understands. The decoder lies in the subfolder
 * analysis/ of the host, registers itself with SPAN_DECODER, and runs only for code that is needed.
 *
 * Evidence may hold the program's data. It is never stored in a file. */
#pragma once

#include "protocol/stream/code_record.h"

struct span_decoder {
  const char *name; /* as code_writer_begin_evidence was given it */

  /* Adds the spans to `writer`. The evidence is not to be trusted; if it is wrong, there are none.
   */
  void (*decode)(const struct code_record *code, const struct code_evidence *evidence,
                 struct code_writer *writer);
};

#define SPAN_DECODER(definition)                                                                   \
  __attribute__((section("vmscope_span_decoders"),                                                 \
                 used)) static const struct span_decoder *const registered = &(definition)

/* Passes to `visit` the RECORD_CODE with spans in place of its evidence. The analysis library
 * exports this, for the recorder's publishing. */
__attribute__((visibility("default"))) vmscope_status
analysis_decode_spans(const struct record *record, record_visitor *visit, void *context);
