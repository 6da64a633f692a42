/* PHP: has opcache's JIT write a jitdump. Turning the JIT on is left to the user, since a profile
 * of it would not be one of the program as it runs. */
#include "vm-plugin/kit/host.h"
#include "protocol/base/clock.h"
#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/runtime.h"
#include "vm-plugin/kit/vm_switches.h"

#include <fnmatch.h>

#define SETTING "opcache.jit_debug="
#define JITDUMP "32"
#define NOTABLE_CPU (100 * MILLISECOND)

enum { FIRST_UNTRIED = 80600 }; /* as from php_version_id */

static bool is_watching, has_told;

static bool has_setting(char **arguments) {
  for (; *arguments; arguments++)
    if (strstr(*arguments, SETTING)) return true;
  return false;
}

/* php, php8.2, php-cgi, php-fpm8.2 and their like. A program that embeds PHP has other options. */
static bool takes_settings(const char *program) {
  return fnmatch("?(zts-)php*([0-9.])?(-cgi|-fpm|-zts|dbg)*([0-9.])", program, FNM_EXTMATCH) == 0 &&
         !runtime_symbol("php_embed_init");
}

/* The setting is a set of bits, and others of them print listings. Before 8.3 this is 0. */
static unsigned release(void) {
  unsigned (*version_id)(void) = (unsigned (*)(void))runtime_symbol("php_version_id");
  return version_id ? version_id() : 0;
}

static void preload(char **arguments) {
  const char *program = basename(process_program);
  if (!strstr(program, "php")) return;
  const void *inside = runtime_symbol("php_module_startup");
  if (!inside) return;
  runtime_name_vm("PHP", inside);
  is_watching = switches_were_added();
  if (is_watching) switches_report_added("-d " SETTING JITDUMP);
  if (is_watching || has_setting(arguments)) return;
  if (takes_settings(program) && release() < FIRST_UNTRIED)
    switches_add_arguments(arguments, "-d", SETTING JITDUMP);
  else
    switches_report_not_added(
        "%s is no command of PHP 8.5 or earlier, and might refuse. To try it, set "
        "%s in php.ini",
        program, SETTING JITDUMP);
}

static void upkeep(bool is_last) {
  (void)is_last;
  if (!is_watching) return;
  if (code_map_has_code()) {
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
