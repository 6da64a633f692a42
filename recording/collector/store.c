#include "recording/collector/store.h"

#include "protocol/stream/history.h"

#include <stdlib.h>

enum {
  STREAM_LIMIT = 64 << 20,  /* of memory, for one process */
  CLOSED_LIMIT = 256 << 20, /* for all that have ended */
  STREAM_OVERHEAD = 16 << 10
};

struct recent_stream {
  struct history *history;
  size_t size;     /* the bytes that it was given, up to the limit: at least what it keeps */
  uint64_t closed; /* when */
  struct recent_stream *next;
};

struct recent_stream *recent_open_stream(const struct recent *recent) {
  struct recent_stream *stream = calloc(1, sizeof *stream);
  if (!stream) return NULL;
  stream->size = STREAM_OVERHEAD;
  stream->history = history_create(STREAM_LIMIT, recent->window);
  if (stream->history) return stream;
  free(stream);
  return NULL;
}

vmscope_status recent_add(void *stream, const struct record *record) {
  struct recent_stream *self = stream;
  if (self->size < STREAM_LIMIT) self->size += record->size;
  return history_add(self->history, record);
}

static void forget_earliest(struct recent *recent) {
  struct recent_stream *stream = recent->earliest;
  recent->earliest = stream->next;
  if (!recent->earliest) recent->latest = NULL;
  recent->size -= stream->size;
  history_destroy(stream->history);
  free(stream);
}

static uint64_t window_start(const struct recent *recent, uint64_t now) {
  return now > recent->window ? now - recent->window : 0;
}

static void forget_expired(struct recent *recent, uint64_t now) {
  while (recent->earliest && recent->earliest->closed < window_start(recent, now))
    forget_earliest(recent);
}

void recent_close_stream(struct recent *recent, struct recent_stream *stream, uint64_t now) {
  forget_expired(recent, now);
  while (recent->earliest && recent->size + stream->size > CLOSED_LIMIT) {
    recent->crowded_out = recent->earliest->closed;
    forget_earliest(recent);
  }
  stream->closed = now;
  *(recent->latest ? &recent->latest->next : &recent->earliest) = stream;
  recent->latest = stream;
  recent->size += stream->size;
}

/* A history's window ends at its own last record, which for an idle process is long ago. */
vmscope_status recent_copy_stream(const struct recent *recent, const struct recent_stream *stream,
                                  struct builder *builder, uint64_t now) {
  struct builder_stream *copy;
  vmscope_status status = builder_open_stream(builder, &copy);
  if (status) return status;
  struct record clear = {sizeof clear, RECORD_CLEAR, window_start(recent, now)};
  status = history_supply(stream->history, builder_add, copy);
  if (!status) status = builder_add(copy, &clear);
  vmscope_status closing = builder_close_stream(copy);
  return status ? status : closing;
}

vmscope_status recent_copy(const struct recent *recent, struct builder *builder, uint64_t now) {
  vmscope_status status = VMSCOPE_OK;
  uint64_t since = window_start(recent, now);
  if (recent->crowded_out > since)
    status = builder_set_note(builder, "crowded_out",
                              "So many processes ended in the last moments that the earliest of "
                              "them were not kept.");
  for (const struct recent_stream *at = recent->earliest; at && !status; at = at->next)
    if (at->closed >= since) status = recent_copy_stream(recent, at, builder, now);
  return status;
}

void recent_free(struct recent *recent) {
  while (recent->earliest) forget_earliest(recent);
}
