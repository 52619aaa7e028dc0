#include "cuda.h"

#include "idle_queues.h"
