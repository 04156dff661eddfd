/* Copying every stack's bytes at each new peak would be slow. So a stack saves its own when it first changes after one,
 * and a stack that has not changed since still has them. */
#include "peak.h"

/* Smaller shares are left out, so that there are few stacks to export. */
enum { SMALLEST_SHARE = 20000 };

static uint64_t live_bytes, least_bytes, highest_bytes, reached_ns, peak_number = 1;
static Stack *saved; /* these are kept in use, since all their blocks may be freed */

void peak_change(Stack *stack, int64_t bytes, bool is_resized) {
    if (stack->saved_for != peak_number) {
        stack->saved_for = peak_number;
        if ((stack->peak_bytes = stack->live_bytes)) {
            stack->uses++;
            stack->next_saved = saved;
            saved = stack;
        }
    }
    stack->live_bytes += (uint64_t)bytes;
    if (!is_resized && stack->live_bytes < stack->least_bytes) stack->least_bytes = stack->live_bytes;
    if (stack->live_bytes > stack->most_bytes) stack->most_bytes = stack->live_bytes;
    live_bytes += (uint64_t)bytes;
    if (!is_resized && live_bytes < least_bytes) least_bytes = live_bytes;
    if (live_bytes <= highest_bytes) return;
    highest_bytes = live_bytes;
    reached_ns = monotonic_ns();
    peak_number++;
    for (Stack *next; saved; saved = next) {
        next = saved->next_saved;
        stack_release(saved);
    }
}

void peak_abandon(void) {
    live_bytes = least_bytes = highest_bytes = 0;
    saved = NULL;
}

/* Return words: the nanoseconds since the peak, and then the bytes and the frames of each stack at that moment. */
EXPORT Object *sampler_peak(void) {
    Buffer out = {0};
    if (samples_lock()) {
        PUSH(&out, uint64_t, monotonic_ns() - reached_ns);
        for (Stack **known = NULL; (known = stacks_next(known));) {
            uint64_t bytes = (*known)->saved_for == peak_number ? (*known)->peak_bytes : (*known)->live_bytes;
            if (bytes <= highest_bytes / SMALLEST_SHARE) continue;
            PUSH(&out, uint64_t, bytes);
            export_stack(&out, *known);
        }
        samples_unlock();
    }
    return exported_words(&out);
}

static uint64_t kib(uint64_t bytes) { return bytes >> 10 < UINT32_MAX ? bytes >> 10 : UINT32_MAX; }

/* Return words for the time since the last call: the least bytes of all stacks together, and then each stack's most and
 * least KiB, as the halves of one word, and its frames.
 *
 * Call this before `sampler_take_churn`, which keeps the stacks whose blocks are all gone. */
EXPORT Object *sampler_take_ranges(void) {
    Buffer out = {0};
    if (samples_lock()) {
        PUSH(&out, uint64_t, least_bytes);
        least_bytes = live_bytes;
        for (Stack **known = NULL; (known = stacks_next(known));) {
            Stack *stack = *known;
            if (stack->most_bytes > live_bytes / SMALLEST_SHARE) {
                PUSH(&out, uint64_t, kib(stack->most_bytes) << 32 | kib(stack->least_bytes));
                export_stack(&out, stack);
            }
            stack->least_bytes = stack->most_bytes = stack->live_bytes;
        }
        samples_unlock();
    }
    return exported_words(&out);
}
