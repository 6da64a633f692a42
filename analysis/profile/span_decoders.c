/* Finds the decoder that a code's evidence is for, and runs it. */
#include "protocol/base/error.h"
#include "protocol/stream/span_decoder.h"

/* The linker gathers the section and defines its bounds. */
extern const struct span_decoder *const decoders_start[] __asm__("__start_vmscope_span_decoders")
    __attribute__((weak, visibility("hidden")));
extern const struct span_decoder *const decoders_end[] __asm__("__stop_vmscope_span_decoders")
    __attribute__((weak, visibility("hidden")));

vmscope_status analysis_decode_spans(const struct record *record, record_visitor *visit,
                                     void *context) {
  struct code_record code = code_record_open(record);
  struct code_writer writer = {0};
  code_writer_copy_regions(&writer, &code);
  struct code_evidence evidence = code_record_evidence(&code);
  for (const struct span_decoder *const *at = decoders_start; at < decoders_end; at++)
    if (text_equals(evidence.decoder, text_of((*at)->name)))
      (*at)->decode(&code, &evidence, &writer);
  code_writer_finish(&writer, code.fixed, code.name, code.bytes);
  vmscope_status status = writer.records.failed
                              ? error_no_memory()
                              : visit(context, (const struct record *)writer.records.data);
  code_writer_free(&writer);
  return status;
}
