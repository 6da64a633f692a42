#include "vm-plugin/hosts/hotspot/scopes.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/hotspot/evidence.h"
#include "vm-plugin/hosts/hotspot/names.h"

/* Nothing is kept from one compiled method to the next: a class may be redefined in between. */
struct method {
  uint32_t first_line;
  int32_t line_count, size;
  struct jvmti_line *lines;
  uint8_t *bytecodes;
};

struct scope_frame {
  uint32_t method, line;
};

struct description {
  jvmti tool;
  struct code_writer *writer;
  struct text own_name;    /* the compiled method's */
  struct map indexes;      /* from a jmethod to 1 + its index in the next two */
  struct buffer methods;   /* struct method */
  struct buffer functions; /* their ids */
  struct buffer runs;
  /* The latest run. Its stack is outermost first. */
  uint32_t offset, depth;
  int32_t index;
  struct scope_frame stack[INLINED_MOST];
};

/* ---- Methods ---- */

/* From Ljava/lang/String; */
static struct text class_name_of(const char *signature) {
  struct text text = text_of(signature);
  return text.size > 2 ? (struct text){text.data + 1, text.size - 2} : text;
}

static void add_method(struct description *description, jmethod id, struct buffer *name_copy) {
  jvmti tool = description->tool;
  char *class_name = NULL, *own_name = NULL, *signature = NULL, *file = NULL;
  jobject class = NULL;
  struct method method = {0};
  JAVA_CALL(tool, GetMethodName, id, &own_name, &signature, NULL);
  JAVA_CALL(tool, GetMethodDeclaringClass, id, &class);
  JAVA_CALL(tool, GetClassSignature, class, &class_name, NULL);
  JAVA_CALL(tool, GetSourceFileName, class, &file);
  JAVA_CALL(tool, GetLineNumberTable, id, &method.line_count, &method.lines);
  JAVA_CALL(tool, GetBytecodes, id, &method.size, &method.bytecodes);

  struct method_facts facts = {class_name_of(class_name ?: "L(unknown class);"),
                               text_of(own_name ?: "(unknown method)"),
                               text_of(signature),
                               text_of(file),
                               0,
                               0};
  if (name_copy && description->own_name.size) facts.name = description->own_name;
  for (int32_t i = 0; i < method.line_count; i++)
    method_add_line(&facts, (uint32_t)method.lines[i].line);
  method.first_line = facts.first_line;
  struct method_name name;
  method_name(&facts, &name);
  record_add_function(&description->writer->records, name.function, name.name, name.file);
  buffer_add(&description->methods, &method, sizeof method);
  buffer_add(&description->functions, &name.function.id, sizeof name.function.id);
  if (name_copy) buffer_add(name_copy, name.name.data, name.name.size);
  const void *texts[] = {class_name, own_name, signature, file};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) JAVA_CALL(tool, Deallocate, texts[i]);
}

static uint32_t index_of(struct description *description, jmethod id, struct buffer *name) {
  uint64_t known = map_get(&description->indexes, (uintptr_t)id);
  if (known) return (uint32_t)known - 1;
  uint64_t index = ITEM_COUNT(description->methods, struct method);
  add_method(description, id, name);
  map_put(&description->indexes, (uintptr_t)id, index + 1);
  return (uint32_t)index;
}

static struct method method_at(const struct description *description, uint32_t index) {
  bool is_there = index < ITEM_COUNT(description->methods, struct method);
  return is_there ? ITEMS(description->methods, struct method)[index] : (struct method){0};
}

/* A negative index stands for the work of entering or leaving the method. */
static uint32_t line_at(struct method method, int32_t index) {
  struct jvmti_line best = {0, index < 0 ? (int32_t)method.first_line : 0};
  for (const struct jvmti_line *at = method.lines; at && at < method.lines + method.line_count;
       at++)
    if (at->index <= index && at->index >= best.index) best = *at;
  return (uint32_t)best.line;
}

/* ---- Runs ---- */

static void add_run(struct description *description, uint32_t offset,
                    const struct scope_frame *stack, uint32_t depth, int32_t index) {
  uint32_t kept = 0;
  while (kept < minimum(depth, description->depth) &&
         memcmp(&stack[kept], &description->stack[kept], sizeof *stack) == 0)
    kept++;
  if (kept == depth && depth == description->depth && index == description->index) return;
  struct buffer *runs = &description->runs;
  buffer_add_varint(runs, offset - description->offset);
  buffer_add_varint(runs, kept);
  buffer_add_varint(runs, depth - kept);
  for (uint32_t i = kept; i < depth; i++) {
    buffer_add_varint(runs, stack[i].method);
    buffer_add_varint(runs, stack[i].line);
    description->stack[i] = stack[i];
  }
  struct method method = method_at(description, stack[depth - 1].method);
  bool has_bytecode = index >= 0 && index < method.size;
  buffer_add_varint(runs, has_bytecode ? (uint32_t)index + 1 : 0);
  if (has_bytecode) buffer_add_varint(runs, method.bytecodes[index]);
  description->offset = offset;
  description->depth = depth;
  description->index = index;
}

/* Of a stack that is too deep, the outermost frames are kept. */
static void add_scope(struct description *description, uint32_t offset,
                      const struct jvmti_scope *scope) {
  struct scope_frame stack[INLINED_MOST];
  uint32_t depth = 0;
  int32_t at = scope->depth;
  for (; at > 0 && depth < INLINED_MOST; depth++) {
    uint32_t method = index_of(description, scope->methods[--at], NULL);
    stack[depth] =
        (struct scope_frame){method, line_at(method_at(description, method), scope->indexes[at])};
  }
  if (depth) add_run(description, offset, stack, depth, scope->indexes[at]);
}

/* A scope is of the instructions before its address, back to the scope before it. */
static void add_runs(struct description *description, const struct compiled_method *compiled) {
  const struct jvmti_compilation *record = compiled->compilation;
  while (record && record->kind != JVMTI_SCOPES) record = record->next;
  struct scope_frame own = {0, method_at(description, 0).first_line};
  add_run(description, 0, &own, 1, -1);
  uint64_t offset = compiled->body;
  for (int32_t i = 0; record && i < record->scope_count; i++) {
    uint64_t end = minimum((uintptr_t)record->scopes[i].pc - compiled->code, compiled->stubs);
    if (end <= offset) continue;
    add_scope(description, (uint32_t)offset, &record->scopes[i]);
    offset = end;
  }
  own.line = 0;
  if (offset) add_run(description, (uint32_t)offset, &own, 1, -1);
}

struct position scopes_describe(jvmti tool, const struct compiled_method *compiled,
                                struct code_writer *writer, struct buffer *name) {
  struct description description = {.tool = tool, .writer = writer, .own_name = compiled->own_name};
  index_of(&description, compiled->method, name);
  add_runs(&description, compiled);
  struct position begins = {0};
  if (!description.methods.failed && !description.functions.failed && !description.runs.failed) {
    uint32_t line = method_at(&description, 0).first_line;
    begins = (struct position){*ITEMS(description.functions, uint64_t), line, line};
    code_writer_begin_evidence(writer, HOTSPOT_DECODER, buffer_text(&description.functions));
    buffer_add(&writer->evidence, description.runs.data, description.runs.size);
  }
  for (EACH_ITEM(struct method, method, description.methods)) {
    JAVA_CALL(tool, Deallocate, method->lines);
    JAVA_CALL(tool, Deallocate, method->bytecodes);
  }
  map_free(&description.indexes);
  buffer_free(&description.methods);
  buffer_free(&description.functions);
  buffer_free(&description.runs);
  return begins;
}
