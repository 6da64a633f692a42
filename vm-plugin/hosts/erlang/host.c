/* Erlang: has the JIT keep frame pointers and write a jitdump. The switch goes to the emulator
 * itself, so it works whether erl, escript, elixir or a release's script started that. */
#include "vm-plugin/kit/vm_switches.h"

#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/runtime.h"

#define OPTION "-JPperf" /* erl passes +JPperf on in this form */

static bool has_option(char **arguments) {
  for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
    if (strncmp(*arguments, OPTION, strlen(OPTION)) == 0) return true;
  return false;
}

static void preload(char **arguments) {
  const void *inside = runtime_symbol("erl_start");
  if (!inside || !runtime_symbol("enif_alloc")) return;
  runtime_name_vm("Erlang", inside);
  if (switches_were_added()) {
    switches_report_added("+JPperf true");
    host_trust_frame_pointers();
    return;
  }
  if (has_option(arguments)) return;
  /* An emulator without the switch ends with its usage, and another program has other options. */
  if (runtime_symbol("erts_jit_perf_support") && strncmp(basename(process_program), "beam", 4) == 0)
    switches_add_arguments(arguments, OPTION, "true");
  else
    switches_report_not_added(
        "this build of Erlang might refuse. To try it, set ERL_FLAGS='+JPperf true'");
}

static const struct host erlang_host = {"erlang", .preload = preload};
HOST(erlang_host);
