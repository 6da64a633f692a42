#include "vm-plugin/hosts/node/activities.h"

#include "protocol/base/containers.h"
#include "vm-plugin/kit/runtime.h"

#include <stdlib.h>

/* The classes and methods of v8::internal by which a thread enters each, as their mangled names
 * begin after the first length. No release has them all. */
static const char *const collector[] = {"Heap14CollectGarbage",
                                        "Heap17CollectAllGarbage",
                                        "Heap24PerformGarbageCollection",
                                        "Heap23EnsureSweepingCompleted",
                                        "Heap23StartIncrementalMarking",
                                        "ArrayBufferSweeper13Sweeping",
                                        "ArrayBufferSweeper11SweepingJob",
                                        "ArrayBufferSweeper12RequestSweep",
                                        "ConcurrentMarking",
                                        "IncrementalMarking",
                                        "MarkCompactCollector",
                                        "MarkingBarrier",
                                        "MemoryAllocator8Unmapper",
                                        "MinorGCJob",
                                        "MinorMark",
                                        "PageEvacuationJob",
                                        "ParallelClearingJob",
                                        "PointersUpdatingJob",
                                        "Scavenge",
                                        "Sweeper",
                                        "YoungGenerationMarking",
                                        NULL};
static const char *const compiler[] = {"BackgroundCompile",
                                       "Compiler",
                                       "LazyCompileDispatcher",
                                       "OptimizedCompilationJob",
                                       "OptimizingCompile",
                                       "RegExpImpl7Compile",
                                       "RegExpImpl15CompileIrregexp",
                                       "baseline21BaselineBatchCompiler",
                                       "baseline26ConcurrentBaselineCompiler",
                                       "maglev26MaglevConcurrentDispatcher",
                                       "wasm10WasmEngine11SyncCompile",
                                       "wasm11CompileLazy",
                                       "wasm12_GLOBAL__N_120BackgroundCompileJob",
                                       "wasm19WasmCompilationUnit",
                                       NULL};

static bool skip(const char **name, const char *prefix) {
  if (**name != *prefix || strncmp(*name, prefix, strlen(prefix)) != 0) return false;
  *name += strlen(prefix);
  return true;
}

static bool begins_with_any(const char *name, const char *const *prefixes) {
  while (*prefixes && !skip(&name, *prefixes)) prefixes++;
  return *prefixes;
}

static void add_function(void *found, const char *name, uint64_t start, uint64_t size) {
  if (!skip(&name, "_ZN2v88internal")) return;
  skip(&name, "12_GLOBAL__N_1");
  while (*name >= '0' && *name <= '9') name++;
  struct activity activity = {start, start + size,
                              begins_with_any(name, collector)  ? CATEGORY_GC
                              : begins_with_any(name, compiler) ? CATEGORY_COMPILER
                                                                : CATEGORY_NONE};
  if (activity.category) buffer_add(found, &activity, sizeof activity);
}

DEFINE_ORDER(compare_activities, struct activity, RISING(start));

void activities_find(const void *inside) {
  static struct buffer found;
  struct runtime_library library;
  if (runtime_at((uintptr_t)inside, &library))
    runtime_each_function(&library, add_function, &found);
  if (!found.size) return;
  qsort(found.data, ITEM_COUNT(found, struct activity), sizeof *activities, compare_activities);
  activities = ITEMS(found, struct activity);
  activity_count = ITEM_COUNT(found, struct activity);
}
