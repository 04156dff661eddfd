/* Decides which allocations to sample, in two steps.
 *
 * The gate lets one in so many small blocks through, and every large one. It costs a decrement. Then each place in the
 * code has a counter: its first blocks since the last snapshot are all taken, and later ones ever more rarely. So a
 * line that seldom runs is seen beside one that allocates all the time. A sample's weight is one over its chance.
 */
#pragma once

#include "samples.h"

enum { LARGEST_SMALL_BYTES = 512, GATE_COUNT = 64 };

/* Races on a gate change only which block is sampled. */
typedef struct {
    _Alignas(64) int32_t countdown;
    uint32_t period; /* what the countdown was drawn around */
    uint32_t work;   /* done since `checked_ns` */
    uint64_t checked_ns, random;
} Gate;

/* The first is for the thread that has the GIL. The others are spread over threads, so that they share no memory. */
extern INTERNAL Gate gates[1 + GATE_COUNT];

static inline Gate *gate_for(Domain domain) {
    if (domain == MEM || domain == OBJECT) return gates;
    char on_stack;
    return gates + 1 + (uint32_t)((uintptr_t)&on_stack >> 18) * 0x9E3779B9u / (UINT32_MAX / GATE_COUNT + 1);
}

static inline bool passes(Gate *gate, size_t bytes) {
    return RARELY(bytes > LARGEST_SMALL_BYTES) || RARELY(--gate->countdown <= 0);
}

/* Sample a block that passed the gate, if its turn has come, and return whether it did. `caller` is native code. */
bool consider(Gate *gate, Domain domain, void *block, size_t bytes, const void *caller);

static inline void release(void *block) {
    if (may_be_sampled(block)) samples_forget(block, false);
}

static inline void release_to_resize(void *block) {
    if (may_be_sampled(block)) samples_forget(block, true);
}

/* These two need the GIL. The first says whether the sampler paces itself, and now takes less time than it may. */
bool sampler_has_time(void);
uint64_t sampler_random(uint64_t limit);

/* Take no more samples. Frees are still followed. */
EXPORT void sampler_pause(void);
