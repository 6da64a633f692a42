/* Turning on the switch that makes a VM write a jitdump or a perf map, without harm to the program.
 * These are for a host's `preload`, where the process has one thread.
 *
 * First make the files, since a VM may abort if it cannot. Then give the VM its switch: through its
 * own API, or with switches_add_arguments. Last, tell the user what was added, or why nothing was.
 */
#pragma once

#include "vm-plugin/output/reports.h"

/* "8.4.27" is 804. It is 0 for a name that does not begin with two numbers. */
unsigned long switches_release_of(const char *name);

/* Tells the user that this release of a VM is not among those `tried`. */
void switches_report_untried(const char *vm, const char *release, const char *tried);

/* Tells the user what was added, and later if the VM announces no code in spite of it. */
void switches_report_added(const char *switches);

/* Tells the user that nothing was added. The text completes "..., since". */
#define switches_report_not_added(format, ...)                                                     \
  report_note_format("switches", "The VM was not asked to name its code, since " format ".",       \
                     ##__VA_ARGS__)

/* Finds `text` among the constants of the library that holds `inside`, or returns NULL. */
const char *switches_find_text(const void *inside, const char *text);

/* Whether the process may have memory that is writable and executable at once. */
bool switches_can_write_code(void);

/* Has a file that we made removed when the process has ended. `path` is absolute. */
void switches_remove_at_exit(const char *path);

/* Removes those files now. What the VM then makes under their names is the user's, and stays whole.
 */
void switches_remove_files(void);

/* Makes the perf map for the VM to write to, as a temporary file that only this user can read. If
 * that fails, so would the VM, and a note says why. */
bool switches_make_perf_map(void);

/* The same for a jitdump, but without a note: a perf map may still do. */
bool switches_make_jitdump(const char *path);

/* Makes /tmp/jit-PID.dump for the VM to write to, as switches_make_perf_map does. Returns its path,
 * which lasts, or NULL. */
const char *switches_make_usual_jitdump(void);

/* For a VM that takes its switches only as arguments, and then writes a perf map and a jitdump in
 * /tmp. Starts the program again with `option` and `value` before its arguments, and does not
 * return unless that fails. switches_were_added must have been asked first. */
void switches_add_arguments(char **arguments, const char *option, const char *value);

/* Whether this is the program that switches_add_arguments started. */
bool switches_were_added(void);
