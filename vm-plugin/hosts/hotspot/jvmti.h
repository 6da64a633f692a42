/* The part of Java's tool interface and native interface that the agent uses. Their specifications
 * fix the place of each function in a table, so building needs no JDK. A test compares all of this
 * with the JDK's headers. */
#pragma once

#include <stdint.h>

/* Each is a pointer to a pointer to its table of functions. */
typedef const void *const *const *java_interface;
typedef java_interface jvm, jni, jvmti;
typedef struct java_object *jobject;
typedef struct java_method *jmethod;
typedef struct java_field *jfield;

enum { JVMTI_1_0 = 0x30010000 };

enum jvmti_event {
  JVMTI_VM_INIT = 50,
  JVMTI_THREAD_START = 52,
  JVMTI_METHOD_LOAD = 68,
  JVMTI_METHOD_UNLOAD = 69,
  JVMTI_STUB = 70
};

/* The handlers, by event from JVMTI_VM_INIT on. */
struct jvmti_handlers {
  void (*of[JVMTI_STUB - JVMTI_VM_INIT + 1])(void);
};

/* None of these changes how the JVM runs. */
enum {
  CAN_GET_BYTECODES = 1 << 3,
  CAN_GET_FILE = 1 << 11,
  CAN_GET_LINES = 1 << 12,
  CAN_HEAR_OF_METHODS = 1 << 27
};
struct jvmti_capabilities {
  uint32_t words[4];
};

struct jvmti_line {
  int64_t index;
  int32_t line;
};

struct jvmti_thread {
  char *name;
  int32_t priority;
  uint8_t is_daemon;
  jobject group, loader;
};

/* What was inlined at the instructions before `pc`, innermost first. */
struct jvmti_scope {
  const void *pc;
  int32_t depth;
  const jmethod *methods;
  const int32_t *indexes;
};

/* HotSpot gives a list of these with a compiled method. Only that of the right kind has scopes. */
enum { JVMTI_SCOPES = 2 };
struct jvmti_compilation {
  int32_t kind, major_version, minor_version;
  const struct jvmti_compilation *next;
  int32_t scope_count;
  const struct jvmti_scope *scopes;
};

/* X(interface, the specification's name, its place in the table, result, further parameters) */
#define JAVA_FUNCTIONS(X)                                                                          \
  X(jvm, GetEnv, 6, int32_t, jvmti *, int32_t)                                                     \
  X(jni, FindClass, 6, jobject, const char *)                                                      \
  X(jni, ExceptionClear, 17, void, ...)                                                            \
  X(jni, PushLocalFrame, 19, int32_t, int32_t)                                                     \
  X(jni, PopLocalFrame, 20, jobject, jobject)                                                      \
  X(jni, GetMethodID, 33, jmethod, jobject, const char *, const char *)                            \
  X(jni, GetFieldID, 94, jfield, jobject, const char *, const char *)                              \
  X(jni, GetLongField, 101, int64_t, jobject, jfield)                                              \
  X(jvmti, SetEventNotificationMode, 1, int32_t, int32_t, int32_t, jobject, ...)                   \
  X(jvmti, GetAllThreads, 3, int32_t, int32_t *, jobject **)                                       \
  X(jvmti, GetThreadInfo, 8, int32_t, jobject, struct jvmti_thread *)                              \
  X(jvmti, Deallocate, 46, int32_t, const void *)                                                  \
  X(jvmti, GetClassSignature, 47, int32_t, jobject, char **, char **)                              \
  X(jvmti, GetSourceFileName, 49, int32_t, jobject, char **)                                       \
  X(jvmti, GetMethodName, 63, int32_t, jmethod, char **, char **, char **)                         \
  X(jvmti, GetMethodDeclaringClass, 64, int32_t, jmethod, jobject *)                               \
  X(jvmti, GetLineNumberTable, 69, int32_t, jmethod, int32_t *, struct jvmti_line **)              \
  X(jvmti, GetBytecodes, 74, int32_t, jmethod, int32_t *, uint8_t **)                              \
  X(jvmti, SetEventCallbacks, 121, int32_t, const struct jvmti_handlers *, int32_t)                \
  X(jvmti, GenerateEvents, 122, int32_t, int32_t)                                                  \
  X(jvmti, AddCapabilities, 141, int32_t, const struct jvmti_capabilities *)

#define DECLARE_JAVA_FUNCTION(interface, name, place, result, ...)                                 \
  enum { PLACE_OF_##name = (place) };                                                              \
  typedef result name##_function(interface, __VA_ARGS__);
JAVA_FUNCTIONS(DECLARE_JAVA_FUNCTION)

/* Those of `jvm` and `jvmti` return 0 or an error, and set their results only if there is none. */
#define JAVA_CALL(interface, name, ...)                                                            \
  ((name##_function *)(*(interface))[PLACE_OF_##name])(interface, ##__VA_ARGS__)
