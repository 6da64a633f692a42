/* A compiled trace, as the recorder copied it. It came from another process: only what is said here
 * has been checked, so an operand or an entry of a snapshot may refer to anything. */
#pragma once

#include "protocol/base/buffer.h"
#include "vm-plugin/hosts/luajit/ir.h"

struct compiled_trace {
  struct text code; /* as it was before any side trace was attached, unless we came later */
  uint64_t address;
  uint32_t loop_offset; /* 0 if it has no loop; less than the size of the code */
  uint16_t number;
  bool is_narrow; /* the VM was built without GC64 */

  const struct lj_ir *ir;    /* the first is that of the reference `ir_start` */
  uint32_t ir_start, ir_end; /* ir_start <= IR_BIAS < ir_end <= 65536 */
  const uint8_t *ir_modes;   /* by operation, for all 256 */

  /* At least one. Their `first_ir` ascend from IR_BIAS to `ir_end`, and the entries and the place
   * of each lie within the map. */
  const struct lj_snapshot *snapshots;
  uint32_t snapshot_count;
  const uint32_t *map;
};

/* A NOP for a reference that the trace does not have. */
static inline const struct lj_ir *trace_ir(const struct compiled_trace *trace, uint32_t reference) {
  static const struct lj_ir nothing = {.operation = IR_NOP, .reg = UINT8_MAX};
  bool is_inside = reference >= trace->ir_start && reference < trace->ir_end;
  return is_inside ? &trace->ir[reference - trace->ir_start] : &nothing;
}

/* The first reference with that operation, or `ir_end`. */
static inline uint32_t trace_find(const struct compiled_trace *trace, enum ir_operation operation) {
  uint32_t reference = IR_BIAS + 1;
  while (reference < trace->ir_end && trace_ir(trace, reference)->operation != operation)
    reference++;
  return reference;
}

static inline bool ir_type_is_float(unsigned type) {
  return (type & IR_TYPE) == IR_TYPE_FLOAT || (type & IR_TYPE) == IR_TYPE_DOUBLE;
}

static inline uint64_t trace_snapshot_place(const struct compiled_trace *trace, unsigned index) {
  return snapshot_place(trace->snapshots[index], trace->map, trace->is_narrow);
}
