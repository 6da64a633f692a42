#include "vm-plugin/hosts/hotspot/layout.h"

#include "protocol/base/buffer.h"
#include "vm-plugin/kit/exports.h"

#include <stdio.h>

enum { FIRST_WITH_VIRTUAL_THREADS = 19 };

/* One of the JVM's tables. Further exports say where an entry has each of its columns. */
struct table {
  const char *first;
  uint64_t stride, type, name, size, is_static, offset, address, field_type;
};

static uint64_t exported(const struct runtime_library *library, const char *table,
                         const char *suffix) {
  char name[64];
  (void)snprintf(name, sizeof name, "gHotSpotVM%s%s", table, suffix);
  const uint64_t *value = (const uint64_t *)exports_find_in(library, name);
  return value ? *value : 0;
}

static struct table table_of(const struct runtime_library *library, const char *name) {
  return (struct table){.first = (const char *)exported(library, name, "s"),
                        .stride = exported(library, name, "EntryArrayStride"),
                        .type = exported(library, name, "EntryTypeNameOffset"),
                        .name = exported(library, name, "EntryFieldNameOffset"),
                        .size = exported(library, name, "EntrySizeOffset"),
                        .is_static = exported(library, name, "EntryIsStaticOffset"),
                        .offset = exported(library, name, "EntryOffsetOffset"),
                        .address = exported(library, name, "EntryAddressOffset"),
                        .field_type = exported(library, name, "EntryTypeStringOffset")};
}

static uint64_t word_at(const char *entry, uint64_t column) {
  return *(const uint64_t *)(entry + column);
}

static const char *string_at(const char *entry, uint64_t column) {
  return (const char *)word_at(entry, column);
}

#define FOR_ENTRIES(entry, table)                                                                  \
  for (const char *(entry) = (table)->first;                                                       \
       (entry) && (table)->stride && string_at(entry, (table)->type); (entry) += (table)->stride)

static uint64_t size_of(const struct table *types, const char *type) {
  FOR_ENTRIES(entry, types)
  if (strcmp(string_at(entry, types->type), type) == 0) return word_at(entry, types->size);
  return 0;
}

/* A pointer's type, or a field with none, is not in the table. */
static uint8_t field_size(const struct table *types, const char *type) {
  if (type && strncmp(type, "volatile ", strlen("volatile ")) == 0) type += strlen("volatile ");
  if (type && strcmp(type, "signed char") == 0) return 1;
  uint64_t size = type ? size_of(types, type) : 0;
  return size && size < sizeof size ? (uint8_t)size : sizeof size;
}

static struct field field_named(const struct table *fields, const struct table *types,
                                const char *name) {
  FOR_ENTRIES(entry, fields) {
    const char *type = string_at(entry, fields->type);
    size_t length = strlen(type);
    if (strncmp(name, type, length) != 0 || strncmp(name + length, "::", 2) != 0 ||
        strcmp(name + length + 2, string_at(entry, fields->name)) != 0)
      continue;
    bool is_static = *(const int32_t *)(entry + fields->is_static);
    return (struct field){word_at(entry, is_static ? fields->address : fields->offset),
                          field_size(types, string_at(entry, fields->field_type))};
  }
  return (struct field){0};
}

static void find_variable(void *context, const char *name, uint64_t start, uint64_t size) {
#define CHUNK "_ZN26jdk_internal_vm_StackChunk"
  static const struct {
    uint64_t *address;
    const char *name;
  } wanted[] = {
      {&hotspot.variables.tells_of_yields,
       "_ZN27JvmtiVTMSTransitionDisabler25_VTMS_notify_jvmti_eventsE"},
      {&hotspot.variables.resumer_return, "_ZN17ContinuationEntry10_return_pcE"},
      {&hotspot.variables.first_chunk, "_ZN28jdk_internal_vm_Continuation12_tail_offsetE"},
      {&hotspot.variables.next_chunk, CHUNK "14_parent_offsetE"},
      {&hotspot.variables.chunk_continuation, CHUNK "12_cont_offsetE"},
      {&hotspot.variables.chunk_stack, "_ZN23InstanceStackChunkKlass16_offset_of_stackE"},
      {&hotspot.variables.chunk_sp, CHUNK "10_sp_offsetE"},
      {&hotspot.variables.chunk_end, CHUNK "14_bottom_offsetE"}};
  (void)context;
  for (size_t i = 0; size <= sizeof(void *) && i < sizeof wanted / sizeof *wanted; i++)
    if (strcmp(name, wanted[i].name) == 0) *wanted[i].address = start;
}

#define WANTED_FIELD(member, is_needed, name, other_name)                                          \
  {&hotspot.member, is_needed, name, other_name},
#define WANTED_SIZE(member, type) {&hotspot.member, type},

const char *layout_read(const struct runtime_library *library) {
  static const struct wanted_field {
    struct field *field;
    bool is_needed;
    const char *name, *other_name;
  } wanted_fields[] = {LAYOUT_FIELDS(WANTED_FIELD){0}};
  static const struct wanted_size {
    uint64_t *size;
    const char *type;
  } wanted_sizes[] = {LAYOUT_SIZES(WANTED_SIZE){0}};

  struct table fields = table_of(library, "Struct"), types = table_of(library, "Type");
  for (const struct wanted_field *wanted = wanted_fields; wanted->field; wanted++) {
    *wanted->field = field_named(&fields, &types, wanted->name);
    if (!wanted->field->size) *wanted->field = field_named(&fields, &types, wanted->other_name);
    if (!wanted->field->size && wanted->is_needed) return wanted->name;
  }
  for (const struct wanted_size *wanted = wanted_sizes; wanted->size; wanted++) {
    *wanted->size = size_of(&types, wanted->type);
    if (!*wanted->size) return wanted->type;
  }
  if (field_of(0, hotspot.version) >= FIRST_WITH_VIRTUAL_THREADS)
    runtime_each_variable(library, find_variable, NULL);
  hotspot.has_short_references = layout_option("UseCompressedOops");
  hotspot.moves_concurrently[0] = layout_option("UseZGC");
  hotspot.moves_concurrently[1] = layout_option("UseShenandoahGC");
  hotspot.is_known = true;
  return NULL;
}

void *layout_option(const char *name) {
  uint64_t flag = field_of(0, hotspot.flags);
  for (int64_t left = field_of(0, hotspot.flag_count); left > 0; left--, flag += hotspot.flag_size)
    if (text_equals(text_of((const char *)field_of(flag, hotspot.flag_name)), text_of(name)))
      return (void *)field_of(flag, hotspot.flag_address);
  return NULL;
}
