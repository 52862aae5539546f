#include "streampool/version.h"

int streampool_version() { return STREAMPOOL_VERSION; }
