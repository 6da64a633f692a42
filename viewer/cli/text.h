#include "analysis/text/text.h"
