/* The public ways to report code: checks what a VM's author passes, and turns it into records. */
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/hash.h"
#include "protocol/base/sandbox.h"
#include "protocol/primitives/recording.h"
#include "protocol/stream/code_record.h"
#include "vm-plugin/code/registry.h"
#include "vm-plugin/machine/memory.h"
#include "vm-plugin/stack/code_frames.h"

enum { NAME_MAX_SIZE = 4096, FRAME_MAX_SIZE = 1 << 30 };

static vmscope_status check_parts(const vmscope_code *code) {
  if ((code->region_count && !code->regions) || (code->line_count && !code->lines))
    return error_set(VMSCOPE_INVALID, "code '%s' has a count but no regions or lines", code->name);
  for (size_t i = 0; i < code->region_count; i++) {
    const vmscope_region *region = &code->regions[i];
    if (region->offset >= code->size || (i && region->offset <= region[-1].offset))
      return error_set(VMSCOPE_INVALID, "region %zu of code '%s' is out of order or range", i,
                       code->name);
    if (region->kind < VMSCOPE_REGION_PROLOG || region->kind > VMSCOPE_REGION_EXIT)
      return error_set(VMSCOPE_INVALID, "region %zu of code '%s' is of no known kind", i,
                       code->name);
  }
  for (size_t i = 0; i < code->line_count; i++)
    if (code->lines[i].offset >= code->size ||
        (i && code->lines[i].offset <= code->lines[i - 1].offset))
      return error_set(VMSCOPE_INVALID, "line %zu of code '%s' is out of order or range", i,
                       code->name);
  return VMSCOPE_OK;
}

static vmscope_status check_unwinding(const vmscope_code *code) {
  if (code->flags & ~(uint64_t)VMSCOPE_KEEPS_FRAME_POINTER)
    return error_set(VMSCOPE_INVALID, "code '%s' has a flag that is not known", code->name);
  if (!!code->flags + !!code->frame_count + !!code->eh_frame_size > 1)
    return error_set(VMSCOPE_INVALID, "code '%s' says in more than one way how it unwinds",
                     code->name);
  if ((code->frame_count && !code->frames) || code->eh_frame_size > CODE_MAX_SIZE ||
      (code->eh_frame_size && !memory_is_readable((uintptr_t)code->eh_frame, code->eh_frame_size)))
    return error_set(VMSCOPE_INVALID, "the frames or eh_frame of code '%s' cannot be read",
                     code->name);
  for (size_t i = 0; i < code->frame_count; i++) {
    const vmscope_frame *frame = &code->frames[i];
    if (frame->offset >= code->size || (i && frame->offset <= frame[-1].offset) ||
        frame->size > FRAME_MAX_SIZE || frame->saved_fp > frame->size)
      return error_set(VMSCOPE_INVALID, "frame %zu of code '%s' is out of order or range", i,
                       code->name);
  }
  return VMSCOPE_OK;
}

static vmscope_status check(const vmscope_code *code) {
  if (!code->name || !*code->name) return error_set(VMSCOPE_INVALID, "code needs a name");
  if (code->size == 0 || code->size > CODE_MAX_SIZE)
    return error_set(VMSCOPE_INVALID, "code '%s' must have 1 to %d bytes, not %zu", code->name,
                     CODE_MAX_SIZE, code->size);
  if (!memory_is_readable((uintptr_t)code->address, code->size))
    return error_set(VMSCOPE_INVALID, "the %zu bytes of code '%s' at %p cannot be read", code->size,
                     code->name, code->address);
  if (code->time > clock_now())
    return error_set(VMSCOPE_INVALID, "the time of code '%s' is in the future", code->name);
  return check_parts(code) ?: check_unwinding(code);
}

static struct text bounded(const char *name) {
  return name ? (struct text){name, strnlen(name, NAME_MAX_SIZE)} : text_of("");
}

static void describe(struct code_writer *writer, const vmscope_code *code, uint64_t id) {
  struct text name = bounded(code->name), file = bounded(code->file);
  uint64_t function =
      hash_bytes(hash_bytes(code->line, name.data, name.size), file.data, file.size);
  record_add_function(&writer->records,
                      (struct record_function){.id = function, .line = code->line}, name, file);
  for (size_t i = 0; i < code->region_count; i++)
    code_writer_add_region(writer, code->regions[i].offset, code->regions[i].kind, "");
  for (size_t i = 0; i < code->line_count; i++) {
    uint32_t line = code->lines[i].line;
    code_writer_add_frame(writer, (struct position){function, line, line});
    code_writer_end_span(writer, code->lines[i].offset);
  }
  struct record_code fixed = {.header.time = code->time ? code->time : clock_now(),
                              .id = id,
                              .parent = code->parent,
                              .address = (uintptr_t)code->address,
                              .begins = {function, code->line, code->line},
                              .category = CATEGORY_JIT};
  code_writer_finish(writer, fixed, name, (struct text){code->address, code->size});
}

/* `frames` is left NULL for code of which nothing is known. */
static vmscope_status read_unwinding(const vmscope_code *code, struct code_frames **frames) {
  struct text section = {code->eh_frame, code->eh_frame_size};
  struct text bytes = {code->address, code->size};
  if (section.size) {
    *frames = code_frames_from_eh_frame(section, (uintptr_t)section.data, (uintptr_t)bytes.data,
                                        bytes.size);
    return *frames ? VMSCOPE_OK
                   : error_set(VMSCOPE_INVALID, "the eh_frame of code '%s' has no FDE for it",
                               code->name);
  }
  *frames = code->frame_count ? code_frames_from_sizes(code->frames, code->frame_count)
            : code->flags     ? code_frames_with_frame_pointer()
                              : code_frames_from_prolog(bytes);
  return *frames || !(code->frame_count || code->flags) ? VMSCOPE_OK : error_no_memory();
}

vmscope_status vmscope_code_add(const vmscope_code *given, uint64_t *id) {
  if (!given || given->struct_size < offsetof(vmscope_code, file))
    return error_set(VMSCOPE_INVALID, "set struct_size to sizeof(vmscope_code)");
  if (sandbox_keeps_us_out()) {
    if (id) *id = registry_new_id();
    return VMSCOPE_OK;
  }
  vmscope_code code = {0};
  memcpy(&code, given, given->struct_size < sizeof code ? given->struct_size : sizeof code);
  struct code_frames *frames = NULL;
  vmscope_status status = check(&code) ?: read_unwinding(&code, &frames);
  if (status) return status;

  uint64_t new_id = registry_new_id();
  struct code_writer writer = {0};
  describe(&writer, &code, new_id);
  status = registry_add_with_frames(&writer.records, frames);
  code_writer_free(&writer);
  if (!status && id) *id = new_id;
  return status;
}

vmscope_status recording_code_add(const char *name, int64_t address, int64_t size, int64_t *id) {
  vmscope_code code = {.struct_size = sizeof code,
                       .name = name,
                       .address = (const void *)address,
                       .size = (size_t)size};
  return vmscope_code_add(&code, (uint64_t *)id);
}

vmscope_status recording_code_move(int64_t id, int64_t address) {
  return vmscope_code_move((uint64_t)id, (const void *)address);
}

vmscope_status recording_code_change(int64_t id) { return vmscope_code_change((uint64_t)id); }
vmscope_status recording_code_remove(int64_t id) { return vmscope_code_remove((uint64_t)id); }
