/* Bytes on their way to a file or a stream. A writer appends to `bytes` and calls sink_drain now
 * and then. A failure goes to the model, and what follows it is dropped. */
#ifndef ANALYSIS_EXPORT_ENCODER_H
#define ANALYSIS_EXPORT_ENCODER_H

#include "analysis/views/model.h"

enum sink_encoding { SINK_PLAIN, SINK_GZIP, SINK_GZIP_BASE64 };

/* Start from {model, path, descriptor}, and end with sink_close whatever happened. */
struct sink {
  struct model *model;
  const char *path;
  int descriptor; /* -1 to write the file at `path` */
  struct output *output;
  uint64_t written;
  enum sink_encoding encoding;
  struct z_stream_s *compressor;
  struct buffer bytes, compressed;
};

bool sink_open(struct sink *sink, bool is_private);

/* Passes on `bytes` if they are many. False once anything has failed. */
bool sink_drain(struct sink *sink);

/* Ends the present encoding and begins another. */
void sink_encode(struct sink *sink, enum sink_encoding encoding);

/* Writes all that is left, and then puts the file at its path. */
bool sink_finish(struct sink *sink);
bool sink_publish(struct sink *sink);

/* Removes a file that was not published. */
void sink_close(struct sink *sink);

/* For millions of numbers, printf is too slow. */
static inline void sink_add_number(struct sink *sink, uint64_t number) {
  char digits[20];
  size_t at = sizeof digits;
  do digits[--at] = (char)('0' + number % 10);
  while (number /= 10);
  buffer_add(&sink->bytes, digits + at, sizeof digits - at);
}

static inline void sink_add(struct sink *sink, const char *text) {
  buffer_add_string(&sink->bytes, text);
}

#endif
