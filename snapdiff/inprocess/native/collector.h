/* Follows the garbage collector, through a callback that system/gc_timer.py installs. */
#pragma once

#include "cpython.h"

/* The number of the collection that is running, or 0. It may be read without the GIL. */
extern volatile uint64_t running_collection;
