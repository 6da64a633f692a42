/* The host's part in a sample: see struct host. */
#pragma once

#include "vm-plugin/kit/frames.h"
#include "vm-plugin/kit/host.h"

extern const struct host squeak_host;

bool squeak_visit(struct walk *walk, bool is_in_library);
bool squeak_recover(struct walk *walk);
void squeak_finish(struct walk *walk);
