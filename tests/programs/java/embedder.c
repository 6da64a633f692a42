/* embedder LIBJVM OPTION: runs Life.work in a JVM of its own. If it is LINKED to that, it does not
 * open the library. Compiling it also compares the agent's declarations with the JDK's. */
#include <dlfcn.h>
#include <jvmti.h>
#include <jvmticmlr.h>
#include <stddef.h>
#include <string.h>

#define jobject our_object
#include "vm-plugin/hosts/hotspot/jvmti.h"
#undef jobject

typedef struct JNIInvokeInterface_ jvm_table;
typedef struct JNINativeInterface_ jni_table;
typedef struct jvmtiInterface_1_ jvmti_table;
#define CHECK_PLACE(interface, name, place, ...)                                                   \
  _Static_assert(offsetof(interface##_table, name) == (place) * sizeof(void *), #name);
JAVA_FUNCTIONS(CHECK_PLACE)

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define SAME_EVENT(ours, theirs, handler)                                                          \
  SAME(ours, theirs);                                                                              \
  SAME(offsetof(struct jvmti_handlers, of[(ours)-JVMTI_VM_INIT]),                                  \
       offsetof(jvmtiEventCallbacks, handler))
SAME_EVENT(JVMTI_VM_INIT, JVMTI_EVENT_VM_INIT, VMInit);
SAME_EVENT(JVMTI_THREAD_START, JVMTI_EVENT_THREAD_START, ThreadStart);
SAME_EVENT(JVMTI_METHOD_LOAD, JVMTI_EVENT_COMPILED_METHOD_LOAD, CompiledMethodLoad);
SAME_EVENT(JVMTI_METHOD_UNLOAD, JVMTI_EVENT_COMPILED_METHOD_UNLOAD, CompiledMethodUnload);
SAME_EVENT(JVMTI_STUB, JVMTI_EVENT_DYNAMIC_CODE_GENERATED, DynamicCodeGenerated);
SAME(JVMTI_1_0, JVMTI_VERSION_1_0);
SAME(JVMTI_SCOPES, JVMTI_CMLR_INLINE_INFO);
SAME(sizeof(struct jvmti_line), sizeof(jvmtiLineNumberEntry));
SAME(sizeof(struct jvmti_thread), sizeof(jvmtiThreadInfo));
SAME(sizeof(struct jvmti_scope), sizeof(PCStackInfo));
SAME(sizeof(struct jvmti_capabilities), sizeof(jvmtiCapabilities));
SAME(offsetof(struct jvmti_compilation, scopes),
     offsetof(jvmtiCompiledMethodLoadInlineRecord, pcinfo));

int main(int count, char **arguments) {
  static const jvmtiCapabilities theirs = {.can_get_bytecodes = 1,
                                           .can_get_source_file_name = 1,
                                           .can_get_line_numbers = 1,
                                           .can_generate_compiled_method_load_events = 1};
  static const struct jvmti_capabilities ours = {
      {CAN_GET_BYTECODES | CAN_GET_FILE | CAN_GET_LINES | CAN_HEAR_OF_METHODS}};
  if (count != 3 || memcmp(&theirs, &ours, sizeof ours) != 0) return 2;
#ifdef LINKED
  __typeof__(JNI_CreateJavaVM) *volatile create = JNI_CreateJavaVM;
#else
  __typeof__(JNI_CreateJavaVM) *create = dlsym(dlopen(arguments[1], RTLD_NOW), "JNI_CreateJavaVM");
#endif
  JavaVMInitArgs options = {JNI_VERSION_1_8, 1, &(JavaVMOption){arguments[2], NULL}, JNI_FALSE};
  JavaVM *machine;
  JNIEnv *java;
  if (create(&machine, (void **)&java, &options) != JNI_OK) return 1;
  jclass life = (*java)->FindClass(java, "Life");
  jmethodID work = (*java)->GetStaticMethodID(java, life, "work", "(J)J");
  (*java)->CallStaticLongMethod(java, life, work, (jlong)400);
  return (*machine)->DestroyJavaVM(machine) != JNI_OK;
}
