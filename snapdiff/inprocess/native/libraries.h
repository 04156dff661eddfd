/* Knows where the code of each shared library is, and so which one a sample was allocated under. */
#pragma once

#include "cpython.h"

/* Note the place of a library's code, and return whether it is new. */
bool libraries_add(const char *path, uintptr_t start, uintptr_t end);

/* These need the sampler's lock. Each returns the frame that names a library, or 0. */

uint32_t frame_of_library(const void *code);
/* The extension module that the thread's Python code has called, if that call is still under way at `stack_end`. */
uint32_t frame_of_extension(const ThreadState *thread, const void *stack_end);
