/* Writes an export's bytes to a file or a stream: as they are, in gzip, or in gzip and base64.
 *
 * Order: encoder_open; append to `bytes`, with encoder_drain now and then and encoder_switch to
 * change the encoding; encoder_finish; encoder_publish; encoder_close. A failure goes to the model,
 * and what follows it is dropped. */
#pragma once

#include "analysis/views/model.h"

enum encoding { ENCODING_PLAIN, ENCODING_GZIP, ENCODING_GZIP_BASE64 };

/* Start from {model, path, descriptor}, and end with encoder_close whatever happened. */
struct encoder {
  struct model *model;
  const char *path;
  int descriptor; /* -1 to write the file at `path` */
  struct output *output;
  uint64_t written;
  enum encoding encoding;
  struct z_stream_s *compressor;
  struct buffer bytes, compressed;
};

bool encoder_open(struct encoder *encoder, bool is_private);

/* Passes on `bytes` if they are many. False once anything has failed. */
bool encoder_drain(struct encoder *encoder);

/* Ends the current encoding and begins another. */
void encoder_switch(struct encoder *encoder, enum encoding encoding);

/* The first writes all that is left, and the second puts the file at its path. */
bool encoder_finish(struct encoder *encoder);
bool encoder_publish(struct encoder *encoder);

/* Removes a file that was not published. */
void encoder_close(struct encoder *encoder);

static inline void encoder_add(struct encoder *encoder, const char *text) {
  buffer_add_string(&encoder->bytes, text);
}
