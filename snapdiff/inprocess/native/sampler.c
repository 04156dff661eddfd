#include "sampler.h"

#include "free_lists.h"
#include "left_at_exit.h"
#include "libraries.h"

#ifndef _WIN32
#include <pthread.h>
#endif

enum { COUNTER_BITS = 16, BUCKET = 4, TAGS = 1 << 10, COUNTDOWN_BITS = 10 };
enum { MOST_EXCUSED = 8, IDLE_COUNTDOWN = 1 << 12, LONGEST_GATE_PERIOD = 1 << 10 };
/* Work is counted in passes through the gate. A sample costs about as much as this many. */
enum { SAMPLE_WORK = 40, WORK_PER_CHECK = 1 << 13 };

/* `Mode` in sites/sampler.py has the same fields, and explains them. */
typedef struct {
    uint64_t first_blocks, certain_bytes, ns_per_pass, first_deaths, resting_turns, watched_types, most_frames;
} Mode;

/* Without a paced gate, every block is considered. So a busy place counts down to its next sample, which is quicker
 * than a draw for each block. These need the GIL. */
typedef struct {
    uint64_t place;
    uint32_t left, period;
} Countdown;

Gate gates[1 + GATE_COUNT];
static Countdown countdowns[1 << COUNTDOWN_BITS];
static Mode mode;
static int halvings; /* of the density of a mode that is paced */
static atomic_bool is_on;
static uint32_t *counters;
static _Atomic uintptr_t excused[MOST_EXCUSED];

static inline int log2_of(uint64_t value) { return 63 - __builtin_clzll(value | 1); }

static inline uint32_t random_number(Gate *gate) {
    gate->random = gate->random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(gate->random >> 32);
}

uint64_t sampler_random(uint64_t limit) { return random_number(gates) * limit >> 32; }

bool sampler_has_time(void) { return mode.ns_per_pass && gates->period == 1; }

/* Let fewer blocks through the gate if the work behind it has taken more than its share of the time, or else more. */
static void pace(Gate *gate) {
    uint64_t now = monotonic_ns(), ns_per_pass = *(volatile uint64_t *)&mode.ns_per_pass << halvings;
    /* Another thread may have changed to a mode that is not paced. */
    uint64_t allowed = ns_per_pass ? (now - gate->checked_ns) / ns_per_pass : UINT32_MAX;
    uint64_t period = (uint64_t)gate->period * gate->work / (allowed + 1) + 1;
    gate->period = period < LONGEST_GATE_PERIOD ? (uint32_t)period : LONGEST_GATE_PERIOD;
    gate->checked_ns = now;
    gate->work = 0;
}

/* Start the next countdown, and return how many blocks the last one stood for. */
static inline uint32_t reopen(Gate *gate) {
    uint32_t passed = gate->period;
    if (++gate->work >= WORK_PER_CHECK / passed + 64) pace(gate);
    /* At random, or a loop that allocates in a fixed order could always slip by. */
    gate->countdown = 1 + (int32_t)(((uint64_t)random_number(gate) * (2 * gate->period - 1)) >> 32);
    return passed;
}

static bool is_excused(void) {
    uintptr_t self = this_thread();
    for (int index = 0; index < MOST_EXCUSED; index++)
        if (excused[index] == self) return true;
    return false;
}

#ifndef _WIN32
/* The child's new threads get the ids of those that are gone. */
static void forget_other_threads(void) {
    for (int index = 0; index < MOST_EXCUSED; index++)
        if (excused[index] != this_thread()) excused[index] = 0;
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, forget_other_threads); }
#endif

static __attribute__((noinline)) bool take(Domain domain, void *block, size_t bytes, uint32_t weight,
                                           const ThreadState *thread, const void *caller) {
    LastErrors errors = last_errors();
    Stack *stack = NULL;
    if (!is_excused() && samples_lock()) {
        /* Once sampling has stopped, Python may be freeing the frames of its threads. */
        if (is_on) {
            const uint32_t native[] = {frame_of_library(caller), frame_of_extension(thread, __builtin_frame_address(0))};
            stack = stack_of(thread, native, (uint32_t)mode.most_frames);
        }
        if (stack) samples_add(block, bytes, domain, weight, stack);
        samples_unlock();
    }
    restore_errors(errors);
    return stack != NULL;
}

/* Return how often a place has been counted, and add to that. A counter has a tag, or a rare place could share a busy
 * one's. A place that finds none in its bucket takes over the lowest, with its count, as in Space-Saving. */
static inline uint32_t count_place(uint64_t place, uint32_t blocks) {
    /* Mixed twice, since places lie at even distances, and one product would make whole runs of them collide. */
    uint64_t hash = mix(mix(0, place), 0);
    uint32_t tag = hash % TAGS, *bucket = counters + (hash >> (64 - COUNTER_BITS) & -BUCKET), *own = bucket;
    for (uint32_t *counter = bucket + 1; counter < bucket + BUCKET && *own % TAGS != tag; counter++)
        if (*counter % TAGS == tag || *counter < *own) own = counter;
    uint32_t count = *own / TAGS;
    *own = (count + blocks) * TAGS + tag;
    return count;
}

/* Return the logarithm of a place's period. Powers of two need no division, and few weights keep the file small. */
static inline int shift_for(uint64_t count, size_t bytes) {
    int by_count = log2_of((count >> log2_of(mode.first_blocks)) + 1);
    int by_bytes = log2_of(mode.certain_bytes) + (mode.ns_per_pass ? halvings : 0) - log2_of(bytes);
    int shift = by_count < by_bytes ? by_count : by_bytes;
    return shift > 0 ? shift : 0;
}

static inline Countdown *countdown_for(const Gate *gate, uint64_t place) {
    if (gate != gates || mode.ns_per_pass) return NULL;
    return countdowns + (place * 0x9E3779B97F4A7C15u >> (64 - COUNTDOWN_BITS));
}

/* Sample a block if its place's countdown has run out, or else by chance. */
static __attribute__((noinline)) bool draw(Gate *gate, Domain domain, void *block, size_t bytes, uint32_t weight,
                                           const ThreadState *thread, const void *caller, uint64_t place) {
    Countdown *countdown = countdown_for(gate, place);
    bool is_due = countdown && countdown->place == place && countdown->left;
    uint32_t period = is_due ? countdown->period : 1;
    int shift = shift_for(count_place(place, period), bytes * weight);
    if (!is_due && shift && random_number(gate) >> (32 - shift)) return false;
    if (is_due) countdown->left = 0;
    else period = 1u << shift;
    /* A countdown is never cut short for another place, since that would bias the sample. */
    if (countdown && shift && !countdown->left)
        *countdown = (Countdown){place, 1 + (uint32_t)sampler_random((2u << shift) - 1), 1u << shift};
    gate->work += SAMPLE_WORK;
    return take(domain, block, bytes, weight * period, thread, caller);
}

bool consider(Gate *gate, Domain domain, void *block, size_t bytes, const void *caller) {
    if (!atomic_load_explicit(&is_on, memory_order_acquire)) {
        gate->countdown = IDLE_COUNTDOWN;
        return false;
    }
    uint32_t weight = 1;
    if (bytes <= LARGEST_SMALL_BYTES) {
        if (mode.ns_per_pass) weight = reopen(gate);
        else gate->countdown = 1;
    }
    const ThreadState *thread = gate == gates ? py.PyThreadState_GetUnchecked() : py.PyGILState_GetThisThreadState();
    if (!block || (thread && thread->interpreter != facts.main_interpreter)) return false;

    /* The size tells apart the objects that one call makes. A size that keeps changing must not look ever new. */
    uint64_t size_class = bytes <= 128 ? (bytes + 15) / 16 : (uint64_t)log2_of(bytes) + 2;
    uint64_t place = (thread ? position_of(thread) : 0) + (uintptr_t)caller + (size_class << 56);
    Countdown *countdown = countdown_for(gate, place);
    if (countdown && countdown->place == place && countdown->left > 1) {
        countdown->left--;
        return false;
    }
    return draw(gate, domain, block, bytes, weight, thread, caller, place);
}

/* Set how often the density is halved, and pace the gates. They do that themselves as blocks pass, but after a burst, a
 * quiet program would take long to send enough of them. */
EXPORT void sampler_pace(int wanted_halvings) {
    halvings = wanted_halvings;
    uint64_t now = monotonic_ns();
    for (Gate *gate = gates; gate <= gates + GATE_COUNT; gate++) {
        if (gate->period <= 1 || now < gate->checked_ns + (WORK_PER_CHECK * mode.ns_per_pass << halvings)) continue;
        pace(gate);
        if (gate->countdown >= 2 * (int32_t)gate->period) gate->countdown = (int32_t)gate->period;
    }
    free_lists_pace(halvings);
}

/* Make every place in the code count as new again. */
static void reset_counters(void) {
    if (counters) memset(counters, 0, sizeof *counters << COUNTER_BITS);
    memset(countdowns, 0, sizeof countdowns);
    free_lists_bypass(mode.first_deaths, mode.resting_turns);
}

EXPORT void sampler_next_interval(void) {
    snapshots_taken++;
    left_at_exit_next_interval();
    reset_counters();
}

/* Start sampling, or change how. Return whether there was memory for it. */
EXPORT bool sampler_start(const Mode *wanted) {
    if (!counters && samples_lock()) {
        if ((counters = map_pages(sizeof *counters << COUNTER_BITS, &sampler_bytes))) samples_prepare();
        samples_unlock();
    }
    mode = *wanted;
    for (uint64_t index = 0; index <= GATE_COUNT; index++)
        gates[index] = (Gate){.period = 1, .checked_ns = monotonic_ns(), .random = mix(1, index)};
    sampler_pace(0);
    reset_counters();
    is_on = counters != NULL;
    return is_on;
}

EXPORT void sampler_pause(void) { is_on = false; }

EXPORT void sampler_stop(void) {
    sampler_pause();
    samples_clear();
}

/* Leave this thread's allocations out until `sampler_include`, which takes the result. */
EXPORT int sampler_exclude(void) {
    for (int index = 0; index < MOST_EXCUSED; index++)
        if (atomic_compare_exchange_strong(&excused[index], &(uintptr_t){0}, this_thread())) return index;
    return -1;
}

EXPORT void sampler_include(int index) {
    if (index >= 0) excused[index] = 0;
}
