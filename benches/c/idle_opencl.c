#include "opencl.h"

#include "idle_queues.h"
