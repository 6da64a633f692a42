#include "analysis/text/cells.h"
