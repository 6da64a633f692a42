/* Any bytes from a client of the socket. Every line of the answer must be JSON. */
#include "protocol/base/error.h"
#include "tests/fuzz/support.h"
#include "vm-plugin/control/conversation.h"

#include <jansson.h>

/* The real table would bring the whole recorder with it. */
static const struct primitive offered = {
    .name = "view", .parameters = {{"query", VMSCOPE_STRING}}, .from_outside = true};

const struct primitive *primitive_find(const char *name) {
  return strcmp(name, offered.name) == 0 ? &offered : NULL;
}

size_t primitive_parameter_count(const struct primitive *primitive) {
  return primitive == &offered;
}

static vmscope_status call(void *context, const struct primitive *primitive,
                           const vmscope_value *arguments, size_t count, vmscope_value *result) {
  (void)context, (void)primitive;
  if (!count || arguments->type != VMSCOPE_STRING) return error_set(VMSCOPE_INVALID, "no query");
  vmscope_status status = analysis_view(example_profile(), arguments->as.data, &result->as.rows);
  if (!status) result->type = VMSCOPE_ROWS;
  return status;
}

void fuzz_prepare(void) {
  static const char *const seeds[] = {
      "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"view\",\"params\":[\"functions\"]}\n",
      "[{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"view\",\"params\":{\"query\":\"x\"}},3]\r\n",
      "{\"jsonrpc\":\"2.0\",\"method\":\"attach\"}\n{\"id\":null}\n"};
  for (size_t i = 0; i < sizeof seeds / sizeof *seeds; i++)
    fuzz_add_seed(seeds[i], strlen(seeds[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct conversation conversation = {.call = call};
  struct buffer said = {0};
  for (size_t at = 0, step = size % 61 + 1; at < size; at += step) {
    conversation_receive(&conversation, (const char *)data + at,
                         size - at < step ? size - at : step);
    while (conversation_is_busy(&conversation)) {
      REQUIRE(conversation_step(&conversation));
      buffer_add(&said, conversation.answer.data, conversation.answer.size);
      conversation.answer.size = 0;
    }
  }
  for (size_t at = 0; at < said.size;) {
    const char *end = memchr(said.data + at, '\n', said.size - at);
    REQUIRE(end != NULL);
    json_t *answer = json_loadb(said.data + at, (size_t)(end - said.data) - at, 0, NULL);
    REQUIRE(answer != NULL);
    json_decref(answer);
    at = (size_t)(end - said.data) + 1;
  }
  buffer_free(&said);
  conversation_free(&conversation);
  return 0;
}
