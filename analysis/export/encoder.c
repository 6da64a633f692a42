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

static bool check(struct sink *sink, vmscope_status status) {
  if (!sink->model->status) sink->model->status = status;
  return model_ok(sink->model);
}

bool sink_open(struct sink *sink, bool is_private) {
  if (!model_ok(sink->model)) return false;
  return sink->descriptor >= 0 ||
         check(sink, output_create_export(sink->path, is_private, &sink->output));
}

static void write_stream(struct sink *sink, const char *bytes, size_t size) {
  while (size) {
    ssize_t written = write(sink->descriptor, bytes, size);
    if (written < 0 && errno == EAGAIN) {
      poll(&(struct pollfd){.fd = sink->descriptor, .events = POLLOUT}, 1, -1);
    } else if (written < 0 && errno != EINTR) {
      model_fail(sink->model, VMSCOPE_SYSTEM, "cannot write %s: %s", sink->path, strerror(errno));
      return;
    } else if (written > 0) {
      bytes += written;
      size -= (size_t)written;
    }
  }
}

static void write_out(struct sink *sink, const char *bytes, size_t size) {
  if (!size || !model_ok(sink->model)) return;
  if (sink->output)
    check(sink, output_write(sink->output, bytes, size, sink->written));
  else
    write_stream(sink, bytes, size);
  sink->written += size;
}

/* Unless they are the last, up to two bytes stay behind in `compressed`. */
static void write_base64(struct sink *sink, bool last) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  struct buffer *bytes = &sink->compressed;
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
  if (text.failed) check(sink, error_no_memory());
  write_out(sink, text.data, text.size);
  buffer_free(&text);
  bytes->size -= size;
  memmove(bytes->data, bytes->data + size, bytes->size);
}

static void compress_bytes(struct sink *sink, bool last) {
  z_stream *compressor = sink->compressor;
  struct buffer *out = &sink->compressed;
  compressor->next_in = (const unsigned char *)sink->bytes.data;
  compressor->avail_in = (unsigned)sink->bytes.size;
  do {
    if (!buffer_reserve(out, BLOCK_SIZE)) {
      check(sink, error_no_memory());
      return;
    }
    compressor->next_out = (unsigned char *)out->data + out->size;
    compressor->avail_out = BLOCK_SIZE;
    deflate(compressor, last ? Z_FINISH : Z_NO_FLUSH);
    out->size += BLOCK_SIZE - compressor->avail_out;
  } while (!compressor->avail_out);
  if (sink->encoding == SINK_GZIP_BASE64) {
    write_base64(sink, last);
  } else {
    write_out(sink, out->data, out->size);
    out->size = 0;
  }
}

static bool flush(struct sink *sink, bool last) {
  if (sink->bytes.failed || sink->bytes.size > UINT32_MAX)
    model_fail(sink->model, VMSCOPE_NO_MEMORY, "out of memory");
  if (model_ok(sink->model) && sink->compressor)
    compress_bytes(sink, last);
  else
    write_out(sink, sink->bytes.data, sink->bytes.size);
  sink->bytes.size = 0;
  return model_ok(sink->model);
}

bool sink_drain(struct sink *sink) {
  return sink->bytes.size < DRAIN_SIZE ? model_ok(sink->model) : flush(sink, false);
}

static void end_compressor(struct sink *sink) {
  if (sink->compressor) deflateEnd(sink->compressor);
  free(sink->compressor);
  sink->compressor = NULL;
}

void sink_encode(struct sink *sink, enum sink_encoding encoding) {
  flush(sink, true);
  end_compressor(sink);
  sink->encoding = encoding;
  if (encoding == SINK_PLAIN) return;
  sink->compressor = calloc(1, sizeof *sink->compressor);
  if (!sink->compressor || deflateInit2(sink->compressor, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW,
                                        GZIP_MEMORY, Z_DEFAULT_STRATEGY) != Z_OK)
    model_fail(sink->model, VMSCOPE_NO_MEMORY, "out of memory");
}

bool sink_finish(struct sink *sink) {
  sink_encode(sink, SINK_PLAIN);
  return model_ok(sink->model) && (!sink->output || check(sink, output_sync(sink->output)));
}

bool sink_publish(struct sink *sink) {
  return model_ok(sink->model) && (!sink->output || check(sink, output_publish(sink->output)));
}

void sink_close(struct sink *sink) {
  end_compressor(sink);
  output_destroy(sink->output);
  buffer_free(&sink->bytes);
  buffer_free(&sink->compressed);
}
