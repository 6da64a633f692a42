/* The functions by which a thread enters V8's collector and compilers. */
#pragma once

#include "vm-plugin/kit/activities.h"

extern struct activities v8_activities;

enum category v8_activity_of(const char *symbol);
