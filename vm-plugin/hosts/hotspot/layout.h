/* Where HotSpot keeps things. The JVM exports tables of its own offsets and addresses for
 * debuggers, so all is looked up by name, and a release that lacks a name is not read at all. */
#pragma once

#include "vm-plugin/kit/runtime.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct field {
  uint64_t at;  /* its offset, or for a static field its address */
  uint8_t size; /* 0 if this release has no such field */
};

/* X(member, is it needed, its name, its other name in some releases) */
#define LAYOUT_FIELDS(X)                                                                           \
  X(version, true, "Abstract_VM_Version::_vm_major_version", "")                                   \
  X(flags, true, "JVMFlag::flags", "")                                                             \
  X(flag_count, true, "JVMFlag::numFlags", "")                                                     \
  X(flag_name, true, "JVMFlag::_name", "")                                                         \
  X(flag_address, true, "JVMFlag::_addr", "")                                                      \
  X(java_heap, true, "Universe::_collectedHeap", "")                                               \
  X(collections, true, "CollectedHeap::_total_collections", "")                                    \
  X(reference_base, false, "CompressedOops::_base", "CompressedOops::_narrow_oop._base")           \
  X(reference_shift, false, "CompressedOops::_shift", "CompressedOops::_narrow_oop._shift")        \
  X(cache_start, true, "CodeCache::_low_bound", "")                                                \
  X(cache_end, true, "CodeCache::_high_bound", "")                                                 \
  X(heaps, true, "CodeCache::_heaps", "")                                                          \
  X(array_length, true, "GrowableArrayBase::_len", "GenericGrowableArray::_len")                   \
  X(array_data, true, "GrowableArray<int>::_data", "")                                             \
  X(heap_memory, true, "CodeHeap::_memory", "")                                                    \
  X(heap_map, true, "CodeHeap::_segmap", "")                                                       \
  X(heap_shift, true, "CodeHeap::_log2_segment_size", "")                                          \
  X(space_start, true, "VirtualSpace::_low", "")                                                   \
  X(space_end, true, "VirtualSpace::_high", "")                                                    \
  X(block_is_used, true, "HeapBlock::Header::_used", "")                                           \
  X(blob_size, true, "CodeBlob::_size", "")                                                        \
  X(blob_header_size, true, "CodeBlob::_header_size", "")                                          \
  X(blob_code, true, "CodeBlob::_code_begin", "CodeBlob::_code_offset")                            \
  X(blob_frame_size, true, "CodeBlob::_frame_size", "")                                            \
  X(blob_frame_complete, true, "CodeBlob::_frame_complete_offset", "")                             \
  X(code_method, true, "nmethod::_method", "CompiledMethod::_method")                              \
  X(code_number, true, "nmethod::_compile_id", "")                                                 \
  X(code_tier, true, "nmethod::_comp_level", "")                                                   \
  X(code_state, true, "nmethod::_state", "")                                                       \
  X(code_entry_index, true, "nmethod::_entry_bci", "")                                             \
  X(code_entry, true, "nmethod::_verified_entry_point", "nmethod::_verified_entry_offset")         \
  X(code_stubs, true, "nmethod::_stub_offset", "")                                                 \
  X(code_saved_pc, true, "nmethod::_orig_pc_offset", "")                                           \
  X(interpreter, true, "AbstractInterpreter::_code", "")                                           \
  X(queue_start, true, "StubQueue::_stub_buffer", "")                                              \
  X(queue_size, true, "StubQueue::_queue_end", "")                                                 \
  X(codelet_size, true, "InterpreterCodelet::_size", "")                                           \
  X(codelet_name, true, "InterpreterCodelet::_description", "")                                    \
  X(call_stub_return, true, "StubRoutines::_call_stub_return_address", "")                         \
  X(method_body, true, "Method::_constMethod", "")                                                 \
  X(body_pool, true, "ConstMethod::_constants", "")                                                \
  X(body_flags, true, "ConstMethod::_flags", "ConstMethod::_flags._flags")                         \
  X(body_code_size, true, "ConstMethod::_code_size", "")                                           \
  X(body_name, true, "ConstMethod::_name_index", "")                                               \
  X(body_signature, true, "ConstMethod::_signature_index", "")                                     \
  X(pool_class, true, "ConstantPool::_pool_holder", "")                                            \
  X(pool_file, false, "ConstantPool::_source_file_name_index", "")                                 \
  X(class_file, false, "InstanceKlass::_source_file_name_index", "")                               \
  X(class_name, true, "Klass::_name", "")                                                          \
  X(symbol_length, true, "Symbol::_length", "")                                                    \
  X(symbol_text, true, "Symbol::_body", "")                                                        \
  X(thread_system, true, "Thread::_osthread", "JavaThread::_osthread")                             \
  X(thread_state, true, "JavaThread::_thread_state", "")                                           \
  X(thread_id, true, "OSThread::_thread_id", "")                                                   \
  X(thread_stack_end, true, "JavaThread::_stack_base", "Thread::_stack_base")                      \
  X(thread_stack_size, true, "JavaThread::_stack_size", "Thread::_stack_size")                     \
  X(thread_anchor, true, "JavaThread::_anchor", "")                                                \
  X(anchor_sp, true, "JavaFrameAnchor::_last_Java_sp", "")                                         \
  X(anchor_fp, true, "JavaFrameAnchor::_last_Java_fp", "")                                         \
  X(anchor_pc, true, "JavaFrameAnchor::_last_Java_pc", "")

/* X(member, the type whose size it is) */
#define LAYOUT_SIZES(X)                                                                            \
  X(flag_size, "JVMFlag")                                                                          \
  X(block_size, "HeapBlock")                                                                       \
  X(plain_blob_size, "CodeBlob")                                                                   \
  X(nmethod_size, "nmethod")                                                                       \
  X(codelet_header_size, "InterpreterCodelet")                                                     \
  X(method_size, "Method")                                                                         \
  X(body_size, "ConstMethod")                                                                      \
  X(pool_size, "ConstantPool")

/* The addresses of variables that only the library's symbol table has, for virtual threads. Any may
 * be 0. The file may not be the one that was loaded, so they need guarded reads. */
struct private_variables {
  uint64_t tells_of_yields; /* a bool */
  uint64_t resumer_return;  /* where a virtual thread returns to its carrier */
  /* Each holds the offset of a field of a Java object. */
  uint64_t first_chunk, next_chunk, chunk_continuation, chunk_stack, chunk_sp, chunk_end;
};

#define LAYOUT_FIELD(member, ...) struct field member;
#define LAYOUT_SIZE(member, type) uint64_t member;

extern struct layout {
  LAYOUT_FIELDS(LAYOUT_FIELD)
  LAYOUT_SIZES(LAYOUT_SIZE)
  struct private_variables variables;
  const bool *has_short_references, *moves_concurrently[2]; /* options; NULL if there is none */
  uint64_t library_start, library_end;                      /* of libjvm */
  uint64_t launcher_start, launcher_end; /* of libjli, if the JVM was started through that */
  uint64_t loaded_by;                    /* a time before it made any code */
  _Atomic bool is_known;                 /* nothing above changes once this is set */
} hotspot;

static inline bool is_in_libjvm(uint64_t address) {
  return address >= hotspot.library_start && address < hotspot.library_end;
}

/* Reads the library's tables. Returns NULL, or else the name of the first thing that they lack. */
const char *layout_read(const struct runtime_library *library);

/* The address of the value of an -XX option, or NULL. */
void *layout_option(const char *name);

/* A field of memory that is known to be there. For a static field, `object` is 0. */
static inline int64_t field_of(uint64_t object, struct field field) {
  const void *at = (const void *)(object + field.at);
  switch (field.size) {
  case 1: return *(const volatile int8_t *)at;
  case 2: return *(const volatile int16_t *)at;
  case 4: return *(const volatile int32_t *)at;
  case 8: return *(const volatile int64_t *)at;
  default: return 0;
  }
}
