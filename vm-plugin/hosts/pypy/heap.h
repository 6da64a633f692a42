/* Reads PyPy's heap from outside the interpreter. The collector may be moving or unmapping what we
 * read, so the kernel makes every copy, and the caller checks what it gets. Under LOCK_UPKEEP. */
#ifndef HOSTS_PYPY_HEAP_H
#define HOSTS_PYPY_HEAP_H

#include "protocol/base/buffer.h"
#include "vm-plugin/hosts/pypy/layout.h"

/* The reader, or NULL if the process has no descriptors to spare. It is open until heap_close,
 * which must come before the lock is released. */
struct memory *heap_open(void);
void heap_close(void);

/* Replaces each address with the word at that address plus `offset`; 0 stays 0, and so becomes
 * what cannot be read. It takes far fewer system calls than reading each. */
void heap_gather(struct memory *heap, uint64_t *addresses, size_t count, uint64_t offset);

/* Appends a string's bytes. */
bool heap_add_string(struct memory *heap, uint64_t string, struct buffer *bytes);

/* The address of an array's item, or 0 if it has no such item. */
uint64_t heap_item(struct memory *heap, uint64_t array, int64_t index, size_t item_size);

#endif
