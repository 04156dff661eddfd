/* Remembers how much each stack had allocated when the sampled memory was at its highest, and its least and most
 * since the last snapshot. All of it needs the lock. */
#pragma once

#include "samples.h"

void peak_change(Stack *stack, int64_t bytes);
/* Start anew, without touching any stack. */
void peak_abandon(void);
