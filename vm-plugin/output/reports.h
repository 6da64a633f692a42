/* Sends reports, and retains those that every later stream needs too: properties, notes, symbols,
 * label sets, the names and source of functions. A retained report has a key, and stays until
 * another replaces it.
 *
 * Any thread may call these, but not the signal handler. They take LOCK_OUTPUT, copy what they are
 * given, and cannot fail: a report that is lost for lack of memory is counted in the totals. */
#pragma once

#include "vm-plugin/output/sink.h"

enum retention {
  RETAIN_ALWAYS,
  RETAIN_WHILE_ROOM /* the least recently reported of these are forgotten past a few megabytes */
};

/* Sends the records and keeps them under `key`, in place of what was there. */
void report_retained(uint64_t key, enum retention how, const struct buffer *records);

/* Makes sure that the streams hold what is kept under `key`. False if nothing is. */
bool report_refresh(uint64_t key);

/* An empty value withdraws the property or note. */
void report_property(const char *key, const char *value);
void report_note(const char *key, const char *text);
void report_note_format(const char *key, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A note that is only for one stream. */
void report_note_to(record_sender *send, void *stream, const char *key, const char *text);

/* Sends records that no later stream needs. */
void report_once(const struct buffer *records);

/* Under LOCK_OUTPUT. */
void reports_replay(record_sender *send, void *stream);
