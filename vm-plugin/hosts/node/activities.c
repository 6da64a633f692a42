#include "vm-plugin/hosts/node/activities.h"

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

enum category v8_activity_of(const char *symbol) {
  if (!symbol_skip(&symbol, "_ZN2v88internal")) return CATEGORY_NONE;
  symbol_skip(&symbol, "12_GLOBAL__N_1");
  while (*symbol >= '0' && *symbol <= '9') symbol++;
  if (symbol_begins_with_any(symbol, collector)) return CATEGORY_GC;
  return symbol_begins_with_any(symbol, compiler) ? CATEGORY_COMPILER : CATEGORY_NONE;
}
