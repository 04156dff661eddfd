/* Hooks on malloc and mmap, on Linux. */
#pragma once

#include <stdint.h>

/* Return the frame that names the shared library with this code, or 0. This needs the sampler's lock. */
uint32_t frame_of_library(const void *code);
