#include "protocol/code_maps/map_file.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { FINGERPRINT_SIZE = 256 };

/* A hole stays this far behind the reader, in bytes and in time, so that a forked child has read
 * what goes. */
enum { KEPT_SIZE = 1 << 20 };
#define KEPT_TIME SECOND

enum { UNREAD_LIMIT = 256 << 20 };

#define HOLE_MAGIC "vmscope hole to"
enum { HOLE_MARK_OFFSET = 64 /* past a jitdump's header */, HOLE_START = 4096 };

struct hole_mark {
  char magic[sizeof HOLE_MAGIC];
  uint64_t end;
};

static size_t read_at(const struct map_file *file, uint64_t offset, char *bytes, size_t size) {
  uint64_t written = (uint64_t)file->seen.st_size;
  size_t done = 0;
  if (offset < written) {
    size_t part = size < written - offset ? size : written - offset;
    ssize_t count = pread(file->descriptor, bytes, part, (off_t)offset);
    if (count != (ssize_t)part) return count > 0 ? (size_t)count : 0;
    done = part;
  }
  if (done == size || offset + done >= file->end) return done;
  size_t rest = size - done < file->end - offset - done ? size - done : file->end - offset - done;
  memcpy(bytes + done, file->buffered.data + (offset + done - written), rest);
  return done + rest;
}

void map_file_read(struct map_file *file, size_t size, struct buffer *bytes) {
  uint64_t left = file->end > file->offset ? file->end - file->offset : 0;
  if (size > left) size = left;
  buffer_reset(bytes);
  if (size && buffer_reserve(bytes, size))
    bytes->size = read_at(file, file->offset, bytes->data, size);
}

/* Returns 0 if the bytes are not there. */
static uint64_t take_fingerprint(const struct map_file *file) {
  char bytes[FINGERPRINT_SIZE];
  size_t size = file->offset < sizeof bytes ? file->offset : sizeof bytes;
  return read_at(file, file->offset - size, bytes, size) == size ? hash_bytes(0, bytes, size) : 0;
}

static bool refuse(struct map_file *file, const char *problem) {
  file->problem = problem;
  file->counts[TROUBLE_REFUSED] = 1;
  return false;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Anyone can put a file in /tmp under the name that we look for. One that the process has mapped
 * may be root's, from before it gave up its rights. */
static bool check_trust(struct map_file *file, const struct describer *describer,
                        const struct stat *now) {
  if (file->is_trusted && is_same_file(now, &file->seen) && now->st_uid == file->seen.st_uid)
    return true;
  file->is_trusted = false;
  if (S_ISLNK(now->st_mode)) return refuse(file, "it is a symbolic link");
  if (!S_ISREG(now->st_mode)) return refuse(file, "it is not a regular file");
  if (!(file->is_mapped && now->st_uid == 0) && !writer_process_owns(describer->process, now))
    return refuse(file, "it is owned by another user, and so is not trusted");
  return true;
}

/* Returns 0 for a file without a hole. */
static uint64_t read_hole_end(int descriptor) {
  struct hole_mark mark;
  return pread(descriptor, &mark, sizeof mark, HOLE_MARK_OFFSET) == sizeof mark &&
                 memcmp(mark.magic, HOLE_MAGIC, sizeof mark.magic) == 0
             ? mark.end
             : 0;
}

void map_file_mark_temporary(struct map_file *file) {
  struct stat now;
  if (lstat(file->path, &now) != 0) return;
  file->temporary.device = now.st_dev;
  file->temporary.inode = now.st_ino;
}

static bool is_temporary(const struct map_file *file, const struct stat *found) {
  return file->temporary.inode && found->st_ino == file->temporary.inode &&
         found->st_dev == file->temporary.device;
}

/* The mark comes first, so that a reader who meets the hole finds out where it ends. */
static bool punch_hole(int descriptor, uint64_t end) {
  struct hole_mark mark = {HOLE_MAGIC, end};
  return read_hole_end(descriptor) >= end ||
         (pwrite(descriptor, &mark, sizeof mark, HOLE_MARK_OFFSET) == sizeof mark &&
          fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, HOLE_START,
                    (off_t)(end - HOLE_START)) == 0);
}

void map_file_release(struct map_file *file) {
  uint64_t end = file->temporary.offset;
  if (!file->exists || !is_temporary(file, &file->seen) || file->offset < end + KEPT_SIZE ||
      clock_now() < file->temporary.due)
    return;
  file->temporary.offset = file->offset;
  file->temporary.due = clock_now() + KEPT_TIME;
  if (end <= HOLE_START) return;
  struct stat opened;
  int descriptor = open(file->path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  file->counts[TROUBLE_GROWS] = descriptor < 0 || fstat(descriptor, &opened) != 0 ||
                                (is_temporary(file, &opened) && !punch_hole(descriptor, end));
  if (descriptor >= 0) close(descriptor);
}

bool map_file_is_overdue(const struct map_file *file) {
  return is_temporary(file, &file->seen) && file->end > file->offset + UNREAD_LIMIT;
}

bool map_file_skip_released(struct map_file *file) {
  if (file->offset >= file->hole_end) return false;
  file->counts[TROUBLE_RELEASED] = 1;
  file->offset = file->hole_end;
  return true;
}

static void restart(struct map_file *file) {
  file->offset = file->fingerprint = file->written_after = file->temporary.offset = 0;
  file->has_restarted = true;
  file->is_behind = false;
  file->counts[TROUBLE_LEFT_OVER] = file->counts[TROUBLE_BROKEN] = 0;
}

static bool open_same(struct map_file *file, const struct stat *expected) {
  struct stat opened;
  file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (file->descriptor < 0)
    return errno != ENOENT && refuse(file, errno == EACCES ? "we have no permission to read it"
                                                           : "it could not be opened");
  if (fstat(file->descriptor, &opened) == 0 && is_same_file(&opened, expected)) return true;
  close(file->descriptor);
  return false;
}

static void skip_to_end(struct map_file *file) {
  file->offset = file->end;
  file->counts[TROUBLE_LEFT_OVER] = file->end > 0;
  map_file_close(file);
}

bool map_file_open(struct map_file *file, struct describer *describer) {
  const struct code_maps_client *client = describer->client;
  struct stat now, before = file->seen;
  uint64_t time = clock_now(), end_before = file->end;
  file->exists = (file->is_mapped ? stat : lstat)(file->path, &now) == 0 &&
                 !(client->ignores && client->ignores(client->context, file->name));
  if (!file->exists || !check_trust(file, describer, &now)) return false;
  buffer_reset(&file->buffered);
  if (client->add_buffered && !file->is_inherited)
    client->add_buffered(client->context, &now, &file->buffered);
  uint64_t end = (uint64_t)now.st_size + file->buffered.size, checked_at = file->checked_at;
  bool is_same = file->is_trusted && is_same_file(&now, &before);
  bool is_touched = memcmp(&now.st_mtim, &before.st_mtim, sizeof now.st_mtim) != 0;
  file->checked_at = time;
  if (is_same && !is_touched && end <= end_before && !file->is_behind) return false;
  if (!open_same(file, &now)) return false;
  file->is_trusted = true;
  file->counts[TROUBLE_REFUSED] = 0;
  file->seen = now;
  file->end = end;

  /* Making a hole touches a file, and may take the bytes of a fingerprint. */
  file->hole_end = read_hole_end(file->descriptor);
  if (file->hole_end > end) file->hole_end = 0;
  if (file->hole_end) file->fingerprint = 0;
  uint64_t fingerprint = file->fingerprint ? take_fingerprint(file) : 0;
  bool is_rewritten =
      now.st_size < before.st_size || (fingerprint && fingerprint != file->fingerprint) ||
      (is_touched && now.st_size == before.st_size && !file->buffered.size && !file->hole_end);
  if (!is_same || is_rewritten) restart(file);
  if (!file->is_behind) {
    file->new_offset = file->offset;
    file->written_after = checked_at;
  }
  file->written_by = file->buffered.size ? clock_now() : file_time(now.st_mtim);
  if (file->is_mapped || file->is_inherited ||
      file->written_by + FILE_TIME_LAG >= describer->process->born)
    return true;
  skip_to_end(file);
  return false;
}

void map_file_close(struct map_file *file) {
  file->fingerprint = take_fingerprint(file);
  close(file->descriptor);
}

void map_file_skip(struct map_file *file, struct describer *describer) {
  if (map_file_open(file, describer)) skip_to_end(file);
}

static void explain(const struct map_file *file, enum trouble trouble, struct buffer *text) {
  static const char *const counted[TROUBLE_COUNT] = {
      [TROUBLE_DAMAGED] = "Entries that are damaged were skipped",
      [TROUBLE_TOO_BIG] = "Code of more than 8 MB has no name",
      [TROUBLE_LINES] = "Code whose line table is damaged has no lines",
      [TROUBLE_CLOCK] = ("Entries whose times are not CLOCK_MONOTONIC were dated by when we read "
                         "them, so samples just before or after may have the wrong name"),
      [TROUBLE_REUSED] = ("A perf map has no times, so where an address was used again, samples "
                          "within 0.1 s of that may have the other code's name or bytes"),
      [TROUBLE_DROPPED] = "Code that came faster than it could be stored has no name",
      [TROUBLE_GONE] = "Code that was unmapped before we could copy it has no real listing"};
  switch (trouble) {
  case TROUBLE_REFUSED:
    buffer_format(text, "%s was not read, because %s.", file->name, file->problem);
    break;
  case TROUBLE_LEFT_OVER:
    buffer_format(text, "%s was left over from an earlier process; what it held then was ignored.",
                  file->name);
    break;
  case TROUBLE_BROKEN:
    buffer_format(text, "%s could not be read past byte %" PRIu64 ", because %s.", file->name,
                  file->offset, file->problem);
    break;
  case TROUBLE_RELEASED:
    buffer_format(text,
                  "Some code has no name, since `vmscope run` had freed its part of %s before this "
                  "reader came to it.",
                  file->name);
    break;
  case TROUBLE_GROWS:
    buffer_format(text,
                  "What has been read of %s could not be freed, so it grows for as long as the VM "
                  "makes code.",
                  file->name);
    break;
  case TROUBLE_UNFINISHED:
    buffer_format(text, "%s ends in half a record, so the last name may be cut or missing.",
                  file->name);
    break;
  default:
    buffer_format(text, "%s: %" PRIu64 " in %s.", counted[trouble], file->counts[trouble],
                  file->name);
  }
}

void map_file_report_troubles(struct map_file *file, struct describer *describer) {
  for (enum trouble trouble = 0; trouble < TROUBLE_COUNT; trouble++) {
    if (file->counts[trouble] == file->reported[trouble]) continue;
    struct buffer key = {0}, text = {0};
    file->reported[trouble] = file->counts[trouble];
    buffer_format(&key, "code map %u %s", trouble, file->name);
    if (file->counts[trouble]) explain(file, trouble, &text);
    describer_report_note(describer, buffer_string(&key), buffer_string(&text));
    buffer_free(&key);
    buffer_free(&text);
  }
}

void map_file_free(struct map_file *file) {
  free(file->path);
  free(file->name);
  buffer_free(&file->buffered);
  *file = (struct map_file){0};
}
