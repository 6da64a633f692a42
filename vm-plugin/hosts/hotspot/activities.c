#include "vm-plugin/hosts/hotspot/activities.h"

/* As their mangled names begin after the first length. No release has them all. */
static const char *const collector[] = {
    /* The threads of the concurrent collectors, and the workers of all. */
    "ConcurrentGCThread3run", "GangWorker4loop", "GangWorker3run", "WorkerThread3run",
    "GCTaskThread3run", "ZWorkers", "XWorkers",
    /* Pauses, which the JVM's own thread runs. */
    "VM_G1", "VM_GenCollect", "VM_ParallelGC", "VM_ParallelCollect", "VM_Serial", "VM_Shenandoah",
    "VM_Z", "VM_X", "VM_CollectForMetadata", "VM_CMS",
    /* What a collector has the program's threads do when it is behind. */
    "G1DirtyCardQueueSet23handle_completed_buffer", NULL};
static const char *const compiler[] = {"CompileBroker20compiler_thread_loop",
                                       "NMethodSweeper12sweeper_loop", NULL};

enum category hotspot_activity_of(const char *symbol) {
  if (!symbol_skip(&symbol, "_ZN")) return CATEGORY_NONE;
  while (*symbol >= '0' && *symbol <= '9') symbol++;
  if (symbol_begins_with_any(symbol, collector)) return CATEGORY_GC;
  return symbol_begins_with_any(symbol, compiler) ? CATEGORY_COMPILER : CATEGORY_NONE;
}
