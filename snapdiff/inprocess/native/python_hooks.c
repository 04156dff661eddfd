#include "python_hooks.h"

#include <errno.h>

#include "sampler.h"

static Allocator wrapped[SYSTEM];
/* Such a domain needs no hook on `free`, the costliest of all: its samples are in raw memory, and are freed there. */
static bool moves_samples[SYSTEM];
/* pymalloc passes large blocks on to the raw allocator, where they must not be sampled again. */
static _Atomic uintptr_t thread_in_pymalloc;
static _Atomic uintptr_t probing_thread;
static unsigned reached_domains;

/* Return whether this allocation is the hook's own to sample. */
static inline bool enter(Domain domain, size_t bytes) {
    if (domain != RAW && bytes <= LARGEST_SMALL_BYTES) return true;
    uintptr_t self = this_thread();
    if (probing_thread == self) {
        reached_domains |= 1u << domain;
        return false;
    }
    if (domain == RAW) return atomic_load_explicit(&thread_in_pymalloc, memory_order_relaxed) != self;
    atomic_store_explicit(&thread_in_pymalloc, self, memory_order_relaxed);
    return true;
}

/* Return a copy of a small block outside pymalloc's arenas, and free the block. Return NULL for lack of memory.
 *
 * pymalloc passes a request for no bytes on to the raw allocator, and likewise whatever happens to that block later. */
static void *moved_to_raw(Domain domain, void *context, void *block, size_t bytes) {
    int error = errno;
    atomic_store_explicit(&thread_in_pymalloc, this_thread(), memory_order_relaxed);
    void *empty = wrapped[domain].malloc(context, 0);
    void *copy = empty ? wrapped[domain].realloc(context, empty, bytes) : NULL;
    atomic_store_explicit(&thread_in_pymalloc, 0, memory_order_relaxed);
    if (copy) memcpy(copy, block, bytes);
    wrapped[domain].free(context, copy ? block : empty);
    errno = error;
    return copy;
}

/* Sample a new block if its turn has come, and return whether it did. That may move it. */
static inline bool leave(Domain domain, void *context, void **block, size_t bytes) {
    bool is_small = bytes <= LARGEST_SMALL_BYTES;
    if (domain != RAW && !is_small) atomic_store_explicit(&thread_in_pymalloc, 0, memory_order_relaxed);
    uint32_t weight = *block ? choose(gate_for(domain), bytes, NULL) : 0;
    if (weight && is_small && moves_samples[domain]) {
        void *copy = moved_to_raw(domain, context, *block, bytes);
        if (!copy) return false;
        *block = copy;
    }
    return weight && take(domain, *block, bytes, weight, NULL);
}

static __attribute__((noinline)) void *sampled_malloc(Domain domain, void *context, size_t bytes) {
    bool is_own = enter(domain, bytes);
    void *block = wrapped[domain].malloc(context, bytes);
    /* What the last owner left where an object has its type could make a buffer look like a lost object. */
    if (is_own && leave(domain, context, &block, bytes))
        for (size_t at = 8; at <= 40 && at + 8 <= bytes; at += 16) memset((char *)block + at, 0, 8);
    return block;
}

static __attribute__((noinline)) void *sampled_calloc(Domain domain, void *context, size_t count, size_t each) {
    bool is_own = enter(domain, count * each);
    void *block = wrapped[domain].calloc(context, count, each);
    if (is_own) leave(domain, context, &block, count * each);
    return block;
}

static __attribute__((noinline)) void *sampled_realloc(Domain domain, void *context, void *old, size_t bytes) {
    bool is_own = enter(domain, bytes);
    void *block = wrapped[domain].realloc(context, old, bytes);
    if (is_own) leave(domain, context, &block, bytes);
    return block;
}

/* A block leaves the table before it is freed, since another thread may get its address at once. */
#define HOOKS(domain)                                                                                \
    static void *malloc_##domain(void *context, size_t bytes) {                                      \
        if (passes(gate_for(domain), bytes)) return sampled_malloc(domain, context, bytes);          \
        return wrapped[domain].malloc(context, bytes);                                               \
    }                                                                                                \
    static void *calloc_##domain(void *context, size_t count, size_t each) {                         \
        if (passes(gate_for(domain), count * each)) return sampled_calloc(domain, context, count, each); \
        return wrapped[domain].calloc(context, count, each);                                         \
    }                                                                                                \
    static void *realloc_##domain(void *context, void *old, size_t bytes) {                          \
        release(old);                                                                                \
        if (passes(gate_for(domain), bytes)) return sampled_realloc(domain, context, old, bytes);    \
        return wrapped[domain].realloc(context, old, bytes);                                         \
    }                                                                                                \
    static __attribute__((noinline)) void sampled_free_##domain(void *context, void *block) {        \
        samples_forget(block);                                                                       \
        wrapped[domain].free(context, block);                                                        \
    }                                                                                                \
    static void free_##domain(void *context, void *block) {                                          \
        if (may_be_sampled(block)) sampled_free_##domain(context, block);                            \
        else wrapped[domain].free(context, block);                                                   \
    }

HOOKS(RAW)
HOOKS(MEM)
HOOKS(OBJECT)

static const Allocator hooks[SYSTEM] = {
    {NULL, malloc_RAW, calloc_RAW, realloc_RAW, free_RAW},
    {NULL, malloc_MEM, calloc_MEM, realloc_MEM, free_MEM},
    {NULL, malloc_OBJECT, calloc_OBJECT, realloc_OBJECT, free_OBJECT},
};

/* Another profiler may be on top of the hook, or may have dropped it when it put back what it had found. */
static bool is_reached(Domain domain) {
    Allocator top;
    py.PyMem_GetAllocator(domain, &top);
    if (top.malloc == hooks[domain].malloc) return true;
    reached_domains = 0;
    probing_thread = this_thread();
    void *block = top.malloc(top.context, LARGEST_SMALL_BYTES + 1);
    probing_thread = 0;
    top.free(top.context, block);
    return !block || reached_domains & (1u << domain); /* hooking twice would make a loop */
}

bool python_hooks_are_reached(void) { return is_reached(RAW) && is_reached(MEM) && is_reached(OBJECT); }

/* Stop moving samples, unless another profiler is on top and would not call a new hook. */
static void hook_free(Domain domain) {
    Allocator top;
    py.PyMem_GetAllocator(domain, &top);
    if (top.malloc != hooks[domain].malloc) return;
    top.free = hooks[domain].free;
    py.PyMem_SetAllocator(domain, &top);
    moves_samples[domain] = false;
}

/* Put in the hooks that are missing, and return whether any was. Then the samples so far are dropped.
 *
 * With `takes_all`, no sample is moved, since the whole heap would leave pymalloc. */
EXPORT bool python_hooks_install(bool takes_all) {
    const char *allocator = py._PyMem_GetCurrentAllocatorName();
    bool was_missing = false, may_move = !takes_all && allocator && !strcmp(allocator, "pymalloc");
    for (Domain domain = RAW; domain < SYSTEM; domain++) {
        if (takes_all && moves_samples[domain]) hook_free(domain);
        if (is_reached(domain)) continue;
        if (!was_missing) samples_clear();
        was_missing = true;
        py.PyMem_GetAllocator(domain, &wrapped[domain]);
        /* The context stays, so that a thread without the GIL is unharmed if it reads half of each allocator. */
        Allocator hook = hooks[domain];
        hook.context = wrapped[domain].context;
        if ((moves_samples[domain] = may_move && domain != RAW)) hook.free = wrapped[domain].free;
        py.PyMem_SetAllocator(domain, &hook);
    }
    return was_missing;
}

/* Take out the hooks, except any that another profiler has hooked in its turn. */
EXPORT void python_hooks_remove(void) {
    for (Domain domain = RAW; domain < SYSTEM; domain++) {
        Allocator top;
        py.PyMem_GetAllocator(domain, &top);
        if (top.malloc == hooks[domain].malloc) py.PyMem_SetAllocator(domain, &wrapped[domain]);
    }
}

/* Call `_PyObject_DebugMallocStats`, which prints nothing unless it finds pymalloc's own function in place. */
EXPORT void python_hooks_print_statistics(int (*print)(void *), void *file) {
    Allocator top, unhooked;
    py.PyMem_GetAllocator(OBJECT, &top);
    unhooked = top;
    if (top.malloc == hooks[OBJECT].malloc) unhooked.malloc = wrapped[OBJECT].malloc;
    py.PyMem_SetAllocator(OBJECT, &unhooked);
    print(file);
    py.PyMem_SetAllocator(OBJECT, &top);
}
