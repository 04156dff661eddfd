#pragma once

#include "cpython.h"

/* The number of the collection that is running, or 0. system/gc_timer.py sets it. It is in this library because
 * Python's own memory may be gone when a helper wakes. */
extern EXPORT volatile uint64_t running_collection;
