#include "python_hooks.h"

#include "sampler.h"

/* Sampled blocks stay where pymalloc put them. In malloc's heap they would need no hook on pymalloc's `free`, but would
 * keep that heap from shrinking. */
static Allocator wrapped[SYSTEM];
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

static inline bool leave(Gate *gate, Domain domain, void *block, size_t bytes) {
    if (domain != RAW && bytes > LARGEST_SMALL_BYTES)
        atomic_store_explicit(&thread_in_pymalloc, 0, memory_order_relaxed);
    return consider(gate, domain, block, bytes, NULL);
}

static __attribute__((noinline)) void *sampled_malloc(void *context, size_t bytes, Domain domain, Gate *gate) {
    bool is_own = enter(domain, bytes);
    char *block = wrapped[domain].malloc(context, bytes);
    /* What the last owner left where an object has its type could make a buffer look like a lost object. */
    if (is_own && leave(gate, domain, block, bytes))
        for (size_t at = 8; at <= 40 && at + 8 <= bytes; at += 16) memset(block + at, 0, 8);
    return block;
}

static __attribute__((noinline)) void *sampled_calloc(void *context, size_t count, size_t each, Domain domain,
                                                      Gate *gate) {
    bool is_own = enter(domain, count * each);
    void *block = wrapped[domain].calloc(context, count, each);
    if (is_own) leave(gate, domain, block, count * each);
    return block;
}

static __attribute__((noinline)) void *sampled_realloc(void *context, void *old, size_t bytes, Domain domain,
                                                       Gate *gate) {
    bool is_own = enter(domain, bytes);
    void *block = wrapped[domain].realloc(context, old, bytes);
    if (is_own) leave(gate, domain, block, bytes);
    return block;
}

/* A block leaves the table before it is freed, since another thread may get its address at once. */
#define HOOKS(domain)                                                                                \
    static HOT void *malloc_##domain(void *context, size_t bytes) {                                  \
        Gate *gate = gate_for(domain);                                                               \
        if (passes(gate, bytes)) return sampled_malloc(context, bytes, domain, gate);                \
        return wrapped[domain].malloc(context, bytes);                                               \
    }                                                                                                \
    static HOT void *calloc_##domain(void *context, size_t count, size_t each) {                     \
        Gate *gate = gate_for(domain);                                                               \
        if (passes(gate, count * each)) return sampled_calloc(context, count, each, domain, gate);   \
        return wrapped[domain].calloc(context, count, each);                                         \
    }                                                                                                \
    static HOT void *realloc_##domain(void *context, void *old, size_t bytes) {                      \
        Gate *gate = gate_for(domain);                                                               \
        release_to_resize(old);                                                                      \
        if (passes(gate, bytes)) return sampled_realloc(context, old, bytes, domain, gate);          \
        return wrapped[domain].realloc(context, old, bytes);                                         \
    }                                                                                                \
    static __attribute__((noinline)) void sampled_free_##domain(void *context, void *block) {        \
        samples_forget(block, false);                                                                \
        wrapped[domain].free(context, block);                                                        \
    }                                                                                                \
    static HOT void free_##domain(void *context, void *block) {                                      \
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

/* Put in the hooks that are missing, and return whether any was. Then the samples so far are dropped. */
EXPORT bool python_hooks_install(void) {
    bool was_missing = false;
    for (Domain domain = RAW; domain < SYSTEM; domain++) {
        if (is_reached(domain)) continue;
        if (!was_missing) samples_clear();
        was_missing = true;
        py.PyMem_GetAllocator(domain, &wrapped[domain]);
        /* The context stays, so that a thread without the GIL is unharmed if it reads half of each allocator. */
        Allocator hook = hooks[domain];
        hook.context = wrapped[domain].context;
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
