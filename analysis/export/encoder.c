#include "analysis/export/encoder.h"

#include "analysis/profile/output.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
  DRAIN_SIZE = 256 << 10,
  BLOCK_SIZE = 48 << 10,
  GZIP_LEVEL = 4,        /* three times as fast as the usual 6, and a twentieth larger */
  GZIP_WINDOW = 15 + 16, /* the largest, with gzip's header */
  GZIP_MEMORY = 8
};

static bool keep_failure(struct encoder *encoder, vmscope_status status) {
  if (!encoder->model->status) encoder->model->status = status;
  return model_ok(encoder->model);
}

bool encoder_open(struct encoder *encoder, bool is_private) {
  if (!model_ok(encoder->model)) return false;
  enum output_kind kind = is_private ? OUTPUT_PRIVATE_EXPORT : OUTPUT_PUBLIC_EXPORT;
  return encoder->descriptor >= 0 ||
         keep_failure(encoder, output_create(encoder->path, kind, &encoder->output));
}

static void write_stream(struct encoder *encoder, const char *bytes, size_t size) {
  while (size) {
    ssize_t written = write(encoder->descriptor, bytes, size);
    if (written < 0 && errno == EAGAIN) {
      poll(&(struct pollfd){.fd = encoder->descriptor, .events = POLLOUT}, 1, -1);
    } else if (written < 0 && errno != EINTR) {
      model_fail(encoder->model, VMSCOPE_SYSTEM, "cannot write %s: %s", encoder->path,
                 strerror(errno));
      return;
    } else if (written > 0) {
      bytes += written;
      size -= (size_t)written;
    }
  }
}

static void write_out(struct encoder *encoder, const char *bytes, size_t size) {
  if (!size || !model_ok(encoder->model)) return;
  if (encoder->output)
    keep_failure(encoder, output_write(encoder->output, bytes, size, encoder->written));
  else
    write_stream(encoder, bytes, size);
  encoder->written += size;
}

/* Unless they are the last, up to two bytes stay behind in `compressed`. */
static void write_base64(struct encoder *encoder, bool last) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  struct buffer *bytes = &encoder->compressed;
  size_t size = last ? bytes->size : bytes->size / 3 * 3;
  if (!size) return;
  struct buffer text = {0};
  for (size_t at = 0; at < size; at += 3) {
    unsigned char in[3] = {0};
    size_t count = size - at < 3 ? size - at : 3;
    memcpy(in, bytes->data + at, count);
    char out[4] = {digits[in[0] >> 2], digits[(in[0] & 3) << 4 | in[1] >> 4],
                   digits[(in[1] & 15) << 2 | in[2] >> 6], digits[in[2] & 63]};
    memset(out + count + 1, '=', 3 - count);
    buffer_add(&text, out, sizeof out);
  }
  if (text.failed) keep_failure(encoder, error_no_memory());
  write_out(encoder, text.data, text.size);
  buffer_free(&text);
  bytes->size -= size;
  memmove(bytes->data, bytes->data + size, bytes->size);
}

static void compress_bytes(struct encoder *encoder, bool last) {
  z_stream *compressor = encoder->compressor;
  struct buffer *out = &encoder->compressed;
  compressor->next_in = (const unsigned char *)encoder->bytes.data;
  compressor->avail_in = (unsigned)encoder->bytes.size;
  do {
    if (!buffer_reserve(out, BLOCK_SIZE)) {
      keep_failure(encoder, error_no_memory());
      return;
    }
    compressor->next_out = (unsigned char *)out->data + out->size;
    compressor->avail_out = BLOCK_SIZE;
    deflate(compressor, last ? Z_FINISH : Z_NO_FLUSH);
    out->size += BLOCK_SIZE - compressor->avail_out;
  } while (!compressor->avail_out);
  if (encoder->encoding == ENCODING_GZIP_BASE64) {
    write_base64(encoder, last);
  } else {
    write_out(encoder, out->data, out->size);
    out->size = 0;
  }
}

static bool flush(struct encoder *encoder, bool last) {
  if (encoder->bytes.failed || encoder->bytes.size > UINT32_MAX)
    model_fail(encoder->model, VMSCOPE_NO_MEMORY, "out of memory");
  if (model_ok(encoder->model) && encoder->compressor)
    compress_bytes(encoder, last);
  else
    write_out(encoder, encoder->bytes.data, encoder->bytes.size);
  encoder->bytes.size = 0;
  return model_ok(encoder->model);
}

bool encoder_drain(struct encoder *encoder) {
  return encoder->bytes.size < DRAIN_SIZE ? model_ok(encoder->model) : flush(encoder, false);
}

static void end_compressor(struct encoder *encoder) {
  if (encoder->compressor) deflateEnd(encoder->compressor);
  free(encoder->compressor);
  encoder->compressor = NULL;
}

void encoder_switch(struct encoder *encoder, enum encoding encoding) {
  flush(encoder, true);
  end_compressor(encoder);
  encoder->encoding = encoding;
  if (encoding == ENCODING_PLAIN) return;
  encoder->compressor = calloc(1, sizeof *encoder->compressor);
  if (!encoder->compressor || deflateInit2(encoder->compressor, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW,
                                           GZIP_MEMORY, Z_DEFAULT_STRATEGY) != Z_OK)
    model_fail(encoder->model, VMSCOPE_NO_MEMORY, "out of memory");
}

bool encoder_finish(struct encoder *encoder) {
  encoder_switch(encoder, ENCODING_PLAIN);
  return model_ok(encoder->model) &&
         (!encoder->output || keep_failure(encoder, output_sync(encoder->output)));
}

bool encoder_publish(struct encoder *encoder) {
  return model_ok(encoder->model) &&
         (!encoder->output || keep_failure(encoder, output_publish(encoder->output)));
}

void encoder_close(struct encoder *encoder) {
  end_compressor(encoder);
  output_destroy(encoder->output);
  buffer_free(&encoder->bytes);
  buffer_free(&encoder->compressed);
}
