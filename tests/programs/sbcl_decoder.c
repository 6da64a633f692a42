/* Lets a Lisp program ask what the SBCL host makes of the code at an address. It is linked with the
 * host's objects, and stands in for the part that writes the records. */
#include "vm-plugin/hosts/sbcl/reports.h"
#include "vm-plugin/hosts/sbcl/snapshot.h"
#include "vm-plugin/hosts/sbcl/source.h"

__attribute__((visibility("default"))) const char *decode(uint64_t address);

static struct buffer answer;

/* A list of whether it is vague, its lambdas, and its locations with their forms. */
void component_describe(const struct component *component, bool with_code,
                        struct code_writer *writer) {
  (void)with_code, (void)writer;
  struct lisp_source source;
  lisp_source_open(&source, component);
  buffer_format(&answer, "(%s (", component->lacks_debug_info ? "t" : "nil");
  const struct lambda *lambdas = (const struct lambda *)component->lambdas.data;
  for (size_t i = 0; i < ITEM_COUNT(component->lambdas, struct lambda); i++)
    buffer_format(&answer, "(%u %u %u)", lambdas[i].offset, lambdas[i].start, lambdas[i].elsewhere);
  buffer_add_string(&answer, ") (");
  const struct location *locations = (const struct location *)component->locations.data;
  for (size_t i = 0; i < ITEM_COUNT(component->locations, struct location); i++) {
    struct site site = lisp_source_find(&source, locations[i].top_form, locations[i].form);
    buffer_format(&answer, "(%u %u %u %u %u)", locations[i].offset, locations[i].top_form,
                  locations[i].form, site.is_exact ? site.start : 0, site.is_exact ? site.end : 0);
  }
  buffer_add_string(&answer, "))");
  lisp_source_close(&source);
}

/* Empty if there is no code object there. */
const char *decode(uint64_t address) {
  static struct snapshot_scratch scratch;
  struct memory memory;
  struct code_object code;
  memory_begin(&memory, NULL);
  buffer_reset(&answer);
  if (!sbcl.is_present && !sbcl_find()) return "";
  if (heap_is_known(&memory) && code_find(&memory, address, &code)) {
    snapshot_forget(code_id(&code));
    snapshot_code(&(struct snapshot_taker){&memory, 0, &scratch, true}, &code);
    reports_catch_up();
  }
  return buffer_string(&answer);
}
