/* Puts Java's frames into a sample. Safe in the signal handler. */
#pragma once

#include "vm-plugin/kit/activities.h"
#include "vm-plugin/kit/queue.h"

extern struct activities hotspot_activities;

/* Asks for a new copy of a compiled method that the handler has met often. */
struct sighting {
  struct record header;
  uint64_t number, code;
};
extern struct queue hotspot_sightings;

/* The JVM tells of a compiled method some time after it first runs, and may exit before it has.
 * Until a method's number is here, at its own index, samples also name its function. */
enum { REPORTED_NUMBERS = 1 << 18 };
extern struct reported_code {
  _Atomic uint32_t number, sightings;
} hotspot_reported[REPORTED_NUMBERS];

/* A stack was cut where a virtual thread has frames in the heap. */
extern _Atomic bool hotspot_has_cut_virtual_thread;

/* A sample has had a Java frame, so the interpreter has been generated. */
extern _Atomic bool hotspot_has_run_java;

bool hotspot_visit(struct walk *walk, bool is_in_library);
bool hotspot_recover(struct walk *walk);
