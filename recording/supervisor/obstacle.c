#include "recording/supervisor/obstacle.h"

#include "protocol/base/error.h"
#include "protocol/launch/program.h"
#include "recording/collector/missed.h"

#include <alloca.h>

#define UNLOADED "no profile was written, because %s never loaded the recorder"

vmscope_status obstacle_explain(const char *command, const struct launches *launches) {
  const char *path = program_search(command, alloca(program_search_size(command)));
  struct program program = program_inspect(path, NULL);
  if (*program.interpreter) path = program.interpreter;
  for (enum obstacle obstacle = OBSTACLE_NONE + 1; obstacle < OBSTACLE_COUNT; obstacle++)
    if (launches->missed[obstacle][0].count)
      return error_set(VMSCOPE_NOT_FOUND, UNLOADED ": %s %s", command, path,
                       missed_explain(obstacle));
  return error_set(VMSCOPE_NOT_FOUND, UNLOADED ". It may have ended before that", command);
}
