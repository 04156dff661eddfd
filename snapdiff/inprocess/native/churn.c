#include "churn.h"

#include "collector.h"

/* Every program makes temporaries that die at once, and the next takes the same memory. Only what lives while this
 * much is allocated, itself included, makes the process larger. What the collector frees has cost its time, however
 * briefly it lived, so its line counts in any case. */
enum { SHORTEST_LIFE_KIB = 1024, MOST_STACKS = 4096 };

static Map by_stack = {.value_bytes = sizeof(uint64_t), .account = &sampler_bytes};
static uint64_t total_bytes;
static uint32_t began_at;

void churn_add(const Sample *sample) {
    uint32_t age = allocation_clock - sample->born_at;
    bool is_brief = age < SHORTEST_LIFE_KIB;
    if ((is_brief && !running_collection) || age > allocation_clock - began_at) return;
    uint64_t bytes = (uint64_t)sample->bytes * sample->weight, key = (uintptr_t)sample->stack;
    uint64_t *total = by_stack.count < MOST_STACKS ? map_add(&by_stack, key) : map_find(&by_stack, key);
    total_bytes += is_brief ? 0 : bytes;
    if (total) {
        sample->stack->uses += !*total;
        *total += bytes + !bytes;
    }
}

void churn_abandon(void) {
    by_stack = (Map){.value_bytes = sizeof(uint64_t), .account = &sampler_bytes};
    total_bytes = 0;
    began_at = allocation_clock;
}

void churn_clear(void) {
    for (uint64_t *total = NULL; (total = map_next(&by_stack, total));) stack_release((Stack *)key_of(total));
    map_free(&by_stack);
    churn_abandon();
}

/* Return the churn since the last call as words: its bytes, and then the bytes and the stack of each site. */
EXPORT Object *sampler_take_churn(void) {
    Buffer out = {0};
    if (samples_lock()) {
        PUSH(&out, uint64_t, total_bytes);
        for (uint64_t *total = NULL; (total = map_next(&by_stack, total));) {
            PUSH(&out, uint64_t, *total);
            export_stack(&out, (Stack *)key_of(total));
        }
        churn_clear();
        samples_unlock();
    }
    return exported_words(&out);
}
