#include "protocol/text/text.h"
