/* A host is the one part that knows a particular VM. It is a folder under hosts/ that registers
 * itself with HOST, so that adding one changes nothing here. Every host is in every process, and
 * must do nothing, cheaply, where its VM is not. It may leave out any of its functions. */
#pragma once

#include "vm-plugin/stack/walk.h"

struct host {
  const char *name;
  const void *entry; /* what vmscope_host gives to the host's entry module */

  /* Called before main, under `vmscope run`: arrange to enter the VM. */
  void (*preload)(char **arguments);

  /* Called under LOCK_UPKEEP, several times a second while sampling and before a profile is made.
   * `is_last` means that sampling is about to stop. It may run on the sampler thread, which has a
   * descriptor table of its own. */
  void (*upkeep)(bool is_last);

  /* These three run in the signal handler.
   *
   * `visit` sees every machine frame, just after it was added. If the frame is the VM's, it adds
   * the guest frames that run in it and returns true. It may change the registers, to those of a
   * place from which the unwind tables lead to the caller.
   *
   * `recover` is asked after a cut. If it knows a frame of the VM further out, it deals with
   * that as `visit` would, and returns true.
   *
   * `finish` has the last word on a sample for which `visit` set walk->host. */
  bool (*visit)(struct walk *walk, bool is_in_library);
  bool (*recover)(struct walk *walk);
  void (*finish)(struct walk *walk);
};

/* Counts the messages that handlers have left for any `upkeep`. */
extern _Atomic uint32_t host_messages;

#define HOST(definition)                                                                           \
  __attribute__((section("vmscope_hosts"), used)) static const struct host *const registered =     \
      &(definition)

/* The linker gathers the section and defines its bounds. */
extern const struct host *const hosts_start[] __asm__("__start_vmscope_hosts")
    __attribute__((weak, visibility("hidden")));
extern const struct host *const hosts_end[] __asm__("__stop_vmscope_hosts")
    __attribute__((weak, visibility("hidden")));

#define FOR_HOSTS(at) for (const struct host *const *(at) = hosts_start; (at) < hosts_end; (at)++)
