/* What the instructions of generated code show about its frames. Safe in a signal handler. */
#ifndef VM_PLUGIN_MACHINE_FRAMES_H
#define VM_PLUGIN_MACHINE_FRAMES_H

#include "protocol/base/cursor.h"
#include "vm-plugin/machine/memory.h"

/* What a frame pointer points to. */
struct frame_link {
  uint64_t caller, return_address;
};

/* Whether code sets up a frame pointer near its start. */
bool machine_makes_frame(struct text code);

bool machine_is_return_address(struct memory *memory, uint64_t address);

/* Where an interrupted function has its return address, if it has no frame at this moment: before
 * its prolog, after its epilog, or at all. Else 0. `is_often_frameless` lowers the proof needed. */
uint64_t machine_frameless_return(struct memory *memory, uint64_t pc, uint64_t sp,
                                  bool is_often_frameless);

#endif
