/* PHP: has opcache's JIT write a jitdump. Turning the JIT on is left to the user, since a profile
 * of it would not be one of the program as it runs. */
#include "vm-plugin/host.h"

#include "protocol/base/clock.h"
#include "vm-plugin/code/announced.h"
#include "vm-plugin/code/switches.h"
#include "vm-plugin/output/standing.h"
#include "vm-plugin/process.h"

#define SETTING "opcache.jit_debug="
#define JITDUMP "32"
#define NOTABLE_CPU (100 * MILLISECOND)

static bool is_watching, has_told;

static bool has_setting(char **arguments) {
  for (; *arguments; arguments++)
    if (strstr(*arguments, SETTING)) return true;
  return false;
}

static void preload(char **arguments) {
  /* A server that embeds PHP does not take its options. */
  if (strncmp(basename(process_program), "php", 3) != 0) return;
  const void *inside = switches_find("php_module_startup");
  if (!inside) return;
  switches_name_vm("PHP", inside);
  is_watching = switches_were_added();
  if (is_watching)
    switches_tell("-d " SETTING JITDUMP);
  else if (!has_setting(arguments))
    switches_add_arguments(arguments, "-d", SETTING JITDUMP);
}

static void upkeep(bool is_last) {
  (void)is_last;
  if (!is_watching) return;
  if (announced_any()) {
    is_watching = false;
    if (has_told) report_note("php jit", "");
  } else if (!has_told && clock_read(CLOCK_PROCESS_CPUTIME_ID) > NOTABLE_CPU) {
    has_told = true;
    report_note("php jit", "PHP's JIT is off, so PHP functions have no names. To turn it on, give "
                           "php: -d opcache.enable_cli=1 -d opcache.jit=tracing "
                           "-d opcache.jit_buffer_size=64M");
  }
}

static const struct host php_host = {"php", .preload = preload, .upkeep = upkeep};
HOST(php_host);
