/* Keeps the reported code in step with the codemap. Under LOCK_UPKEEP.
 *
 * PyPy tells nobody when it frees code, and its compile hook may be off or miss a block. So the
 * codemap is read through now and then. A block that was sampled is reported at once, as of its
 * first sample; the others as time allows. */
#ifndef HOSTS_PYPY_BLOCKS_H
#define HOSTS_PYPY_BLOCKS_H

#include "vm-plugin/hosts/pypy/report.h"
#include "vm-plugin/hosts/pypy/requests.h"

/* From the compile hook: the block that holds `address` was made at `time`. */
void pypy_blocks_compiled(uint64_t address, uint64_t time, const struct compilation *compilation);

/* Spends about `allowance` nanoseconds on blocks that nobody has asked for. `is_thorough` reads the
 * codemap now, and does not wait for the compile hook to describe the newest blocks. */
void pypy_blocks_update(const struct block_request *requests, size_t count, uint64_t allowance,
                        bool is_thorough);

#endif
