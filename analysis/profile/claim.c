/* A folder cannot be opened for writing, so it can only have read locks. A writer takes one and
 * then asks whether anyone else has one too. If two do so at once, both unlock and retry. */
#include "analysis/profile/claim.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/hash.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* An offset is a hash of the name, then a bit for the kind, then the pid. */
enum { PID_BITS = 22, NAME_BITS = 39, PID_RANGE = 1 << PID_BITS };
enum { TRIES = 8, LONGEST_PAUSE_MICROSECONDS = 20000 };

static bool set_lock(int claim, short type, off_t start, off_t size) {
  return fcntl(claim, F_OFD_SETLK,
               &(struct flock){.l_type = type, .l_start = start, .l_len = size}) == 0;
}

/* The offset from `start` of a claim that excludes one of this kind, or -1. A wider lock is some
 * other program's. */
static off_t find_conflict(int claim, off_t start, enum claim_kind kind) {
  struct flock conflict = {.l_type = F_WRLCK,
                           .l_start = start,
                           .l_len = kind == CLAIM_SAVING ? PID_RANGE : 2 * PID_RANGE};
  bool is_found = fcntl(claim, F_OFD_GETLK, &conflict) == 0 && conflict.l_type != F_UNLCK;
  return is_found && conflict.l_len == 1 ? conflict.l_start - start : -1;
}

vmscope_status claim_take(int at, const char *folder, const char *name, enum claim_kind kind,
                          const char *shown, int *claim) {
  *claim = openat(at, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  off_t start = (off_t)(hash_bytes(0, name, strlen(name)) >> (64 - NAME_BITS) << (PID_BITS + 1));
  off_t own = start + (off_t)kind * PID_RANGE + getpid() % PID_RANGE, conflict = -1;
  for (int tries = 0; tries < TRIES && *claim >= 0; tries++) {
    if (tries)
      usleep((useconds_t)(hash_word(clock_now(), (uint64_t)own) % LONGEST_PAUSE_MICROSECONDS));
    conflict = find_conflict(*claim, start, kind);
    if (conflict >= 0) continue;
    if (!set_lock(*claim, F_RDLCK, own, 1)) break;
    conflict = find_conflict(*claim, start, kind);
    if (conflict < 0) return VMSCOPE_OK;
    set_lock(*claim, F_UNLCK, own, 1);
  }
  claim_release(*claim);
  *claim = -1;
  if (conflict < 0) return VMSCOPE_OK;
  return error_set(VMSCOPE_SYSTEM, "cannot write %s: process %d is %s it; choose another name",
                   shown, (int)(conflict % PID_RANGE),
                   conflict < PID_RANGE ? "recording to" : "writing");
}

/* A child that was forked meanwhile shares the lock, so closing would not end it. */
void claim_release(int claim) {
  if (claim < 0) return;
  set_lock(claim, F_UNLCK, 0, 0);
  close(claim);
}
