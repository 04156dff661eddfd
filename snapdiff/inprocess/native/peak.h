/* Remembers how much each stack had allocated when the sampled memory was at its highest, and its least and most
 * since the last snapshot. All of it needs the lock. */
#pragma once

#include "samples.h"

/* A block that `is_resized` is about to come back, so its absence does not count towards the least. */
void peak_change(Stack *stack, int64_t bytes, bool is_resized);
/* Start anew, without touching any stack. */
void peak_abandon(void);
