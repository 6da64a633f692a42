#include "vm-plugin/hosts/hotspot/threads.h"

#include "vm-plugin/hosts/hotspot/methods.h"
#include "vm-plugin/hosts/hotspot/names.h"
#include "vm-plugin/kit/exports.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/threads.h"

#include <unistd.h>

enum { LOCAL_REFERENCES = 16 };

typedef void name_setter(jni java, jobject thread, jobject name);

static jvmti agent;
static jfield jvm_thread; /* Thread.eetop */
static name_setter *set_native_name;

/* 0 if the thread has ended. */
static pid_t tid_of(jni java, jobject thread) {
  if (!jvm_thread || !hotspot.is_known) return 0;
  struct memory memory;
  memory_begin(&memory, NULL);
  uint64_t object = (uint64_t)JAVA_CALL(java, GetLongField, thread, jvm_thread);
  return (pid_t)guarded_field(&memory, guarded_field(&memory, object, hotspot.thread_system),
                              hotspot.thread_id);
}

static void name_thread(jvmti tool, jobject thread, pid_t tid) {
  struct jvmti_thread facts;
  if (!tid || sandbox_keeps_us_out() || JAVA_CALL(tool, GetThreadInfo, thread, &facts)) return;
  char room[2 * THREAD_NAME_SIZE];
  thread_set_name(tid, java_text_to_utf8(text_cut(text_of(facts.name), sizeof room), room));
  JAVA_CALL(tool, Deallocate, facts.name);
}

void threads_on_start(jvmti tool, jni java, jobject thread) {
  (void)java;
  if (!sandbox_keeps_us_out()) name_thread(tool, thread, gettid());
}

static void on_rename(jni java, jobject thread, jobject name) {
  set_native_name(java, thread, name);
  if (!sandbox_keeps_us_out()) name_thread(agent, thread, tid_of(java, thread));
}

/* JVMTI has no event for a new name, and RegisterNatives would print a warning. So this replaces
 * the function of the native method that Thread.setName calls, which follows the method in memory.
 * It does so only if it finds the JVM's own function there. */
static void follow_renames(jmethod method) {
  struct memory memory;
  memory_begin(&memory, NULL);
  uint64_t slot = memory_u64(&memory, (uintptr_t)method) + hotspot.method_size;
  struct runtime_library library;
  if (!runtime_at(hotspot.library_start, &library)) return;
  set_native_name = (name_setter *)exports_find_in(&library, "JVM_SetNativeThreadName");
  if (set_native_name && memory_u64(&memory, slot) == (uintptr_t)set_native_name)
    *(name_setter * _Atomic *)slot = on_rename;
}

void threads_begin(jvmti tool, jni java) {
  agent = tool;
  if (JAVA_CALL(java, PushLocalFrame, LOCAL_REFERENCES) == 0) {
    jobject class = JAVA_CALL(java, FindClass, "java/lang/Thread"), *threads = NULL;
    if (class) jvm_thread = JAVA_CALL(java, GetFieldID, class, "eetop", "J");
    jmethod method =
        !jvm_thread ? NULL
                    : JAVA_CALL(java, GetMethodID, class, "setNativeName", "(Ljava/lang/String;)V");
    JAVA_CALL(java, ExceptionClear);
    if (method && hotspot.is_known) follow_renames(method);
    int32_t count = 0;
    JAVA_CALL(tool, GetAllThreads, &count, &threads);
    for (int32_t i = 0; i < count; i++) name_thread(tool, threads[i], tid_of(java, threads[i]));
    JAVA_CALL(tool, Deallocate, threads);
    JAVA_CALL(java, PopLocalFrame, NULL);
  }
  JAVA_CALL(java, ExceptionClear);
}
