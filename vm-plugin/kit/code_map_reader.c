#include "vm-plugin/kit/code_map_reader.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/hash.h"
#include "protocol/base/sandbox.h"
#include "protocol/code_maps/describer.h"
#include "vm-plugin/code/registry.h"
#include "vm-plugin/kit/file_claim.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/publish/publish.h"
#include "vm-plugin/sampler/sampler.h"
#include "vm-plugin/stack/code_frames.h"
#include "vm-plugin/stack/host.h"
#include "vm-plugin/stack/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BACKLOG_ROOM = 6 << 20, QUEUE_ROOM = 64 << 20 };

/* The most CPU time for one upkeep to spend reading. The sampler thread waits meanwhile, so it gets
 * more only while the VM keeps ahead of it, which would lose names and fill the disk. */
#define READING_TIME (15 * MILLISECOND)
#define LONGEST_READING_TIME (100 * MILLISECOND)
#define SEARCH_INTERVAL (300 * MILLISECOND)
#define COLLECTOR_PATIENCE (500 * MILLISECOND)
#define NOTABLE_CPU (100 * MILLISECOND)

static _Atomic bool has_code, has_functions;

/* All under LOCK_UPKEEP. */
static struct code_maps *maps;
static bool has_temporary; /* so reading goes on while sampling is off */
static bool has_queue;
static uint64_t reading_deadline, search_due, report_count;
static uint64_t behind_since; /* or 0 */
static void (*amender)(struct load *load);
static int pipe_ends[2] = {-1, -1};
static struct { const char *without_code, *without_functions, *shown; } silence;

static uint64_t new_id(void *unused) {
  (void)unused;
  return registry_new_id();
}

/* The context of a client that has this is a place for the frames of the code that comes next. */
static void preview(void *context, const struct load *load, bool has_no_frame) {
  struct code_frames **frames = context;
  free(*frames); /* of a report that failed */
  *frames = has_no_frame ? code_frames_without_frame()
                         : code_frames_from_eh_frame(load->eh_frame, load->eh_frame_address,
                                                     load->address, load->size);
  if (!*frames) *frames = code_frames_from_prolog(load->bytes);
}

static void add_code(const struct buffer *records, const struct record *record,
                     struct code_frames **frames) {
  struct code_record code = code_record_open(record);
  if (code.fixed.flags & CODE_MACHINERY)
    frame_pointers_add_stub(code.fixed.address, code.bytes.size);
  has_code = true;
  if (!(code.fixed.flags & CODE_MACHINERY)) has_functions = true;
  publish_pause(true);
  registry_add_with_frames(records, *frames);
  *frames = NULL;
  publish_pause(false);
}

static bool report(void *context, const struct buffer *records) {
  const struct record *record = (const struct record *)records->data;
  while (record->kind == RECORD_FUNCTION)
    record = (const struct record *)((const char *)record + record->size);
  if (record->kind == RECORD_CODE) {
    add_code(records, record, context);
  } else if (record->kind == RECORD_CODE_MOVE) {
    const struct record_code_update *move = (const struct record_code_update *)record;
    registry_move_late(move->id, move->address, record->time);
  } else if (record->kind == RECORD_CODE_REMOVE) {
    registry_remove(((const struct record_code_update *)record)->id, record->time);
  } else if (record->kind == RECORD_SOURCE) {
    report_retained(((const struct record_source *)record)->id, RETAIN_WHILE_ROOM, records);
  } else {
    struct cursor tail = cursor_over(record + 1, record->size - sizeof *record);
    struct text key = cursor_text(&tail);
    report_retained(hash_bytes(RECORD_NOTE, key.data, key.size), RETAIN_ALWAYS, records);
  }
  return true;
}

/* On the JIT's own thread, which may not be given descriptors for read_memory. */
static bool read_directly(void *unused, uint64_t address, void *bytes, size_t size) {
  (void)unused;
  struct memory memory;
  memory_begin(&memory, NULL);
  return memory_read(&memory, address, bytes, size);
}

uint64_t code_map_report_load(const struct load *load) {
  static struct code_frames *frames;
  static const struct code_maps_client client = {.context = (void *)&frames,
                                                 .new_id = new_id,
                                                 .report = report,
                                                 .read_memory = read_directly,
                                                 .preview = preview};
  static struct writer_process process;
  static struct describer describer = {.process = &process, .client = &client};
  if (!process.pid) writer_process_open(&process, 0);
  return describer_report_load(&describer, load);
}

/* The bytes of reports that wait for the collector. Reading pauses while there are too many:
 * entries that stay in the file are safe, but reports that overflow the backlog are lost. */
static size_t backlog(void) {
  lock(LOCK_OUTPUT);
  size_t size = sinks[SINK_SHARED].backlog.size - sinks[SINK_SHARED].sent;
  unlock(LOCK_OUTPUT);
  return size;
}

static bool report_or_pause(void *context, const struct buffer *records) {
  enum { CLOCK_EVERY = 64 };
  report(context, records);
  if (backlog() > BACKLOG_ROOM && shared_arena()) return false;
  return !reading_deadline || ++report_count % CLOCK_EVERY ||
         clock_read(CLOCK_THREAD_CPUTIME_ID) < reading_deadline;
}

/* Another thread may unmap the code at any moment, so the kernel does the copying. */
static bool read_memory(void *unused, uint64_t address, void *bytes, size_t size) {
  (void)unused;
  if (pipe_ends[0] < 0 && pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK) != 0) return false;
  struct memory memory;
  memory_begin(&memory, pipe_ends);
  return memory_read_slowly(&memory, address, bytes, size);
}

static bool ignores(void *unused, const char *path) {
  (void)unused;
  return publish_is_writing(path) || file_is_claimed_by_another(path);
}

/* glibc's list of open streams. These and the fields of FILE are part of its ABI. */
extern FILE *streams __asm__("_IO_list_all");
void streams_lock(void) __asm__("_IO_list_lock");
void streams_unlock(void) __asm__("_IO_list_unlock");

/* Appends the buffer of `stream` if that writes to `file`. /proc/self has the descriptors of the
 * program, and not those of the sampler thread. */
static bool add_from_stream(FILE *stream, struct stat *file, struct buffer *bytes) {
  char path[64];
  struct stat now;
  if (stream->_IO_write_ptr <= stream->_IO_write_base || stream->_fileno < 0) return false;
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", stream->_fileno);
  if (stat(path, &now) != 0 || now.st_dev != file->st_dev || now.st_ino != file->st_ino)
    return false;
  *file = now;
  buffer_add(bytes, stream->_IO_write_base,
             (size_t)(stream->_IO_write_ptr - stream->_IO_write_base));
  return true;
}

/* A VM that writes its code map through stdio may keep the last entries, which name its hottest
 * code, in the buffer until it exits. We may not flush it, and the sampler thread does not have the
 * descriptor, so the buffer is read where it is. LOCK_UPKEEP keeps a fork away meanwhile. */
static void add_buffered(void *unused, struct stat *file, struct buffer *bytes) {
  (void)unused;
  bool is_found = false;
  streams_lock();
  for (FILE *stream = streams; stream && !is_found; stream = stream->_chain) {
    if (!stream->_lock || ftrylockfile(stream) != 0) continue;
    is_found = add_from_stream(stream, file, bytes);
    funlockfile(stream);
  }
  streams_unlock();
}

void code_map_set_amender(void (*amend)(struct load *load)) { amender = amend; }

static void amend_load(struct load *load) {
  if (amender) amender(load);
}

static bool open_maps(void) {
  static struct code_frames *frames;
  static const struct code_maps_client client = {.context = (void *)&frames,
                                                 .new_id = new_id,
                                                 .report = report_or_pause,
                                                 .read_memory = read_memory,
                                                 .ignores = ignores,
                                                 .add_buffered = add_buffered,
                                                 .amend = amend_load,
                                                 .preview = preview};
  if (!maps) maps = code_maps_create(0, &client);
  return maps;
}

/* ---- The queue ---- */

/* Followed by the name, and by the bytes if it has them. */
struct queued_load {
  uint64_t time, address;
  uint32_t size, name_size, bytes_size;
};

static struct buffer queue; /* under LOCK_HOSTS */
static uint64_t unqueued;   /* the same: loads for which it had no room */

void code_map_queue_load(uint64_t address, uint64_t size, struct text name, const void *bytes) {
  if (!size || address + size < address || sandbox_keeps_us_out()) return;
  int saved_errno = errno;
  name = text_cut(name, LOAD_MAX_NAME);
  struct queued_load entry = {clock_now(), address, (uint32_t)size, (uint32_t)name.size,
                              bytes ? (uint32_t)size : 0};
  lock(LOCK_HOSTS);
  if (size <= CODE_MAX_SIZE && queue.size < QUEUE_ROOM &&
      buffer_reserve(&queue, sizeof entry + name.size + entry.bytes_size)) {
    buffer_add(&queue, &entry, sizeof entry);
    buffer_add(&queue, name.data, name.size);
    buffer_add(&queue, bytes, entry.bytes_size);
  } else {
    unqueued++;
  }
  unlock(LOCK_HOSTS);
  host_messages++;
  errno = saved_errno;
}

/* Of a block that a VM has only reserved, some pages cannot be read. */
static struct text copy_code(const struct load *load, struct buffer *room) {
  buffer_reset(room);
  char *bytes = buffer_extend(room, load->size);
  for (uint64_t done = 0, part; bytes && done < load->size; done += part) {
    part = minimum(load->size - done, MEMORY_PAGE - (load->address + done) % MEMORY_PAGE);
    if (!read_memory(NULL, load->address + done, bytes + done, part))
      memset(bytes + done, BYTE_NOT_COPIED, part);
  }
  return (struct text){bytes, bytes ? load->size : 0};
}

static void take_queue(struct buffer *batch) {
  static uint64_t told;
  buffer_free(batch);
  lock(LOCK_HOSTS);
  *batch = queue;
  queue = (struct buffer){0};
  uint64_t count = unqueued;
  unlock(LOCK_HOSTS);
  if (count != told)
    report_note_format(
        "code queue",
        "Code of more than 8 MB, or that came faster than it could be stored, has no "
        "name: %" PRIu64 " pieces.",
        told = count);
}

/* Returns false if it paused before the end. */
static bool read_queue(void) {
  static struct code_frames *frames;
  static const struct code_maps_client client = {.context = (void *)&frames,
                                                 .new_id = new_id,
                                                 .report = report_or_pause,
                                                 .read_memory = read_memory,
                                                 .preview = preview};
  static struct writer_process process;
  static struct describer describer = {.process = &process, .client = &client};
  static struct buffer batch, room;
  static struct cursor rest;
  if (!process.pid) writer_process_open(&process, 0);
  describer.is_paused = false;
  for (bool has_taken = false; !describer.is_paused && (rest.left || !has_taken);) {
    struct queued_load entry;
    if (!cursor_read(&rest, &entry, sizeof entry)) {
      take_queue(&batch);
      rest = cursor_over(batch.data, batch.size);
      has_taken = true;
      continue;
    }
    struct load load = {entry.time, entry.address, entry.size,
                        .name = cursor_take(&rest, entry.name_size)};
    load.bytes = entry.bytes_size ? cursor_take(&rest, entry.bytes_size) : copy_code(&load, &room);
    if (load.bytes.size) describer_report_load(&describer, &load);
  }
  return !describer.is_paused;
}

static bool read_all(unsigned flags) {
  return (!has_queue || read_queue()) && code_maps_poll(maps, flags);
}

/* ---- The host ---- */

/* Hosts preload in no set order, so this runs for whichever comes first. */
static void begin_program(char **unused) {
  (void)unused;
  lock(LOCK_UPKEEP);
  if (!maps && open_maps()) code_maps_begin_program(maps);
  unlock(LOCK_UPKEEP);
}

void code_map_expect_temporary(const char *path) {
  begin_program(NULL);
  lock(LOCK_UPKEEP);
  if (maps) code_maps_add_temporary(maps, path);
  has_temporary = true;
  unlock(LOCK_UPKEEP);
  publish_thread_keep();
}

void code_map_expect_queue(void) {
  lock(LOCK_UPKEEP);
  has_queue = has_temporary = true;
  unlock(LOCK_UPKEEP);
  publish_thread_keep();
}

void code_map_note_silence(const char *without_code, const char *without_functions) {
  lock(LOCK_UPKEEP);
  silence.without_code = without_code;
  silence.without_functions = without_functions;
  unlock(LOCK_UPKEEP);
}

static void report_silence(void) {
  const char *note = has_functions || code_maps_has_refused(maps) ? NULL
                     : has_code                                   ? silence.without_functions
                                                                  : silence.without_code;
  if (note == silence.shown || (note && clock_read(CLOCK_PROCESS_CPUTIME_ID) < NOTABLE_CPU)) return;
  report_note("no code map", note ?: "");
  silence.shown = note;
}

/* Returns false if the collector has stopped reading. */
static bool wait_for_room(void) {
  uint64_t deadline = clock_now() + COLLECTOR_PATIENCE;
  while (backlog() > BACKLOG_ROOM / 2 && clock_now() < deadline) {
    usleep(1000);
    output_flush();
  }
  return backlog() <= BACKLOG_ROOM;
}

static uint64_t reading_time(uint64_t now) {
  uint64_t periods = behind_since ? (now - behind_since) / (SECOND / 2) : 0;
  return minimum((1 + periods) * READING_TIME, LONGEST_READING_TIME);
}

static void upkeep(bool is_last) {
  if ((!is_last && !sampler_options() && !has_temporary) || !open_maps()) return;
  uint64_t now = clock_now();
  unsigned flags = is_last ? CODE_MAPS_LAST : 0;
  if ((is_last || now >= search_due) && atomic_exchange(&walk_met_foreign_code, false)) {
    flags |= CODE_MAPS_SEARCH;
    search_due = now + (has_code ? 5 : 1) * SEARCH_INTERVAL;
  }
  reading_deadline = is_last ? 0 : clock_read(CLOCK_THREAD_CPUTIME_ID) + reading_time(now);
  bool is_done = read_all(flags);
  behind_since = is_done ? 0 : behind_since ?: now;
  while (is_last && !is_done && wait_for_room()) is_done = read_all(CODE_MAPS_LAST);
  if (is_last && !is_done)
    report_note("code maps behind", "The collector did not keep up, so the code that the VM "
                                    "announced last has no names.");
  report_silence();
  for (int *end = pipe_ends; end < pipe_ends + 2 && *end >= 0; *end++ = -1) close(*end);
}

static const struct host code_maps_host = {"code maps", .preload = begin_program, .upkeep = upkeep};
HOST(code_maps_host);
