/* Keeps the sampler truthful about the types that CPython recycles. */
#pragma once

#include "cpython.h"

/* Of the recycled types, only floats and small integers have no header. */
enum { GC_HEADER_BYTES = 16, FLOAT_BYTES = 24, INT_BYTES = 32 };

/* Bypass the free lists for the next `deaths`, and from then on in one turn of about `rest` + 1. */
void free_lists_bypass(uint64_t deaths, uint64_t rest);
/* Fit the turns to a sample whose density is halved so many times. */
void free_lists_pace(int halvings);
/* Return whether an instance may have come from a free list without the sampler's knowledge. */
bool is_recycled_unseen(const Type *type);
