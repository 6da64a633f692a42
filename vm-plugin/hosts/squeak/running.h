/* Finds what Cog was running when it was interrupted: the method, if that has no frame, and then
 * the innermost frame. Safe in a signal handler, while Cog is not moving objects or code. */
#pragma once

#include "vm-plugin/hosts/squeak/senders.h"

/* Whether that is the stack pointer of the VM's thread, in its C code. */
bool cog_is_c_stack(uint64_t stack_pointer);

/* What the register in which the interpreter keeps its frame holds, or 0. */
uint64_t cog_frame_register(const struct registers *registers);

/* What the C frames before the anchor show. Generated code may also call a primitive directly. */
enum primitive_stage { PRIMITIVE_NOT_SEEN, PRIMITIVE_RUNNING, PRIMITIVE_OVER };

/* Both add the anchor and the whole Smalltalk stack. They return false if they named no method. */
bool cog_add_generated(struct walk *walk, struct frame anchor, enum primitive_stage primitive);
bool cog_add_interpreted(struct walk *walk, struct frame anchor, enum primitive_stage primitive);
