#include "vm-plugin/control/conversation.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/json.h"

enum {
  PARSE_ERROR = -32700,
  INVALID_REQUEST = -32600,
  NO_SUCH_METHOD = -32601,
  INVALID_PARAMETERS = -32602,
  REFUSED = -32000,
  ANSWER_STEP = 32 << 10
};

const struct primitive attach_method = {.name = "attach", .from_outside = true};

/* ---- Writing ---- */

static int add_bytes(const char *bytes, size_t size, void *buffer) {
  buffer_add(buffer, bytes, size);
  return 0;
}

/* Takes over `value`. */
static void add_json(struct buffer *answer, json_t *value) {
  size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_STYLE;
  if (!value || json_dump_callback(value, add_bytes, answer, flags) != 0) answer->failed = true;
  json_decref(value);
}

static void begin_answer(struct conversation *self, json_t *id, const char *member) {
  if (self->batch) buffer_add_string(&self->answer, self->answers++ ? "," : "[");
  buffer_add_string(&self->answer, "{\"jsonrpc\":\"2.0\",\"id\":");
  add_json(&self->answer, id ? json_incref(id) : json_null());
  buffer_format(&self->answer, ",\"%s\":", member);
}

static void end_answer(struct conversation *self) {
  buffer_add_string(&self->answer, self->batch ? "}" : "}\n");
}

static void answer_error(struct conversation *self, json_t *id, int code, const char *message) {
  begin_answer(self, id, "error");
  add_json(&self->answer, json_pack("{siso}", "code", code, "message", json_of_string(message)));
  end_answer(self);
}

static void begin_rows(struct conversation *self, vmscope_rows *rows) {
  self->rows = rows;
  self->next_row = 0;
  buffer_add_string(&self->answer, "{\"title\":");
  add_json(&self->answer, json_of_string(vmscope_rows_title(rows)));
  buffer_add_string(&self->answer, ",\"notes\":[");
  for (size_t i = 0; vmscope_rows_note(rows, i); i++) {
    if (i) buffer_add_string(&self->answer, ",");
    add_json(&self->answer, json_of_string(vmscope_rows_note(rows, i)));
  }
  buffer_add_string(&self->answer, "],\"rows\":[");
}

static void write_rows(struct conversation *self) {
  struct buffer *answer = &self->answer;
  for (; self->next_row < vmscope_rows_count(self->rows); self->next_row++) {
    if (answer->failed || answer->size >= ANSWER_STEP) return;
    if (self->next_row) buffer_add_string(answer, ",");
    add_json(answer, json_of_row(self->rows, self->next_row));
  }
  vmscope_rows_free(self->rows);
  self->rows = NULL;
  buffer_add_string(answer, "]}");
  end_answer(self);
}

/* ---- Requests ---- */

static vmscope_status read_argument(const json_t *given, const char *name, vmscope_value *value) {
  if (json_is_integer(given))
    *value = (vmscope_value){VMSCOPE_INTEGER, 0, {.integer = json_integer_value(given)}};
  else if (json_is_real(given))
    *value = (vmscope_value){VMSCOPE_DOUBLE, 0, {.real = json_real_value(given)}};
  else if (json_is_string(given))
    *value = (vmscope_value){
        VMSCOPE_STRING, json_string_length(given), {.data = json_string_value(given)}};
  else
    return error_set(VMSCOPE_INVALID, "the parameter '%s' %s", name,
                     given ? "must be a number or a string" : "is missing");
  return VMSCOPE_OK;
}

static vmscope_status call(struct conversation *self, const struct primitive *primitive,
                           const json_t *parameters, vmscope_value *result) {
  vmscope_value arguments[PRIMITIVE_MAX_PARAMETERS];
  size_t count = primitive_parameter_count(primitive);
  size_t given = json_array_size(parameters) + json_object_size(parameters);
  if (given > count)
    return error_set(VMSCOPE_INVALID, "%s takes %zu parameter%s, not %zu", primitive->name, count,
                     count == 1 ? "" : "s", given);
  for (size_t i = 0; i < count; i++) {
    const char *name = primitive->parameters[i].name;
    vmscope_status status =
        read_argument(json_is_array(parameters) ? json_array_get(parameters, i)
                                                : json_object_get(parameters, name),
                      name, &arguments[i]);
    if (status) return status;
  }
  return self->call(self->context, primitive, arguments, count, result);
}

/* Returns 0, or the code of the error. */
static int carry_out(struct conversation *self, const char *method, const json_t *parameters,
                     vmscope_value *result) {
  const struct primitive *primitive =
      strcmp(method, attach_method.name) == 0 ? &attach_method : primitive_find(method);
  if (!primitive)
    return error_set(NO_SUCH_METHOD, "there is no primitive '%.100s'; 'primitives' lists them",
                     method);
  if (!primitive->from_outside)
    return error_set(NO_SUCH_METHOD, "'%s' cannot be called from another process", method);
  vmscope_status status = call(self, primitive, parameters, result);
  return status == VMSCOPE_INVALID ? INVALID_PARAMETERS : (int)status;
}

static const char *fault_of(const json_t *request) {
  const char *version = json_string_value(json_object_get(request, "jsonrpc"));
  const json_t *parameters = json_object_get(request, "params");
  if (!json_is_object(request)) return "a request must be an object";
  if (!version || strcmp(version, "2.0") != 0) return "a request needs \"jsonrpc\": \"2.0\"";
  if (!json_is_string(json_object_get(request, "method"))) return "\"method\" must be a string";
  if (parameters && !json_is_array(parameters) && !json_is_object(parameters))
    return "\"params\" must be an array or an object";
  return NULL;
}

static void serve(struct conversation *self, const json_t *request) {
  json_t *id = json_object_get(request, "id");
  bool is_id = !id || json_is_string(id) || json_is_number(id) || json_is_null(id);
  const char *fault = is_id ? fault_of(request) : "\"id\" must be a string, a number or null";
  if (fault) {
    answer_error(self, is_id ? id : NULL, INVALID_REQUEST, fault);
    return;
  }
  vmscope_value result = {0};
  int code = carry_out(self, json_string_value(json_object_get(request, "method")),
                       json_object_get(request, "params"), &result);
  if (!id) { /* a notification */
    if (result.type == VMSCOPE_ROWS) vmscope_rows_free(result.as.rows);
  } else if (code) {
    answer_error(self, id, code, vmscope_error());
  } else if (result.type == VMSCOPE_ROWS) {
    begin_answer(self, id, "result");
    begin_rows(self, result.as.rows);
  } else {
    begin_answer(self, id, "result");
    add_json(&self->answer, json_of_value(result));
    end_answer(self);
  }
}

static void serve_batch(struct conversation *self) {
  if (self->next_request < json_array_size(self->batch)) {
    serve(self, json_array_get(self->batch, self->next_request++));
    return;
  }
  if (self->answers) buffer_add_string(&self->answer, "]\n");
  json_decref(self->batch);
  self->batch = NULL;
}

/* ---- Lines ---- */

static bool is_blank(const char *line, size_t size) {
  while (size && (*line == ' ' || *line == '\t' || *line == '\r')) line++, size--;
  return size == 0;
}

static void read_message(struct conversation *self, const char *line, size_t size) {
  if (is_blank(line, size)) return;
  json_object_seed((size_t)clock_now() | 1); /* or Jansson would open a file for it */
  json_error_t error;
  json_t *message = json_loadb(line, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
  if (!message) {
    error_describe("this is not JSON: %s, at byte %d", error.text, error.position);
    answer_error(self, NULL, PARSE_ERROR, vmscope_error());
  } else if (json_array_size(message)) {
    self->batch = json_incref(message);
    self->next_request = self->answers = 0;
  } else {
    serve(self, message);
  }
  json_decref(message);
}

static void read_line(struct conversation *self) {
  struct buffer *heard = &self->heard;
  const char *end = memchr(heard->data + self->searched, '\n', heard->size - self->searched);
  size_t size = end ? (size_t)(end - heard->data) : heard->size;
  if (size > MESSAGE_MOST && !self->is_skipping) {
    error_describe("a message may have at most %d bytes", MESSAGE_MOST);
    answer_error(self, NULL, INVALID_REQUEST, vmscope_error());
    self->is_skipping = true;
  }
  if (!end) {
    self->searched = heard->size = self->is_skipping ? 0 : size;
    return;
  }
  if (!self->is_skipping) read_message(self, heard->data, size);
  heard->size -= size + 1;
  memmove(heard->data, end + 1, heard->size);
  self->searched = 0;
  self->is_skipping = false;
}

void conversation_receive(struct conversation *conversation, const char *bytes, size_t size) {
  buffer_add(&conversation->heard, bytes, size);
}

bool conversation_is_busy(const struct conversation *conversation) {
  return conversation->rows || conversation->batch || conversation->heard.failed ||
         conversation->searched < conversation->heard.size;
}

bool conversation_step(struct conversation *conversation) {
  if (conversation->heard.failed) return false;
  if (conversation->answer.size < ANSWER_STEP && !conversation->rows) {
    if (conversation->batch)
      serve_batch(conversation);
    else if (conversation_is_busy(conversation))
      read_line(conversation);
  }
  if (conversation->rows) write_rows(conversation);
  return !conversation->answer.failed;
}

void conversation_refuse(struct conversation *conversation, const char *reason) {
  answer_error(conversation, NULL, REFUSED, reason);
}

void conversation_free(struct conversation *conversation) {
  buffer_free(&conversation->answer);
  buffer_free(&conversation->heard);
  json_decref(conversation->batch);
  vmscope_rows_free(conversation->rows);
}
