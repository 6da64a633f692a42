#include "recording/observer/target.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/code_maps/code_maps.h"
#include "recording/observer/proc_files.h"
#include "recording/observer/stack_copy.h"

#include <stdio.h>
#include <stdlib.h>

enum { THREAD_NAME_SIZE = 16 };

struct thread_name {
  uint64_t announced; /* or 0 */
  bool is_renamed;
  char name[THREAD_NAME_SIZE];
};

static void need_memory(struct observation *observation, bool has_memory) {
  if (!has_memory && !observation->status) observation->status = error_no_memory();
}

static void send(struct subject *subject, const struct buffer *records) {
  struct observation *observation = subject->observation;
  record_visitor *add = observation->recent.window ? recent_add : builder_add;
  need_memory(observation, !records->failed);
  for (size_t at = 0; subject->stream && !observation->status && at < records->size;) {
    const struct record *record = (const struct record *)(records->data + at);
    observation->status = add(subject->stream, record);
    at += record->size;
  }
}

static struct buffer *new_record(struct subject *subject) {
  buffer_reset(&subject->observation->record);
  return &subject->observation->record;
}

/* `first` and `second` are the texts of its tail, or NULL. */
static void send_record(struct subject *subject, const void *fixed, size_t size, const char *first,
                        const char *second) {
  struct buffer *record = new_record(subject);
  record_begin(record, fixed, size);
  if (first) record_add_text(record, text_of(first));
  if (second) record_add_text(record, text_of(second));
  record_end(record, 0);
  send(subject, record);
}

/* ---- Threads and mappings ---- */

static struct thread_name *name_thread(struct subject *subject, pid_t tid, const char *name) {
  struct thread_name *thread = map_get_pointer(&subject->threads, (uint64_t)tid);
  if (!thread) thread = calloc(1, sizeof *thread);
  if (!thread || !map_put_pointer(&subject->threads, (uint64_t)tid, thread)) {
    need_memory(subject->observation, false);
    free(thread);
    return NULL;
  }
  thread->announced = 0;
  (void)snprintf(thread->name, sizeof thread->name, "%s", name);
  return thread;
}

static const char *name_of(const struct subject *subject, pid_t tid) {
  const struct thread_name *thread = map_get_pointer(&subject->threads, (uint64_t)tid);
  return thread ? thread->name : "";
}

static void forget_thread(struct subject *subject, pid_t tid) {
  free(map_get_pointer(&subject->threads, (uint64_t)tid));
  map_remove(&subject->threads, (uint64_t)tid);
}

static void announce_thread(struct subject *subject, pid_t tid, uint64_t time) {
  struct thread_name *thread = map_get_pointer(&subject->threads, (uint64_t)tid);
  if (!thread) thread = name_thread(subject, tid, "");
  if (!thread || (thread->announced && time - thread->announced < ANNOUNCEMENT_LIFE / 2)) return;
  struct record_thread fixed = {
      {.kind = RECORD_THREAD, .time = time}, (uint32_t)tid, thread->is_renamed};
  send_record(subject, &fixed, sizeof fixed, thread->name, NULL);
  thread->announced = time;
  thread->is_renamed = true;
}

static void announce_area(struct subject *subject, const struct area *area, uint64_t time) {
  if (!subject->stream || !area->file) return;
  area_describe(area, time, new_record(subject));
  send(subject, &subject->observation->record);
}

/* The kernel does not tell of unmapping, so a library has gone once memory takes its place. */
static void add_mapping(struct subject *subject, const struct memory_range *news, uint64_t time) {
  size_t count;
  const struct area *areas = areas_of(&subject->space, &count);
  for (size_t i = 0; subject->stream && !news->inode && i < count; i++) {
    if (!areas[i].file || areas[i].start >= news->end || areas[i].end <= news->start) continue;
    struct record_library_gone gone = {{.kind = RECORD_LIBRARY_GONE, .time = time},
                                       areas[i].library_start};
    send_record(subject, &gone, sizeof gone, NULL, NULL);
  }
  const struct area *area = address_space_add(&subject->space, subject->pid, news);
  need_memory(subject->observation, area != NULL);
  if (area) announce_area(subject, area, time);
  if (strstr(news->path, ".dump")) subject->may_have_new_dump = true;
}

static void add_found_mapping(void *context, const struct memory_range *news) {
  struct subject *subject = context;
  add_mapping(subject, news, subject->began);
}

static void add_found_thread(void *context, pid_t tid) {
  struct subject *subject = context;
  char name[THREAD_NAME_SIZE];
  proc_files_thread_name(subject->pid, tid, name, sizeof name);
  name_thread(subject, tid, name);
}

/* ---- Generated code ---- */

static uint64_t new_code_id(void *context) { return ++((struct subject *)context)->last_code_id; }

static bool report_code(void *context, const struct buffer *records) {
  send(context, records);
  return true;
}

/* Code that we may not read still gets its name. */
static bool read_memory(void *context, uint64_t address, void *bytes, size_t size) {
  struct process_memory *memory = &((struct subject *)context)->memory;
  if (process_memory_read(memory, address, bytes, size)) return true;
  memset(bytes, NO_INSTRUCTION, size);
  return memory->is_forbidden;
}

static void add_unwritten(void *context, struct stat *file, struct buffer *bytes) {
  struct subject *subject = context;
  process_memory_add_unwritten(&subject->memory, &subject->space, file, bytes);
}

static void poll_code(struct subject *subject, unsigned flags) {
  bool was_forbidden = subject->memory.is_forbidden;
  if (subject->may_have_new_dump) flags |= CODE_MAPS_SEARCH;
  subject->may_have_new_dump = false;
  if (subject->code_maps) code_maps_poll(subject->code_maps, flags);
  if (subject->memory.is_forbidden && !was_forbidden)
    send_record(subject, &(struct record){.kind = RECORD_NOTE, .time = clock_now()},
                sizeof(struct record), "unreadable memory",
                "Reading the process's memory is forbidden (by kernel.yama.ptrace_scope, or a "
                "seccomp filter), so code from a perf map has no instructions, and the newest "
                "code of a VM that buffers its code map has no name.");
}

/* ---- Its life ---- */

static uint64_t read_cpu(pid_t pid) {
  clockid_t clock;
  return clock_getcpuclockid(pid, &clock) == 0 ? clock_read(clock) : 0;
}

static struct subject *create(struct observation *observation, pid_t pid, uint64_t time) {
  struct subject *subject = malloc(sizeof *subject);
  need_memory(observation, subject != NULL);
  if (subject)
    *subject =
        (struct subject){observation, pid, .began = time, .space.files = &observation->files};
  return subject;
}

struct subject *subject_find(struct observation *observation, pid_t pid, uint64_t time) {
  struct subject *subject = create(observation, pid, time);
  if (!subject) return NULL;
  struct process_stat stat;
  process_stat_read(pid, &stat);
  subject->parent = stat.parent;
  subject->cpu_before = read_cpu(pid);
  proc_files_each_thread(pid, add_found_thread, subject);
  proc_files_each_mapping(pid, add_found_mapping, subject);
  return subject;
}

struct subject *subject_fork(const struct subject *parent, pid_t tid, pid_t pid, uint64_t time) {
  struct subject *subject = create(parent->observation, pid, time);
  if (!subject) return NULL;
  subject->parent = parent->pid;
  need_memory(subject->observation, address_space_copy(&subject->space, &parent->space));
  name_thread(subject, pid, name_of(parent, tid));
  return subject;
}

static void announce_process(struct subject *subject) {
  struct buffer command = {0};
  const char *name = name_of(subject, subject->pid);
  struct record_process fixed = {{.kind = RECORD_PROCESS, .time = subject->began},
                                 (uint32_t)subject->pid,
                                 (uint32_t)subject->parent,
                                 clock_read(CLOCK_REALTIME) - (clock_now() - subject->began)};
  proc_files_command(subject->pid, &command);
  send_record(subject, &fixed, sizeof fixed, name, command.size ? buffer_string(&command) : name);
  buffer_free(&command);
}

void subject_begin(struct subject *subject) {
  struct observation *observation = subject->observation;
  if (subject->stream || observation->status) return;
  struct builder_stream *stream = NULL;
  if (!observation->recent.window)
    observation->status = builder_open_stream(observation->builder, &stream);
  subject->stream =
      observation->recent.window ? (void *)recent_open_stream(&observation->recent) : stream;
  subject->code_maps =
      code_maps_create(subject->pid, &(struct code_maps_client){subject, new_code_id, report_code,
                                                                read_memory, NULL, add_unwritten});
  need_memory(observation, subject->stream && subject->code_maps);
  subject->may_have_new_dump = true;
  subject->memory.pid = subject->pid;
  subject->totals = (struct totals){.rate = observation->rate, .triggers = TRIGGER_PERF};
  announce_process(subject);
  size_t count;
  const struct area *areas = areas_of(&subject->space, &count);
  for (size_t i = 0; i < count; i++) announce_area(subject, &areas[i], subject->began);
}

/* The clock is gone with the process, and the samples then tell more than its last reading. */
static void send_totals(struct subject *subject, uint64_t now, uint64_t cpu_clock) {
  struct totals *totals = &subject->totals;
  if (cpu_clock > subject->cpu_before + totals->cpu) totals->cpu = cpu_clock - subject->cpu_before;
  if (!cpu_clock && totals->cpu < totals->seen) totals->cpu = totals->seen;
  totals->elapsed = now - subject->began;
  struct record_totals fixed = {{.kind = RECORD_TOTALS, .time = now}, *totals};
  send_record(subject, &fixed, sizeof fixed, NULL, NULL);
}

void subject_poll(struct subject *subject) {
  if (!subject->stream) return;
  send_totals(subject, clock_now(), read_cpu(subject->pid));
  poll_code(subject, 0);
}

static void close_stream(struct subject *subject, uint64_t now, uint64_t cpu_clock) {
  struct observation *observation = subject->observation;
  if (subject->stream) {
    send_totals(subject, now, cpu_clock);
    poll_code(subject, subject->has_gone ? CODE_MAPS_LAST : 0);
    vmscope_status status = VMSCOPE_OK;
    if (observation->recent.window)
      recent_close_stream(&observation->recent, subject->stream, now);
    else
      status = builder_close_stream(subject->stream);
    if (!observation->status) observation->status = status;
  }
  if (subject->code_maps) code_maps_destroy(subject->code_maps);
  address_space_clear(&subject->space);
  for (size_t i = 0; i < subject->threads.capacity; i++)
    free((void *)(uintptr_t)subject->threads.entries[i].value);
  map_free(&subject->threads);
}

void subject_end(struct subject *subject) {
  close_stream(subject, clock_now(), subject->has_gone ? 0 : read_cpu(subject->pid));
  free(subject);
}

/* ---- Events ---- */

static void add_sample(struct subject *subject, struct cursor body, const struct event *event) {
  uint64_t abi, room, size;
  struct stack_copy copy = {0};
  cursor_read(&body, &abi, sizeof abi);
  if (abi != PERF_SAMPLE_REGS_ABI_NONE) sampled_registers_read(&body, copy.registers);
  cursor_read(&body, &room, sizeof room);
  copy.bytes = cursor_take(&body, room);
  cursor_read(&body, &size, sizeof size);
  copy.is_partial = size && size == room;
  if (size < copy.bytes.size) copy.bytes.size = size;
  if (abi != PERF_SAMPLE_REGS_ABI_64) copy.bytes.size = 0;

  subject_begin(subject);
  announce_thread(subject, (pid_t)event->tid, event->time);
  bool is_in_kernel = (event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
  /* A fault or an interrupt counts for the instruction that it came at, but exec has none yet. */
  bool is_system =
      is_in_kernel && (sampled_in_system_call(copy.registers) ||
                       !address_space_find(&subject->space, copy.registers[SAMPLED_PC]));
  struct record_sample fixed = {{.kind = RECORD_SAMPLE, .time = event->time},
                                .weight = subject->observation->period,
                                .tid = event->tid,
                                .category = is_system ? CATEGORY_SYSTEM : CATEGORY_NONE};
  struct buffer *record = new_record(subject);
  record_begin(record, &fixed, sizeof fixed);
  uint16_t frame_count = stack_copy_walk(&copy, &subject->space, record);
  record_end(record, 0);
  if (!record->failed) ((struct record_sample *)record->data)->frame_count = frame_count;
  subject->totals.taken++;
  subject->totals.seen += fixed.weight;
  send(subject, record);
}

static void add_mapped(struct subject *subject, struct cursor body, uint64_t time) {
  struct {
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
  } fixed;
  if (cursor_read(&body, &fixed, sizeof fixed) && memchr(body.at, '\0', body.left))
    add_mapping(subject,
                &(struct memory_range){fixed.start, fixed.start + fixed.size, fixed.offset,
                                       fixed.inode, body.at, true},
                time);
}

static void begin_program(struct subject *subject, uint64_t time) {
  close_stream(subject, time, 0);
  *subject = (struct subject){subject->observation,
                              subject->pid,
                              subject->parent,
                              .began = time,
                              .cpu_before = subject->cpu_before + subject->totals.cpu,
                              .has_gone = subject->has_gone,
                              .space.files = subject->space.files};
}

void subject_add(struct subject *subject, const struct event *event) {
  struct cursor body = event->body;
  uint32_t kind = event->header.type;
  if (kind == PERF_RECORD_SAMPLE) add_sample(subject, body, event);
  if (kind == PERF_RECORD_MMAP2) add_mapped(subject, body, event->time);
  if (kind == PERF_RECORD_EXIT && event->tid != event->pid)
    forget_thread(subject, (pid_t)event->tid);
  if (kind == PERF_RECORD_COMM) {
    if (event->header.misc & PERF_RECORD_MISC_COMM_EXEC) begin_program(subject, event->time);
    cursor_u32(&body);
    pid_t tid = (pid_t)cursor_u32(&body);
    if (memchr(body.at, '\0', body.left)) name_thread(subject, tid, body.at);
  }
  if (kind == PERF_RECORD_FORK) {
    cursor_take(&body, 2 * sizeof(uint32_t));
    pid_t tid = (pid_t)cursor_u32(&body);
    if (tid == (pid_t)event->tid) return;
    forget_thread(subject, tid);
    name_thread(subject, tid, name_of(subject, (pid_t)event->tid));
  }
}
