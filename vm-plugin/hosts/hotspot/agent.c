#include "vm-plugin/hosts/hotspot/agent.h"

#include "vm-plugin/hosts/hotspot/compiled.h"
#include "vm-plugin/hosts/hotspot/layout.h"
#include "vm-plugin/hosts/hotspot/stubs.h"
#include "vm-plugin/hosts/hotspot/threads.h"
#include "vm-plugin/hosts/hotspot/work.h"

#define HANDLER(event, function) [(event)-JVMTI_VM_INIT] = (void (*)(void))(function)

static _Atomic(jvmti) agent;

bool agent_has_begun(void) { return agent; }

static void enable(jvmti tool, enum jvmti_event event) {
  JAVA_CALL(tool, SetEventNotificationMode, true, event, NULL);
}

static void on_ready(jvmti tool, jni java, jobject thread) {
  (void)thread;
  if (sandbox_keeps_us_out()) return;
  uint64_t begun = work_begin();
  if (hotspot.is_known) stubs_report_interpreter();
  stubs_date_from(hotspot.loaded_by);
  enable(tool, JVMTI_STUB);
  JAVA_CALL(tool, GenerateEvents, JVMTI_STUB);
  stubs_date_from(0);
  enable(tool, JVMTI_METHOD_UNLOAD);
  enable(tool, JVMTI_METHOD_LOAD);
  JAVA_CALL(tool, GenerateEvents, JVMTI_METHOD_LOAD);
  enable(tool, JVMTI_THREAD_START);
  threads_begin(tool, java);
  work_end(begun);
}

/* In Java 21 to 25, the first agent turns on a switch that has each virtual thread call into the
 * JVM whenever it yields. We need none of that, and there are no such threads yet, so the switch is
 * put back. Any later agent turns it on again. */
static jvmti connect_quietly(jvm machine) {
  uint64_t address = hotspot.variables.tells_of_yields;
  volatile bool *is_on = memory_is_readable(address, sizeof *is_on) ? (bool *)address : NULL;
  bool was_on = !is_on || *is_on;
  jvmti tool = NULL;
  if (JAVA_CALL(machine, GetEnv, &tool, JVMTI_1_0)) return NULL;
  if (!was_on && *is_on) *is_on = false;
  return tool;
}

static jvmti connect(jvm machine) {
  static const struct jvmti_capabilities wanted = {
      {CAN_GET_BYTECODES | CAN_GET_FILE | CAN_GET_LINES | CAN_HEAR_OF_METHODS}};
  static const struct jvmti_handlers handlers = {
      {HANDLER(JVMTI_VM_INIT, on_ready), HANDLER(JVMTI_THREAD_START, threads_on_start),
       HANDLER(JVMTI_METHOD_LOAD, compiled_on_load),
       HANDLER(JVMTI_METHOD_UNLOAD, compiled_on_unload), HANDLER(JVMTI_STUB, stubs_on_generated)}};
  if (agent || sandbox_keeps_us_out()) return NULL;
  uint64_t begun = work_begin();
  jvmti tool = connect_quietly(machine);
  work_end(begun);
  if (!tool || JAVA_CALL(tool, AddCapabilities, &wanted) ||
      JAVA_CALL(tool, SetEventCallbacks, &handlers, sizeof handlers)) {
    report_note("hotspot agent", "This JVM has no tool interface (JVMTI), so its compiled methods "
                                 "have no lines, inlined methods or listings.");
    return NULL;
  }
  report_note("hotspot agent", "");
  agent = tool;
  return tool;
}

void agent_begin(jvm machine, jni java) {
  jvmti tool = connect(machine);
  if (tool) on_ready(tool, java, NULL);
}

void agent_begin_later(jvm machine) {
  jvmti tool = connect(machine);
  if (tool) enable(tool, JVMTI_VM_INIT);
}
