#include "protocol/text/cells.h"
