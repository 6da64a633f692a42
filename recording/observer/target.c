#include "recording/observer/target.h"

#include "analysis/symbols/extents.h"
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/sandbox.h"
#include "protocol/code_maps/code_maps.h"
#include "protocol/launch/launch.h"
#include "protocol/launch/program.h"
#include "protocol/stream/arena.h"
#include "recording/observer/refusal.h"
#include "recording/observer/stack_copy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

enum { THREAD_NAME_SIZE = 16, COMMAND_SIZE = 4096, STREAMS_MOST = 256, UNWRITTEN_MOST = 16 << 20 };
enum { NOTABLE_CUTS = 25, NOTABLE_CUT_PERCENT = 10 };

struct thread_name {
  uint64_t announced; /* or 0 */
  bool is_renamed;
  char name[THREAD_NAME_SIZE];
};

static void check_memory(struct observation *observation, bool has_memory) {
  if (!has_memory && !observation->status) observation->status = error_no_memory();
}

static void send(struct target *target, const struct buffer *records) {
  struct observation *observation = target->observation;
  check_memory(observation, !records->failed);
  for (EACH_RECORD(record, records->data, records->size)) {
    if (!target->stream || observation->status) break;
    observation->status = store_add(&observation->store, target->stream, record);
  }
}

static struct buffer *new_record(struct target *target) {
  buffer_reset(&target->observation->record);
  return &target->observation->record;
}

/* `first` and `second` are the texts of its tail, or NULL. */
static void send_record(struct target *target, const void *fixed, size_t size, const char *first,
                        const char *second) {
  struct buffer *record = new_record(target);
  record_begin(record, fixed, size);
  if (first) record_add_text(record, text_of(first));
  if (second) record_add_text(record, text_of(second));
  record_end(record, 0);
  send(target, record);
}

static void send_remark(struct target *target, enum record_kind kind, const char *key,
                        const char *text) {
  record_add_pair(new_record(target), kind, key, text);
  send(target, &target->observation->record);
}

/* ---- Threads and mappings ---- */

static struct thread_name *name_thread(struct target *target, pid_t tid, const char *name) {
  struct thread_name *thread = map_get_pointer(&target->threads, (uint64_t)tid);
  if (!thread) thread = calloc(1, sizeof *thread);
  if (!thread || !map_put_pointer(&target->threads, (uint64_t)tid, thread)) {
    check_memory(target->observation, false);
    free(thread);
    return NULL;
  }
  thread->announced = 0;
  (void)snprintf(thread->name, sizeof thread->name, "%s", name);
  return thread;
}

static const char *name_of(const struct target *target, pid_t tid) {
  const struct thread_name *thread = map_get_pointer(&target->threads, (uint64_t)tid);
  return thread ? thread->name : "";
}

static void forget_thread(struct target *target, pid_t tid) {
  free(map_get_pointer(&target->threads, (uint64_t)tid));
  map_remove(&target->threads, (uint64_t)tid);
}

static void announce_thread(struct target *target, pid_t tid, uint64_t time) {
  struct thread_name *thread = map_get_pointer(&target->threads, (uint64_t)tid);
  if (!thread) thread = name_thread(target, tid, "");
  if (!thread || (thread->announced && time - thread->announced < ANNOUNCEMENT_LIFE / 2)) return;
  struct record_thread fixed = {
      {.kind = RECORD_THREAD, .time = time}, (uint32_t)tid, thread->is_renamed};
  send_record(target, &fixed, sizeof fixed, thread->name, NULL);
  thread->announced = time;
  thread->is_renamed = true;
}

static void announce_area(struct target *target, const struct area *area, uint64_t time) {
  if (!target->stream || !area->file) return;
  area_describe(area, time, new_record(target));
  send(target, &target->observation->record);
}

static bool is_closed_to_recorder(const struct elf_file *program) {
  char path[64];
  (void)snprintf(path, sizeof path, LAUNCH_DESCRIPTORS "%d", program->descriptor);
  return obstacle_leads_outside(program_inspect(path, NULL).obstacle);
}

struct recorder_search {
  uint64_t recorder; /* where it was mapped */
  bool has_recorder, has_arena;
};

static void search_range(void *context, const struct memory_range *range) {
  struct recorder_search *search = context;
  search->has_recorder |= range->start == search->recorder;
  search->has_arena |= strcmp(range->path, "/memfd:" ARENA_NAME " (deleted)") == 0;
}

/* Another user cannot open the arena, and a parent without the recorder has handed none over. The
 * process may have changed its user, or its program, only since it loaded the recorder. */
static bool is_recorder_shut_out(pid_t pid, const struct area *recorder) {
  struct process_facts facts;
  if (!process_facts_read(pid, &facts) || facts.user == geteuid()) return false;
  char folder[32];
  (void)snprintf(folder, sizeof folder, "/proc/%d", pid);
  struct recorder_search search = {.recorder = recorder->start};
  memory_map_each(folder, search_range, &search);
  return search.has_recorder && !search.has_arena;
}

/* exec maps the program, its loader if it has one, and the vDSO. The loader maps what is preloaded
 * before the C library. */
static enum owner owner_after(const struct target *target, const struct area *added) {
  size_t count;
  const struct area *areas = areas_of(&target->space, &count);
  if (!added->file) return target->owner;
  if (target->awaits_program && !added->file->elf) return OWNER_UNKNOWN;
  if (target->awaits_program && is_closed_to_recorder(added->file->elf)) return OWNER_OBSERVER;
  if (target->owner != OWNER_UNKNOWN) return target->owner;
  const char *path = added->file->path;
  if (strstr(path, "/libvmscope.so"))
    return is_recorder_shut_out(target->pid, added) ? OWNER_OBSERVER : OWNER_RECORDER;
  bool is_static_and_gone = count == 2 && added != areas && *path != '/';
  return is_static_and_gone || strstr(path, "/libc.so.6") ? OWNER_OBSERVER : OWNER_UNKNOWN;
}

/* The kernel does not tell of unmapping, so a library has gone once memory takes its place. */
static void add_mapping(struct target *target, const struct memory_range *range, uint64_t time) {
  if (target->owner == OWNER_RECORDER && !target->awaits_program) return;
  size_t count;
  const struct area *areas = areas_of(&target->space, &count);
  for (size_t i = 0; target->stream && !range->inode && i < count; i++) {
    if (!areas[i].file || areas[i].start >= range->end || areas[i].end <= range->start) continue;
    struct record_library_gone gone = {{.kind = RECORD_LIBRARY_GONE, .time = time},
                                       areas[i].library_start};
    send_record(target, &gone, sizeof gone, NULL, NULL);
  }
  const struct area *area = address_space_add(&target->space, target->pid, range);
  check_memory(target->observation, area != NULL);
  if (!area) return;
  announce_area(target, area, time);
  target->owner = owner_after(target, area);
  target->awaits_program = false;
  /* So that a run gives a profile even if it is too short for a sample. */
  if (target->observation->is_of_run && !target->observation->has_begun) target_begin(target);
  if (strstr(range->path, ".dump")) target->may_have_new_dump = true;
}

static void add_found_mapping(void *context, const struct memory_range *range) {
  struct target *target = context;
  if (range->is_executable) add_mapping(target, range, target->began);
}

/* A first thread that has ended shows no mappings, and then the next is asked. */
static void add_found_thread(void *context, pid_t tid) {
  struct target *target = context;
  char name[THREAD_NAME_SIZE], folder[64];
  size_t size = process_read_file(target->pid, tid, "comm", name, sizeof name);
  if (size && name[size - 1] == '\n') name[size - 1] = '\0';
  name_thread(target, tid, name);
  (void)snprintf(folder, sizeof folder, "/proc/%d/task/%d", target->pid, tid);
  if (!target->space.areas.size) memory_map_each(folder, add_found_mapping, target);
}

/* ---- Its memory ---- */

/* What we need of a FILE, whose fields are part of glibc's ABI. */
struct stdio_stream {
  uint64_t start, end, next;
  int descriptor;
  bool is_busy;
};

/* All or nothing. It takes more rights than perf events do. */
static bool read_memory(struct target *target, uint64_t address, void *bytes, size_t size) {
  struct iovec here = {bytes, size}, there = {(void *)address, size};
  ssize_t got = SANDBOX_CALL(process_vm_readv, target->pid, &here, 1L, &there, 1L, 0L);
  if (got < 0 && (errno == EPERM || errno == ENOSYS)) target->is_memory_forbidden = true;
  return got == (ssize_t)size;
}

static uint64_t find_stdio_list(const struct address_space *space) {
  size_t count;
  const struct area *areas = areas_of(space, &count);
  uint64_t address = 0;
  for (const struct area *area = areas; area < areas + count && !address; area++) {
    if (!area->file || !area->file->elf || !strstr(area->file->path, "/libc.so.6")) continue;
    struct buffer symbols = {0};
    extents_add_symbols(&symbols, area->file->elf);
    for (EACH_ITEM(struct extent, extent, symbols))
      if (strcmp(extent->name, "_IO_list_all") == 0) address = extent->start + area->bias;
    buffer_free(&symbols);
  }
  return address;
}

static bool read_stdio_stream(struct target *target, uint64_t address,
                              struct stdio_stream *stream) {
  struct _IO_FILE file; // NOLINT(cert-fio38-c,misc-non-copyable-objects): never used as one
  int lock = 0;
  if (!read_memory(target, address, &file, sizeof file)) return false;
  *stream = (struct stdio_stream){(uintptr_t)file._IO_write_base, (uintptr_t)file._IO_write_ptr,
                                  (uintptr_t)file._chain, file._fileno, false};
  if (stream->end > stream->start)
    stream->is_busy = !read_memory(target, (uintptr_t)file._lock, &lock, sizeof lock) || lock;
  return true;
}

static bool stat_descriptor(pid_t pid, int descriptor, const struct stat *wanted,
                            struct stat *found) {
  char path[64];
  (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
  return stat(path, found) == 0 && found->st_dev == wanted->st_dev &&
         found->st_ino == wanted->st_ino;
}

/* We cannot take the stream's lock, so a copy counts only if nothing changed around it. */
static void add_stdio_buffer(struct target *target, uint64_t address, int descriptor,
                             struct stat *file, struct buffer *bytes) {
  struct stat before, after;
  struct stdio_stream first, second;
  if (!stat_descriptor(target->pid, descriptor, file, &before) ||
      !read_stdio_stream(target, address, &first) || first.is_busy ||
      first.end - first.start > UNWRITTEN_MOST)
    return;
  size_t size = first.end - first.start;
  if (!buffer_reserve(bytes, size) ||
      !read_memory(target, first.start, bytes->data + bytes->size, size) ||
      !read_stdio_stream(target, address, &second) || second.is_busy || second.end != first.end ||
      !stat_descriptor(target->pid, descriptor, file, &after) || after.st_size != before.st_size)
    return;
  bytes->size += size;
  *file = after;
}

/* Node keeps the end of its jitdump, which names its hottest code, in a buffer of stdio. */
static void add_unwritten(void *context, struct stat *file, struct buffer *bytes) {
  struct target *target = context;
  if (!target->has_sought_stdio) target->stdio_list = find_stdio_list(&target->space);
  target->has_sought_stdio = true;
  uint64_t address;
  if (!target->stdio_list || !read_memory(target, target->stdio_list, &address, sizeof address))
    return;
  struct stdio_stream stream;
  for (size_t i = 0; i < STREAMS_MOST && address && !bytes->size; i++, address = stream.next) {
    if (!read_stdio_stream(target, address, &stream)) return;
    if (stream.end > stream.start)
      add_stdio_buffer(target, address, stream.descriptor, file, bytes);
  }
}

/* ---- Generated code ---- */

static uint64_t new_code_id(void *context) { return ++((struct target *)context)->last_code_id; }

static bool report_code(void *context, const struct buffer *records) {
  send(context, records);
  return true;
}

/* Code that we may not read still gets its name. */
static bool read_code(void *context, uint64_t address, void *bytes, size_t size) {
  struct target *target = context;
  if (read_memory(target, address, bytes, size)) return true;
  memset(bytes, NO_INSTRUCTION, size);
  return target->is_memory_forbidden;
}

static void poll_code(struct target *target, unsigned flags) {
  if (target->may_have_new_dump) flags |= CODE_MAPS_SEARCH;
  target->may_have_new_dump = false;
  if (target->code_maps) code_maps_poll(target->code_maps, flags);
  if (target->is_memory_forbidden && target->last_code_id && !target->has_noted_memory) {
    target->has_noted_memory = true;
    send_remark(target, RECORD_NOTE, "unreadable memory",
                "Reading the process's memory is forbidden (by kernel.yama.ptrace_scope, or a "
                "seccomp filter), so code from a perf map has no instructions, and the newest "
                "code of a VM that buffers its code map has no name.");
  }
}

/* ---- Beginning and ending ---- */

uint64_t read_cpu(pid_t pid) {
  clockid_t clock;
  return clock_getcpuclockid(pid, &clock) == 0 ? clock_read(clock) : 0;
}

static struct target *create(struct observation *observation, pid_t pid, uint64_t time) {
  struct target *target = malloc(sizeof *target);
  check_memory(observation, target != NULL);
  if (target)
    *target = (struct target){observation, pid, .began = time, .space.files = &observation->files};
  return target;
}

struct target *target_find(struct observation *observation, pid_t pid, uint64_t time) {
  struct target *target = create(observation, pid, time);
  if (!target) return NULL;
  struct process_stat stat;
  process_stat_read(pid, &stat);
  target->parent = stat.parent;
  if (observation->is_of_run) { /* its exec is the first that we hear of it */
    target->owner = OWNER_RECORDER;
    return target;
  }
  target->cpu_before = read_cpu(pid);
  process_each_thread(pid, add_found_thread, target);
  return target;
}

struct target *target_fork(const struct target *parent, pid_t tid, pid_t pid, uint64_t time) {
  struct target *target = create(parent->observation, pid, time);
  if (!target) return NULL;
  target->parent = parent->pid;
  target->owner = parent->owner;
  check_memory(target->observation, address_space_copy(&target->space, &parent->space));
  name_thread(target, pid, name_of(parent, tid));
  return target;
}

static void announce_process(struct target *target) {
  const char *name = name_of(target, target->pid);
  struct record_process fixed = {{.kind = RECORD_PROCESS, .time = target->began},
                                 (uint32_t)target->pid,
                                 (uint32_t)target->parent,
                                 .real_time =
                                     clock_read(CLOCK_REALTIME) - (clock_now() - target->began)};
  char command[COMMAND_SIZE];
  size_t size = process_read_file(target->pid, target->pid, "cmdline", command, sizeof command);
  while (size && !command[size - 1]) size--;
  for (size_t i = 0; i < size; i++)
    if (!command[i]) command[i] = ' ';
  send_record(target, &fixed, sizeof fixed, name, size ? command : name);
  if (target->observation->is_of_run) send_remark(target, RECORD_PROPERTY, "from_outside", name);
  if (!target->observation->misses_kernel) return;
  char note[200];
  (void)snprintf(note, sizeof note,
                 "From outside, time in the kernel was not sampled, and is in no share: "
                 "kernel.perf_event_paranoid is %d, and that takes 1 or root.",
                 refusal_read_paranoid());
  send_remark(target, RECORD_NOTE, "kernel", note);
}

void target_begin(struct target *target) {
  struct observation *observation = target->observation;
  if (target->stream || target->owner != OWNER_OBSERVER || observation->status) return;
  observation->has_begun = true;
  observation->status = store_open_stream(&observation->store, &target->stream);
  target->code_maps = code_maps_create(
      target->pid, &(struct code_maps_client){target, new_code_id, report_code, read_code,
                                              .add_buffered = add_unwritten});
  check_memory(observation, target->code_maps != NULL);
  target->may_have_new_dump = true;
  target->totals = (struct totals){.rate = observation->rate, .triggers = TRIGGER_PERF};
  announce_process(target);
  size_t count;
  const struct area *areas = areas_of(&target->space, &count);
  for (size_t i = 0; i < count; i++) announce_area(target, &areas[i], target->began);
}

/* The clock is gone with the process, and the samples then tell more than its last reading. */
static void send_totals(struct target *target, uint64_t now, uint64_t cpu_clock) {
  struct totals *totals = &target->totals;
  if (cpu_clock > target->cpu_before + totals->cpu) totals->cpu = cpu_clock - target->cpu_before;
  if (!cpu_clock && totals->cpu < totals->seen) totals->cpu = totals->seen;
  totals->elapsed = now - target->began;
  struct record_totals fixed = {{.kind = RECORD_TOTALS, .time = now}, *totals};
  send_record(target, &fixed, sizeof fixed, NULL, NULL);
}

void target_poll(struct target *target) {
  if (!target->stream) return;
  send_totals(target, clock_now(), read_cpu(target->pid));
  poll_code(target, 0);
}

static void close_stream(struct target *target, uint64_t now, uint64_t cpu_clock) {
  struct observation *observation = target->observation;
  if (target->stream) {
    send_totals(target, now, cpu_clock);
    poll_code(target, target->has_gone ? CODE_MAPS_LAST : 0);
    vmscope_status status = store_close_stream(&observation->store, target->stream, now);
    if (!observation->status) observation->status = status;
  }
  if (target->code_maps) code_maps_destroy(target->code_maps);
  address_space_clear(&target->space);
  watched_pages_free(&target->pages);
  for (size_t i = 0; i < target->threads.capacity; i++)
    free((void *)(uintptr_t)target->threads.entries[i].value);
  map_free(&target->threads);
}

void target_end(struct target *target) {
  close_stream(target, clock_now(), target->has_gone ? 0 : read_cpu(target->pid));
  free(target);
}

/* ---- Events ---- */

static bool read_for_walk(void *target, uint64_t address, void *bytes, size_t size) {
  return read_memory(target, address, bytes, size);
}

static void count_cut(struct target *target) {
  target->cuts++;
  if (target->has_noted_cuts || target->cuts < NOTABLE_CUTS ||
      100 * target->cuts < NOTABLE_CUT_PERCENT * target->totals.taken)
    return;
  target->has_noted_cuts = true;
  char note[400];
  (void)snprintf(
      note, sizeof note,
      "From outside, many stacks of %s are cut, so the totals of their outer functions "
      "are too low. A sample has only the innermost part of one stack, and some VMs use "
      "several.%s",
      name_of(target, target->pid),
      target->observation->is_of_run
          ? ""
          : " `vmscope run` records most programs from inside, where that does not apply.");
  send_remark(target, RECORD_NOTE, "cuts", note);
}

static void add_snippet(struct target *target, const struct code_reader *code,
                        struct record_sample *sample) {
  struct frame *first = (struct frame *)(sample + 1);
  const struct area *area = address_space_find(&target->space, first->value);
  struct snippet snippet;
  if (first->kind == FRAME_ADDRESS && area && !area->file && !target->is_memory_forbidden &&
      watched_pages_add_snippet(&target->pages, code, first, sample->header.time, &snippet))
    send(target, &(struct buffer){(char *)&snippet, .size = snippet.header.size});
}

static void add_sample(struct target *target, struct cursor body, const struct event *event) {
  if (target->owner != OWNER_OBSERVER) return;
  uint64_t links, abi, room;
  struct stack_copy copy = {
      .memory = {read_for_walk, target}, .known = &target->known, .time = event->time};
  cursor_read(&body, &links, sizeof links);
  copy.chain = cursor_take(&body, links * sizeof(uint64_t));
  cursor_read(&body, &abi, sizeof abi);
  if (abi != PERF_SAMPLE_REGS_ABI_NONE) sampled_registers_read(&body, copy.registers);
  cursor_read(&body, &room, sizeof room);
  copy.bytes = cursor_take(&body, body.left);
  copy.is_partial = room && copy.bytes.size == room;
  if (abi != PERF_SAMPLE_REGS_ABI_64) copy.bytes.size = 0;

  target_begin(target);
  copy.keeps_frame_pointers = target->code_maps && code_maps_keep_frame_pointers(target->code_maps);
  announce_thread(target, (pid_t)event->tid, event->time);
  bool is_in_kernel = (event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
  /* A fault or an interrupt counts for the instruction that it came at, but exec has none yet. */
  bool is_system =
      is_in_kernel && (sampled_in_system_call(copy.registers) ||
                       !address_space_find(&target->space, copy.registers[SAMPLED_PC]));
  struct record_sample fixed = {{.kind = RECORD_SAMPLE, .time = event->time},
                                .weight = event->weight,
                                .tid = event->tid,
                                .category = is_system ? CATEGORY_SYSTEM : CATEGORY_NONE};
  struct buffer *record = new_record(target);
  record_begin(record, &fixed, sizeof fixed);
  bool is_cut;
  uint16_t frame_count = stack_copy_walk(&copy, &target->space, record, &is_cut);
  record_end(record, 0);
  if (!record->failed) ((struct record_sample *)record->data)->frame_count = frame_count;
  if (!record->failed) add_snippet(target, &copy.memory, (struct record_sample *)record->data);
  target->totals.taken++;
  target->totals.seen += fixed.weight;
  send(target, record);
  if (is_cut) count_cut(target);
}

static void add_mapped(struct target *target, struct cursor body, uint64_t time) {
  struct {
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
  } fixed;
  if (cursor_read(&body, &fixed, sizeof fixed) && memchr(body.at, '\0', body.left))
    add_mapping(target,
                &(struct memory_range){fixed.start, fixed.start + fixed.size, fixed.offset,
                                       fixed.inode, body.at, true},
                time);
}

static void begin_program(struct target *target, uint64_t time) {
  close_stream(target, time, 0);
  bool is_of_run = target->observation->is_of_run;
  *target = (struct target){target->observation,
                            target->pid,
                            target->parent,
                            .began = time,
                            .cpu_before = target->cpu_before + target->totals.cpu,
                            .has_gone = target->has_gone,
                            .owner = is_of_run && target->owner == OWNER_OBSERVER ? OWNER_UNKNOWN
                                                                                  : target->owner,
                            .awaits_program = is_of_run,
                            .space.files = target->space.files};
}

void target_add(struct target *target, const struct event *event) {
  struct cursor body = event->body;
  uint32_t kind = event->header.type;
  if (kind == PERF_RECORD_SAMPLE) add_sample(target, body, event);
  if (kind == PERF_RECORD_MMAP2) add_mapped(target, body, event->time);
  if (kind == PERF_RECORD_EXIT && event->tid != event->pid)
    forget_thread(target, (pid_t)event->tid);
  if (kind == PERF_RECORD_COMM) {
    if (event->header.misc & PERF_RECORD_MISC_COMM_EXEC) begin_program(target, event->time);
    cursor_u32(&body);
    pid_t tid = (pid_t)cursor_u32(&body);
    if (memchr(body.at, '\0', body.left)) name_thread(target, tid, body.at);
  }
  if (kind == PERF_RECORD_FORK) {
    cursor_take(&body, 2 * sizeof(uint32_t));
    pid_t tid = (pid_t)cursor_u32(&body);
    if (tid == (pid_t)event->tid) return;
    forget_thread(target, tid);
    name_thread(target, tid, name_of(target, (pid_t)event->tid));
  }
}
