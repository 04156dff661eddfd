#include "samples.h"

#include "churn.h"
#include "peak.h"

#ifndef _WIN32
#include <pthread.h>
#endif

enum { FIRST_FILTER_BYTES = 1 << 16, FILTER_BYTES_PER_SAMPLE = 16, SPINS = 2000, PAGE_BYTES = 4096 };

static union {
    Filter filter;
    char bytes[sizeof(Filter) + 1];
} empty;

Filter *_Atomic sample_filter = &empty.filter;
Map samples = {.value_bytes = sizeof(Sample), .account = &sampler_bytes};
uint32_t allocation_clock, snapshots_taken;
static _Atomic uintptr_t owner;

bool samples_lock(void) {
    uintptr_t self = this_thread();
    for (int tries = 0;; tries++) {
        uintptr_t holder = atomic_load_explicit(&owner, memory_order_relaxed);
        if (holder == self) return false;
        if (!holder && atomic_compare_exchange_weak(&owner, &holder, self)) return true;
        if (tries >= SPINS) {
            yield_processor();
            tries = 0;
        }
    }
}

void samples_unlock(void) { atomic_store_explicit(&owner, 0, memory_order_release); }

#ifndef _WIN32
/* Holding the lock across a fork could deadlock with another library's handler, which waits for a thread that is
 * allocating. So the child abandons the tables if another thread was in the middle of changing them. */
static void after_fork_in_child(void) {
    if (!atomic_load(&owner)) return;
    samples = (Map){.value_bytes = sizeof(Sample), .account = &sampler_bytes};
    atomic_store(&sample_filter, &empty.filter);
    churn_abandon();
    peak_abandon();
    stacks_abandon();
    samples_unlock();
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, after_fork_in_child); }
#endif

/* A count that has reached its limit stays there, since it no longer knows how many blocks share it. */
static void count(Filter *filter, const void *block, int change) {
    size_t index = filter_index(filter, block);
    uint8_t *counter = &filter->counts[index], *bits = &filter->bits[index / 8], bit = (uint8_t)(1 << index % 8);
    if (*counter != UINT8_MAX) *counter = (uint8_t)(*counter + change);
    *bits = (uint8_t)(*counter ? *bits | bit : *bits & ~bit);
}

/* Return whether there is a filter. An outgrown one is never unmapped, as another thread may be reading it. */
static bool fit_filter(void) {
    Filter *filter = atomic_load(&sample_filter);
    if (FILTER_BYTES_PER_SAMPLE * samples.count < filter->mask) return true;
    size_t bytes = filter->mask ? 4 * (filter->mask + 1) : FIRST_FILTER_BYTES;
    Filter *larger = map_pages(bytes / 8 + bytes + PAGE_BYTES, &sampler_bytes);
    if (!larger) return filter->mask != 0;
    larger->mask = bytes - 1;
    larger->counts = larger->bits + bytes / 8;
    for (Sample *sample = NULL; (sample = map_next(&samples, sample));) count(larger, (void *)key_of(sample), 1);
    atomic_store(&sample_filter, larger);
    return true;
}

static void release_stack_of(const Sample *sample) {
    peak_change(sample->stack, -(int64_t)sample->bytes * sample->weight);
    stack_release(sample->stack);
}

void samples_add(void *block, size_t bytes, Domain domain, uint32_t weight, Stack *stack) {
    Sample *sample = fit_filter() ? map_add(&samples, (uintptr_t)block) : NULL;
    if (!sample) {
        stack_release(stack);
        return;
    }
    if (sample->stack) release_stack_of(sample); /* freed by code that has no hook */
    else count(atomic_load(&sample_filter), block, 1);
    *sample = (Sample){stack, bytes, domain, (uint16_t)snapshots_taken, false, false, weight, allocation_clock};
    peak_change(stack, (int64_t)bytes * weight);
    allocation_clock += (uint32_t)((bytes * weight) >> 10) + 1;
}

void samples_forget(void *block) {
    LastErrors errors = last_errors();
    if (block && samples_lock()) {
        Sample *sample = map_find(&samples, (uintptr_t)block);
        if (sample) {
            churn_add(sample);
            release_stack_of(sample);
            map_remove(&samples, sample);
            count(atomic_load(&sample_filter), block, -1);
        }
        samples_unlock();
    }
    restore_errors(errors);
}

void samples_mark_recycled(void *block) {
    if (!samples_lock()) return;
    Sample *sample = map_find(&samples, (uintptr_t)block);
    if (sample) sample->is_recycled = true;
    samples_unlock();
}

void samples_clear(void) {
    if (!samples_lock()) return;
    Filter *filter = atomic_load(&sample_filter);
    if (filter->counts) memset(filter->bits, 0, (filter->mask + 1) / 8 + filter->mask + 1);
    map_free(&samples);
    churn_clear();
    peak_abandon();
    stacks_clear();
    samples_unlock();
}

void export_stack(Buffer *out, const Stack *stack) {
    PUSH(out, uint64_t, stack->depth);
    for (uint32_t index = 0; index < stack->depth; index++) PUSH(out, uint64_t, stack->frames[index]);
}

Object *exported_words(Buffer *out) {
    Object *words =
        out->has_failed ? py.PyErr_NoMemory() : py.PyBytes_FromStringAndSize(out->data, (intptr_t)out->used);
    buffer_free(out);
    return words;
}

/* Return the record of an exported frame, as bytes. */
EXPORT Object *sampler_frame(uint32_t frame) {
    size_t count = 0;
    char bytes[sizeof(FrameRecord) + 2 * LONGEST_NAME_BYTES];
    if (samples_lock()) {
        count = copy_frame(frame, bytes);
        samples_unlock();
    }
    return py.PyBytes_FromStringAndSize(bytes, (intptr_t)count);
}

EXPORT size_t sampler_own_bytes(void) { return sampler_bytes; }
