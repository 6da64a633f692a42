/* PHP: has opcache's JIT write a jitdump. Turning the JIT on is left to the user, since a profile
 * of it would not be one of the program as it runs. */
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/runtime.h"
#include "vm-plugin/kit/vm_switches.h"

#include <fnmatch.h>
#include <stdlib.h>

#define NAME "opcache.jit_debug"
#define SETTING NAME "="
#define JITDUMP "32"
/* PHP expands this to what its ini files have set, or else to the environment variable of that
 * name. The space tells our value there from the user's. */
#define SWITCH SETTING "${" NAME "}"
#define OUR_VALUE " " JITDUMP
#define HEADER "X-Powered-By: PHP/"
#define TURN_ON                                                                                    \
  "so PHP functions have no names. To turn it on, give php: -d opcache.enable_cli=1 "              \
  "-d opcache.jit=tracing -d opcache.jit_buffer_size=64M"

/* From 8.4 on the JIT has a buffer by default, and announces its own stubs even while it is off. */
#define ONLY_STUBS                                                                                 \
  "PHP's JIT is off or has compiled nothing, " TURN_ON ". Even then it skips code from -r, eval "  \
  "or standard input, and files that are less than 2 s old."

/* As from switches_release_of. */
enum { FIRST_WITH_JIT = 800, OLDEST_TRIED = 802, NEWEST_TRIED = 805 };

/* php-fpm reloads by running its arguments again, with ours among them. */
static bool has_setting(char **arguments) {
  for (; *arguments; arguments++)
    if (strstr(*arguments, SETTING) && strcmp(*arguments, SWITCH) != 0) return true;
  return false;
}

/* php, php8.2, php-cgi, php-fpm8.2 and their like. A program that embeds PHP has other options. */
static bool takes_settings(const char *program) {
  return fnmatch("?(zts-)php*([0-9.])?(-cgi|-fpm|-zts|dbg)*([0-9.])", program, FNM_EXTMATCH) == 0 &&
         !runtime_symbol("php_embed_init");
}

/* Before 8.3 no function gives it, but every release holds it in a header for HTTP. */
static const char *release_name(const void *inside) {
  const char *(*version)(void) = (const char *(*)(void))runtime_symbol("php_version");
  if (version) return version();
  const char *header = switches_find_text(inside, HEADER);
  return header ? header + strlen(HEADER) : "of an unknown release";
}

/* The setting is a set of bits, and others of them print listings. So a release that may have
 * numbered them anew does not get it. */
static void add_switch(char **arguments, const char *program, unsigned long release) {
  if (release && release < FIRST_WITH_JIT)
    switches_report_not_added("PHP has no JIT before 8.0");
  else if (!takes_settings(program) || !release || release > NEWEST_TRIED)
    switches_report_not_added(
        "%s is no command of PHP 8.0 to 8.5, and might refuse. To try it, set %s in php.ini",
        program, SETTING JITDUMP);
  else
    switches_add_arguments(arguments, "-d", SWITCH);
}

static void leave_to_user(void) {
  code_map_note_silence(
      "PHP's JIT is off, or your opcache.jit_debug has neither 16 nor 32 in it, " TURN_ON,
      ONLY_STUBS);
}

/* PHP has read its ini files, and its JIT has not yet opened a file. */
static int after_startup(void) {
  typedef int get_function(const char *name, char **value);
  get_function *get_setting = (get_function *)runtime_symbol("cfg_get_string");
  char *value = NULL;
  unsetenv(NAME);
  if (get_setting) get_setting(NAME, &value);
  if (value && strcmp(value, OUR_VALUE) != 0) {
    switches_remove_files();
    leave_to_user();
  } else {
    switches_report_added("-d " SETTING JITDUMP);
    code_map_note_silence("PHP's JIT is off, " TURN_ON, ONLY_STUBS);
  }
  return 0;
}

/* Whoever sets this variable later calls what it held. */
static void await_startup(void) {
  int (**callback)(void) = (int (**)(void))runtime_symbol("zend_post_startup_cb");
  if (callback && setenv(NAME, OUR_VALUE, true) == 0) *callback = after_startup;
}

static void preload(char **arguments) {
  const void *inside = runtime_symbol("php_module_startup");
  if (!inside) return;
  runtime_name_vm("PHP", inside);
  const char *name = release_name(inside);
  unsigned long release = switches_release_of(name);
  if (release < OLDEST_TRIED || release > NEWEST_TRIED)
    switches_report_untried("PHP", name, "PHP 8.2 to 8.5");
  if (switches_were_added())
    await_startup();
  else if (has_setting(arguments))
    leave_to_user();
  else
    add_switch(arguments, basename(process_program), release);
}

static const struct host php_host = {"php", .preload = preload};
HOST(php_host);
