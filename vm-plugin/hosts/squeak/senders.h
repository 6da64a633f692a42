/* Adds the Smalltalk stack to a sample, innermost first. Safe in a signal handler. Call these only
 * while the VM is not moving objects. Where a stack cannot be followed it is marked as cut. */
#ifndef HOSTS_SQUEAK_SENDERS_H
#define HOSTS_SQUEAK_SENDERS_H

#include "vm-plugin/kit/frames.h"

/* The interpreter's, from its active context. Returns false, having added nothing, if it cannot
 * name the first method. */
bool senders_add_active(struct walk *walk);

/* Cog's innermost frame that is whole, or 0, for a thread in generated code with these registers.
 */
uint64_t senders_cog_frame(struct walk *walk, const struct registers *registers);

/* Whether the frame is of the compiled method that holds `address`. If not, that code has made no
 * frame, or not yet, and the frame is its sender's. */
bool senders_frame_runs(struct walk *walk, uint64_t frame, uint64_t address);

void senders_add_frames(struct walk *walk, uint64_t frame);

#endif
