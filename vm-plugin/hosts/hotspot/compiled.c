#include "vm-plugin/hosts/hotspot/compiled.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/hotspot/code_cache.h"
#include "vm-plugin/hosts/hotspot/methods.h"
#include "vm-plugin/hosts/hotspot/names.h"
#include "vm-plugin/hosts/hotspot/scopes.h"
#include "vm-plugin/hosts/hotspot/stack.h"
#include "vm-plugin/hosts/hotspot/work.h"

#include <inttypes.h>

enum { TIER_C2 = 4, STATE_IN_USE = 0 };

static struct map ids_by_address; /* under LOCK_HOSTS */

/* With the tier and number that -XX:+PrintCompilation shows: "C1 tier 3: Work.heavy (OSR, #712)".
 */
static void add_tier(struct buffer *name, const struct blob *blob) {
  int64_t tier = field_of(blob->address, hotspot.code_tier);
  if (tier <= 0 || tier >= TIER_C2)
    buffer_add_string(name, tier <= 0 ? "wrapper: " : "C2: ");
  else
    buffer_format(name, "C1 tier %" PRId64 ": ", tier);
}

static void add_number(struct buffer *name, const struct blob *blob) {
  bool is_from_loop = field_of(blob->address, hotspot.code_entry_index) >= 0;
  buffer_format(name, " (%s#%" PRIu64 ")", is_from_loop ? "OSR, " : "", blob->number);
}

static void add_regions(struct code_writer *writer, const struct blob *blob, uint32_t size,
                        struct compiled_method *compiled) {
  compiled->stubs = (uint32_t)minimum(blob->stubs - blob->code, size);
  compiled->body = (uint32_t)minimum(minus(blob->frame_complete, blob->code), compiled->stubs);
  uint32_t entry = (uint32_t)minimum(blob->entry - blob->code, compiled->body);
  if (entry) code_writer_add_region(writer, 0, VMSCOPE_REGION_PROLOG, "inline cache check");
  if (entry < compiled->body) code_writer_add_region(writer, entry, VMSCOPE_REGION_PROLOG, "");
  code_writer_add_region(writer, compiled->body, REGION_UNDIVIDED, "");
  if (compiled->stubs > compiled->body && compiled->stubs < size)
    code_writer_add_region(writer, compiled->stubs, VMSCOPE_REGION_EXIT, "stubs");
}

/* JVMTI has one id for all the wrappers of method handles' calls, and so gives them one name. They
 * are the methods without a frame. */
static struct text name_of_wrapper(const struct blob *blob, char *room) {
  if (blob->frame_size) return (struct text){0};
  struct memory memory;
  memory_begin(&memory, NULL);
  return method_own_name(&memory, field_of(blob->address, hotspot.code_method), room);
}

static void report(jvmti tool, struct compiled_method compiled, uint32_t size) {
  struct blob blob = {0};
  bool is_known = hotspot.is_known && blob_find(compiled.code, &blob) && blob.number &&
                  blob.code == compiled.code;
  struct reported_code *reported = &hotspot_reported[blob.number % REPORTED_NUMBERS];
  if (is_known && reported->number == blob.number) return; /* it was compiled as the agent began */

  struct code_writer writer = {0};
  struct buffer name = {0};
  char room[METHOD_TEXT_MAX];
  if (is_known) {
    compiled.own_name = name_of_wrapper(&blob, room);
    add_regions(&writer, &blob, size, &compiled);
    add_tier(&name, &blob);
  }
  struct record_code fixed = {.id = is_known ? blob_code_id(&blob) : 0,
                              .address = compiled.code,
                              .begins = scopes_describe(tool, &compiled, &writer, &name),
                              .category = CATEGORY_JIT};
  if (is_known) add_number(&name, &blob);
  uint64_t id = code_report(&writer, fixed, buffer_text(&name), code_bytes(compiled.code, size));
  if (id && is_known) {
    reported->sightings = 0;
    reported->number = (uint32_t)blob.number;
  }
  lock(LOCK_HOSTS);
  if (id) map_put(&ids_by_address, compiled.code, id);
  unlock(LOCK_HOSTS);
  buffer_free(&name);
  code_writer_free(&writer);
}

void compiled_on_load(jvmti tool, jmethod method, int32_t size, const void *code, int32_t count,
                      const void *map, const struct jvmti_compilation *compilation) {
  (void)count, (void)map;
  if (sandbox_keeps_us_out() || size <= 0 || size > CODE_MAX_SIZE) return;
  uint64_t begun = work_begin();
  report(tool,
         (struct compiled_method){method, (uintptr_t)code, 0, (uint32_t)size, compilation, {0}},
         (uint32_t)size);
  work_end(begun);
}

void compiled_on_unload(jvmti tool, jmethod method, const void *code) {
  (void)tool, (void)method;
  if (sandbox_keeps_us_out()) return;
  lock(LOCK_HOSTS);
  uint64_t id = map_get(&ids_by_address, (uintptr_t)code);
  map_remove(&ids_by_address, (uintptr_t)code);
  unlock(LOCK_HOSTS);
  if (id) vmscope_code_remove(id);
}

/* Code that is no longer entered has a jump written over its prolog, which its samples never ran.
 */
static void copy_again(const struct record *message) {
  const struct sighting *sighting = (const struct sighting *)message;
  struct blob blob;
  if (blob_find(sighting->code, &blob) && blob.number == sighting->number &&
      field_of(blob.address, hotspot.code_state) == STATE_IN_USE)
    vmscope_code_change(blob_code_id(&blob));
}

void compiled_refresh(void) { queue_drain(&hotspot_sightings, copy_again); }
