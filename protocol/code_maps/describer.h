/* Turns a load into records: its code, the function that it is a tier of, its lines, the functions
 * inlined in it, and their source. Set `process` and `client`, and leave the rest zero. */
#pragma once

#include "protocol/code_maps/loaded.h"
#include "protocol/code_maps/originals.h"
#include "protocol/code_maps/sources.h"
#include "protocol/stream/code_record.h"

struct describer {
  const struct writer_process *process;
  const struct code_maps_client *client;
  bool is_paused; /* a report has asked for a pause */
  struct loaded_set loaded;
  struct source_files sources;
  struct originals originals;
  struct code_writer writer;
  bool keeps_frame_pointers; /* the dialect of some load has said so */
  bool has_told_of_misfiling, has_told_of_no_lines;
  struct buffer order, name;
  struct buffer code_name, own_file_name, file_name, inlined_file_name; /* for dialect_hide_data */
};

/* The load must have its time and bytes. Returns the id of its code. */
uint64_t describer_report_load(struct describer *describer, const struct load *load);
void describer_report_move(struct describer *describer, struct loaded_code *code, uint64_t address,
                           uint64_t time);
void describer_report_note(struct describer *describer, const char *key, const char *text);
void describer_free(struct describer *describer);
