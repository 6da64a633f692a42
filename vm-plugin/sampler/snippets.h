/* Copies the code that a sample fell in, as protocol/stream/snippet.h describes. */
#pragma once

#include "vm-plugin/stack/walk.h"

/* For the finished walk of an interrupted thread, in its handler. Does nothing for a sample in a
 * library, or in code that a host has recognised. */
void snippets_add(struct walk *walk);
