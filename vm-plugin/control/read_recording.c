/* The primitives that read what this process has recorded. */
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/rows.h"
#include "protocol/primitives/recording.h"
#include "protocol/stream/status.h"
#include "vm-plugin/control/analysis_library.h"
#include "vm-plugin/control/control.h"
#include "vm-plugin/control/recordings.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/sampler/sampler.h"

static void catch_up(void) {
  output_open_deferred();
  sampler_catch_up();
}

/* Under `vmscope run` the samples go to its file alone, until the program calls start itself. */
static vmscope_status find_stream(struct local_stream **stream) {
  *stream = &recordings_current()->stream;
  if ((*stream)->is_open) return VMSCOPE_OK;
  if (!control_is_run_sampling()) return output_open_local(*stream, 0);
  return error_set(VMSCOPE_NOT_FOUND, "the samples are going to the file of `vmscope run`; "
                                      "call start to keep them in this process too");
}

static vmscope_status note_totals(void *totals, const struct record *record) {
  if (record->kind == RECORD_TOTALS)
    *(struct totals *)totals = ((const struct record_totals *)record)->totals;
  return VMSCOPE_OK;
}

vmscope_status recording_status(vmscope_rows **result) {
  sampler_control_begin();
  catch_up();
  struct totals totals = {0};
  struct local_stream *stream = &recordings_current()->stream;
  local_supply(stream, note_totals, &totals);
  const struct options *options = recordings_options() ? sampler_options() : NULL;
  if (options && stream->is_on) {
    totals.rate = (uint64_t)options->rate;
    totals.mode = options->mode;
  }
  bool is_attached = control_is_attached() || control_is_run_sampling();
  sampler_control_end();
  return status_rows(options != NULL, &totals, "attached", is_attached, result);
}

struct sample_list {
  vmscope_rows *rows;
  uint64_t began;
};

static vmscope_status list_sample(void *context, const struct record *record) {
  struct sample_list *list = context;
  if (record->kind == RECORD_PROCESS) list->began = record->time;
  if (record->kind == RECORD_TOTALS && ((const struct record_totals *)record)->totals.lost)
    rows_add_note(list->rows, "%llu samples were lost.",
                  (unsigned long long)((const struct record_totals *)record)->totals.lost);
  if (record->kind != RECORD_SAMPLE) return VMSCOPE_OK;
  const struct record_sample *sample = (const struct record_sample *)record;
  const struct frame *first = (const struct frame *)(sample + 1);
  if (first->kind == FRAME_ADDRESS)
    rows_add_integer(list->rows, (int64_t)first->value);
  else
    rows_add_nothing(list->rows);
  rows_add_double(list->rows,
                  record->time > list->began ? seconds_of(record->time - list->began) : 0);
  rows_add_integer(list->rows, sample->tid);
  return VMSCOPE_OK;
}

vmscope_status recording_samples(vmscope_rows **result) {
  static const struct column columns[] = {
      {"address", "address"}, {"time", "seconds"}, {"thread", "number"}};
  struct sample_list list = {ROWS_CREATE(columns), 0};
  rows_set_title(list.rows, "Samples");
  sampler_control_begin();
  output_open_deferred();
  struct local_stream *stream;
  vmscope_status status = find_stream(&stream);
  if (!status) status = local_supply(stream, list_sample, &list);
  sampler_control_end();
  if (!status) return rows_finish(list.rows, result);
  vmscope_rows_free(list.rows);
  return status;
}

vmscope_status recording_profile(int64_t *profile) {
  void (*build)(void);
  vmscope_status status = analysis_library_find("analysis_build", &build);
  if (status) return status;
  sampler_control_begin();
  catch_up();
  struct local_stream *stream;
  status = find_stream(&stream);
  if (!status) status = analysis_library_build(build, stream, profile);
  sampler_control_end();
  return status;
}

vmscope_status vmscope_save(const char *path) {
  if (!path) return error_set(VMSCOPE_INVALID, "vmscope_save needs a path");
  vmscope_value arguments[] = {{.type = VMSCOPE_INTEGER},
                               {VMSCOPE_STRING, strlen(path), {.data = path}}};
  vmscope_status status = recording_profile(&arguments[0].as.integer);
  if (status) return status;
  status = vmscope_call("save", arguments, 2, NULL);
  vmscope_call("close", arguments, 1, NULL);
  return status;
}
