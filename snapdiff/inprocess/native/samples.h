/* The table of sampled blocks that are still allocated. Any thread may use it, with or without the GIL. */
#pragma once

#include <stdatomic.h>

#include "stacks.h"

/* The first three are CPython's own numbers. */
typedef enum { RAW, MEM, OBJECT, SYSTEM } Domain;

typedef struct {
    Stack *stack;
    uint64_t bytes : 44;
    uint64_t domain : 2;
    uint64_t interval : 16;   /* the low bits of `snapshots_taken` when it was allocated */
    uint64_t is_claimed : 1;  /* by an object, during a walk */
    uint64_t is_recycled : 1; /* its stack is that of an earlier object in the same block */
    uint32_t weight;         /* how many blocks it stands for */
    uint32_t born_at;        /* on `allocation_clock` */
} Sample;

/* Says of most addresses, without the lock, that they are not in the table. Every free reads it, and a false hit costs
 * ten times as much as a miss, so it is sparse. Only the parts for the busy addresses are in the processor's cache. */
enum { FILTER_BITS = 1 << 22 };
extern INTERNAL _Atomic uint64_t sample_filter[FILTER_BITS / 64];

extern Map samples; /* by address */
/* The estimated KiB allocated so far, and at least one more for each sample. It wraps around. */
extern uint32_t allocation_clock;
extern uint32_t snapshots_taken;
extern uint32_t cleared_after; /* the value of that when the table was last emptied */

/* Return the number of the first snapshot that could see the block, counted from 1. */
static inline uint32_t birth_of(const Sample *sample) {
    return snapshots_taken + 1 - (uint16_t)(snapshots_taken - sample->interval);
}

/* Neighbouring blocks share a line of the cache. */
static inline uint32_t filter_index(const void *block) { return ((uint32_t)(uintptr_t)block >> 4) % FILTER_BITS; }

static inline bool may_be_sampled(const void *block) {
    uint32_t index = filter_index(block);
    return RARELY(atomic_load_explicit(&sample_filter[index / 64], memory_order_relaxed) >> index % 64 & 1);
}

/* Return false if this thread has the lock already. */
bool samples_lock(void);
void samples_unlock(void);

/* These take the lock. */
void samples_forget(void *block, bool is_resized);
void samples_mark_recycled(void *block);
void samples_clear(void);

/* These need it. The first must come before any sample, and the table takes over one use of the stack. */
void samples_prepare(void);
void samples_add(void *block, size_t bytes, Domain domain, uint32_t weight, Stack *stack);
/* Append a stack as Python reads it: its depth, and then its frames. */
void export_stack(Buffer *out, const Stack *stack);

/* Free the buffer, and return its content as bytes. This needs the GIL, and not the lock. */
Object *exported_words(Buffer *out);
