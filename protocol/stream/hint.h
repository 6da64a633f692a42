/* How to know a VM by its files, and what to tell its user when a profile lacks much.
 *
 * A hint lies in the subfolder analysis/ of a host, and registers itself with HINT. Those of VMs
 * without a host are in hosts/others. A host counts as having entered its VM once it has reported
 * the property "vm". Advice is whole sentences. */
#pragma once

#include <stdbool.h>

struct hint {
  const char *name;  /* completes "This seems to be ..." */
  const char *files; /* patterns for the name of its program or library, with spaces between */

  bool generates_code;
  bool interprets; /* so without a host, the time of guest functions shows only as C functions */
  bool is_library; /* many programs load it, so it is blamed only if it is seen to run */

  /* The starts of the keys of its host's notes, with spaces between; NULL if it has no host. Where
   * a process has such a note, that gives the cause, and no advice is added. */
  const char *host_notes;

  const char *advice;     /* how to get names without a host inside the process; or NULL */
  const char *cut_advice; /* how to get whole stacks through its code; or NULL */
};

#define HINT(definition)                                                                           \
  __attribute__((section("vmscope_hints"),                                                         \
                 used)) static const struct hint *const registered_##definition = &(definition)
