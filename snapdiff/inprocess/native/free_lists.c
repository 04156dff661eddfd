/* A dead dict, list, tuple or float goes to a free list, and the next line that needs one takes it from there. No
 * allocator sees that, so a sample would name the line that first had the block, and never the line that leaks.
 *
 * So their deallocators are wrapped. In turns, dead objects are really freed, which empties the free lists and makes
 * every line allocate for itself. Between the turns, a sample whose object dies loses its stack.
 */
#include "sampler.h"

#include "free_lists.h"

enum { DICT, LIST, TUPLE, FLOAT, TYPE_COUNT };
enum { TURN_DEATHS = 8192, MOST_UNGUARDED_DEPTH = 16, TYPE_BYTES = 408 };

static Type *types[TYPE_COUNT];
/* CPython recycles only the exact types, so an object that dies as an instance of a copy is freed. The copy has the
 * original deallocator, which looks for itself there before it guards against deep recursion. */
static union {
    Type type;
    char bytes[2 * TYPE_BYTES];
} copies[TYPE_COUNT];
static int64_t deaths_left;
static uint64_t turn_deaths = TURN_DEATHS;
static uint64_t resting_turns;
static bool is_bypassing;
/* How many deallocators are running without that guard. It is unsigned, so that a race between interpreters, which
 * share no GIL, can only turn the guard on too early. */
static uint32_t unguarded_depth;

void free_lists_bypass(uint64_t deaths, uint64_t rest) {
    is_bypassing = true;
    deaths_left = (int64_t)deaths;
    resting_turns = rest;
}

/* Each change of turn shuffles the blocks that the program reuses. That scatters the objects that it keeps, and slows
 * its full collections. So a longer interval has longer turns, and not more of them. */
void free_lists_pace(int halvings) {
    turn_deaths = (uint64_t)TURN_DEATHS << halvings;
    if (!is_bypassing && sampler_has_time()) deaths_left = 0; /* a quiet program would take long to end its rest */
}

static inline void die_unguarded(Object *object, int index) {
    unguarded_depth++;
    copies[index].type.deallocate(object);
    unguarded_depth--;
}

static __attribute__((noinline)) void die_slowly(Object *object, int index) {
    if (deaths_left <= 0) {
        is_bypassing = !is_bypassing || !resting_turns || sampler_has_time();
        deaths_left = (int64_t)(is_bypassing ? turn_deaths : sampler_random(2 * resting_turns * turn_deaths));
    }
    if (object->type == types[index] && (is_bypassing || unguarded_depth > MOST_UNGUARDED_DEPTH)) {
        object->type = &copies[index].type;
        copies[index].type.deallocate(object);
        return;
    }
    if (object->type == types[index]) samples_mark_recycled((char *)object - (index == FLOAT ? 0 : GC_HEADER_BYTES));
    die_unguarded(object, index);
}

#define WRAPPER(index, header_bytes)                                                                \
    static HOT void die_##index(Object *object) {                                                   \
        if (RARELY(--deaths_left <= 0 || is_bypassing || unguarded_depth > MOST_UNGUARDED_DEPTH) || \
            may_be_sampled((char *)object - header_bytes))                                          \
            die_slowly(object, index);                                                              \
        else die_unguarded(object, index);                                                          \
    }

WRAPPER(DICT, GC_HEADER_BYTES)
WRAPPER(LIST, GC_HEADER_BYTES)
WRAPPER(TUPLE, GC_HEADER_BYTES)
WRAPPER(FLOAT, 0)

static void (*const wrappers[TYPE_COUNT])(Object *) = {die_DICT, die_LIST, die_TUPLE, die_FLOAT};

/* Wrap the deallocators of the first `count` of these types: dict, list, tuple and float. Unwrap the others. */
EXPORT void free_lists_watch(Type *const *wanted, int count) {
    for (int index = 0; index < TYPE_COUNT; index++) {
        Type *type = wanted[index];
        if (!types[index]) memcpy(&copies[index], types[index] = type, TYPE_BYTES);
        if (index < count && type->deallocate == copies[index].type.deallocate) type->deallocate = wrappers[index];
        if (index >= count && type->deallocate == wrappers[index]) type->deallocate = copies[index].type.deallocate;
    }
}

bool is_recycled_unseen(const Type *type) {
    if (type == types[FLOAT]) return type->deallocate != wrappers[FLOAT];
    return type == facts.int_type && facts.minor_version >= 14;
}
