/* Reports that stand until they are replaced, and that every new stream is told again: properties,
 * notes, symbols, label sets, the names and source of functions. Not for the signal handler. */
#ifndef VM_PLUGIN_OUTPUT_REPORTS_H
#define VM_PLUGIN_OUTPUT_REPORTS_H

#include "vm-plugin/output/sink.h"

enum standing {
  STANDING_ALWAYS,
  STANDING_WHILE_ROOM /* the least recently reported of these are forgotten past a few megabytes */
};

/* Sends the records and keeps them under `key`, in place of what was there. */
void standing_report(uint64_t key, enum standing how, const struct buffer *records);

/* Makes sure that the streams hold what is kept under `key`. False if nothing is. */
bool standing_refresh(uint64_t key);

/* An empty value withdraws the property or note. */
void report_property(const char *key, const char *value);
void report_note(const char *key, const char *text);

/* A note that is only for one stream. */
void report_note_to(enum sink_kind kind, const char *key, const char *text);

/* Sends records that no later stream needs. */
void report_once(const struct buffer *records);

/* Under LOCK_OUTPUT. */
void standing_replay(struct sink *sink);

#endif
