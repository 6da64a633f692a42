/* Erlang: has the JIT keep frame pointers and write a jitdump. The switch goes to the emulator
 * itself, so it works whether erl, escript, elixir or a release's script started that.
 *
 * From OTP 29 on, the emulator exports only its documented interface for NIFs and drivers, so that
 * is what it is known by. */
#include "vm-plugin/kit/vm_switches.h"

#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/runtime.h"

#include <stdlib.h>

#define OPTION "-JPperf" /* erl passes +JPperf on in this form */

enum { OLDEST_TRIED = 25 /* the first that can keep frame pointers */, NEWEST_TRIED = 29 };

/* The first version of ErlDrvSysInfo, which every later one begins with. */
struct system_info {
  int driver_major_version, driver_minor_version;
  const char *erts_version, *otp_release;
  int thread_support, smp_support;
};

/* These fields are constants, so the emulator need not have started. */
static const char *release_name(void) {
  typedef void info_function(struct system_info *, size_t);
  info_function *get_info = (info_function *)runtime_symbol("driver_system_info");
  struct system_info info = {.otp_release = "of an unknown release"};
  if (get_info) get_info(&info, sizeof info);
  return info.otp_release;
}

/* What the emulator's options ask for. */
struct request {
  bool has_option, has_directory, has_frame_pointers;
};

static struct request read_request(char **arguments) {
  struct request request = {0};
  for (; *arguments && strcmp(*arguments, "--") != 0; arguments++) {
    if (strncmp(*arguments, OPTION, strlen(OPTION)) != 0) continue;
    const char *value = *arguments + strlen(OPTION);
    if (text_has_prefix(text_of(value), "directory")) {
      request.has_directory = true;
      continue;
    }
    if (!*value && arguments[1]) value = *++arguments;
    request.has_option = true;
    if (strcmp(value, "dump") != 0)
      request.has_frame_pointers =
          !strcmp(value, "true") || !strcmp(value, "map") || !strcmp(value, "fp");
  }
  return request;
}

/* An emulator that lacks the switch ends with its usage, though it knows the name. Only one that
 * has it holds the name that perf demands of a jitdump. */
static void add_switch(char **arguments, const void *inside, struct request request) {
  if (strncmp(basename(process_program), "beam", strlen("beam")) != 0)
    switches_report_not_added("a program that embeds Erlang might refuse. To try it, give the "
                              "emulator +JPperf true");
  else if (!switches_find_text(inside, "JPperf") || !switches_find_text(inside, "/jit-%"))
    switches_report_not_added("this build of Erlang seems to have no JIT that can, and would "
                              "refuse. To try it, set ERL_FLAGS='+JPperf true'");
  else if (request.has_directory || getenv("ERL_SYM_MAP_FILE"))
    switches_report_not_added("it would write to the place that you named. Add +JPperf true");
  else if (!switches_can_write_code())
    switches_report_not_added("Erlang would then need memory that is both writable and executable, "
                              "which this process is denied");
  else
    switches_add_arguments(arguments, OPTION, "true");
}

static void preload(char **arguments) {
  const void *inside = runtime_symbol("enif_alloc");
  if (!inside) return;
  runtime_name_vm("Erlang", inside);
  const char *name = release_name();
  unsigned long release = strtoul(name, NULL, 10);
  if (release < OLDEST_TRIED || release > NEWEST_TRIED)
    switches_report_untried("Erlang/OTP", name, "OTP 25 to 29");
  struct request request = read_request(arguments);
  if (request.has_frame_pointers && release >= OLDEST_TRIED) host_trust_frame_pointers();
  if (switches_were_added())
    switches_report_added("+JPperf true");
  else if (request.has_option)
    code_map_note_silence("Erlang has announced no code, so its functions have no names. Leave out "
                          "your +JPperf, or give +JPperf true.",
                          NULL);
  else
    add_switch(arguments, inside, request);
}

static const struct host erlang_host = {"erlang", .preload = preload};
HOST(erlang_host);
