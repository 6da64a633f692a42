/* The functions by which a thread enters HotSpot's collectors and compilers. */
#pragma once

#include "vm-plugin/kit/activities.h"

enum category hotspot_activity_of(const char *symbol);
