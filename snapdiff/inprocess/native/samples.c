#include "samples.h"

#include "churn.h"
#include "peak.h"

#ifndef _WIN32
#include <pthread.h>
#endif

enum { SPINS = 2000 };

_Atomic uint64_t sample_filter[FILTER_BITS / 64];
/* How many more samples than one have a bit of the filter, by its index plus one. */
static Map sharers = {.value_bytes = sizeof(uint64_t), .account = &sampler_bytes};
Map samples = {.value_bytes = sizeof(Sample), .account = &sampler_bytes};
uint32_t allocation_clock, snapshots_taken, cleared_after;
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

static void empty_filter(void) {
    for (size_t index = 0; index < FILTER_BITS / 64; index++)
        atomic_store_explicit(&sample_filter[index], 0, memory_order_relaxed);
}

#ifndef _WIN32
/* Holding the lock across a fork could deadlock with another library's handler, which waits for a thread that is
 * allocating. So the child abandons the tables if another thread was in the middle of changing them. */
static void after_fork_in_child(void) {
    if (!atomic_load(&owner)) return;
    samples = (Map){.value_bytes = sizeof(Sample), .account = &sampler_bytes};
    sharers = (Map){.value_bytes = sizeof(uint64_t), .account = &sampler_bytes};
    empty_filter();
    churn_abandon();
    peak_abandon();
    stacks_abandon();
    samples_unlock();
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, after_fork_in_child); }
#endif

/* Writing to the filter's pages makes them resident, so that its size is known. */
void samples_prepare(void) {
    empty_filter();
    sampler_bytes += sizeof sample_filter;
}

static void flip_bit_of(const void *block) {
    size_t index = filter_index(block);
    uint64_t word = atomic_load_explicit(&sample_filter[index / 64], memory_order_relaxed);
    atomic_store_explicit(&sample_filter[index / 64], word ^ 1ull << index % 64, memory_order_relaxed);
}

/* Return whether there was memory for it. */
static bool add_to_filter(const void *block) {
    if (!may_be_sampled(block)) {
        flip_bit_of(block);
        return true;
    }
    uint64_t *others = map_add(&sharers, filter_index(block) + 1);
    return others && ++*others;
}

static void remove_from_filter(const void *block) {
    uint64_t *others = map_find(&sharers, filter_index(block) + 1);
    if (!others) flip_bit_of(block);
    else if (!--*others) map_remove(&sharers, others);
}

static void release_stack_of(const Sample *sample, bool is_resized) {
    peak_change(sample->stack, -(int64_t)sample->bytes * sample->weight, is_resized);
    stack_release(sample->stack);
}

void samples_add(void *block, size_t bytes, Domain domain, uint32_t weight, Stack *stack) {
    Sample *sample = map_add(&samples, (uintptr_t)block);
    if (sample && !sample->stack && !add_to_filter(block)) {
        map_remove(&samples, sample);
        sample = NULL;
    }
    if (!sample) {
        stack_release(stack);
        return;
    }
    if (sample->stack) release_stack_of(sample, false); /* freed by code that has no hook */
    *sample = (Sample){stack, bytes, domain, (uint16_t)snapshots_taken, false, false, weight, allocation_clock};
    peak_change(stack, (int64_t)bytes * weight, false);
    allocation_clock += (uint32_t)((bytes * weight) >> 10) + 1;
}

void samples_forget(void *block, bool is_resized) {
    LastErrors errors = last_errors();
    if (block && samples_lock()) {
        Sample *sample = map_find(&samples, (uintptr_t)block);
        if (sample) {
            churn_add(sample);
            release_stack_of(sample, is_resized);
            map_remove(&samples, sample);
            remove_from_filter(block);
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
    cleared_after = snapshots_taken;
    if (samples.count) empty_filter();
    map_free(&sharers);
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
