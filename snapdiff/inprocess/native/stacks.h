/* Reads the Python stack of a thread in place, and keeps each distinct stack once. */
#pragma once

#include "containers.h"
#include "cpython.h"

enum { MOST_FRAMES = 1024, LONGEST_NAME_BYTES = 4096 };

typedef struct Stack {
    union {
        uint64_t hash;
        struct Stack *next_free;
    };
    uint64_t live_bytes, peak_bytes, saved_for; /* see peak.c */
    uint64_t least_bytes, most_bytes;           /* since `sampler_take_ranges` */
    struct Stack *next_saved;
    uint32_t uses, depth;
    uint32_t frames[]; /* innermost first; each is the offset of a `FrameRecord` */
} Stack;

/* Followed by the characters of the file's name and the function's. `exports.py` reads it. */
typedef struct {
    uint32_t line;
    uint16_t file_bytes, function_bytes;
    uint16_t file_width, function_width; /* bytes per character, or 0 for the system's encoding of file names */
} FrameRecord;

/* The bytes of the sampler's tables. */
extern size_t sampler_bytes;

/* Return a number for the instruction that the thread is at, and its caller's. This is cheap and needs no lock. */
static inline uintptr_t position_of(const ThreadState *thread);

/* The rest needs the sampler's lock. */

/* Return the thread's stack with one more use, or NULL. Those of `native` that are not 0 come first in it. */
Stack *stack_of(const ThreadState *thread, const uint32_t native[2], uint32_t most_frames);
void stack_release(Stack *stack);
/* Iterate over the stacks that are in use, as `map_next` does. */
Stack **stacks_next(Stack **last);
uint32_t library_frame(const char *file);
/* Copy a frame's record with its names, and return its length. */
size_t copy_frame(uint32_t frame, char *out);
/* Free the stacks, which must be out of use. Frames stay, so that their numbers are good for ever. */
void stacks_clear(void);
/* Start anew without touching the tables, which may be half changed. */
void stacks_abandon(void);

static inline void *innermost_frame(const ThreadState *thread) {
    if (facts.minor_version == 10) return word_at(thread, 3);
    if (facts.minor_version >= 13) return word_at(thread, 9);
    void *c_frame = word_at(thread, 7);
    return c_frame ? word_at(c_frame, facts.minor_version == 11) : NULL;
}

static inline void *caller_of(const void *frame) {
    return word_at(frame, facts.minor_version == 10 ? 3 : facts.minor_version == 11 ? 6 : 1);
}

static inline Object *code_of(const void *frame) {
    /* From 3.14, the low bits are flags. */
    return (Object *)((uintptr_t)word_at(frame, facts.minor_version <= 11 ? 4 : 0) & ~(uintptr_t)3);
}

/* Return the address of the frame's instruction. In 3.10, that is an offset from its code object. */
static inline uintptr_t instruction_of(const void *frame) {
    if (facts.minor_version > 10) return (uintptr_t)word_at(frame, 7);
    return (uintptr_t)code_of(frame) + (uintptr_t)(2 * (intptr_t)FIELD(int32_t, frame, 96));
}

static inline uintptr_t position_of(const ThreadState *thread) {
    void *frame = innermost_frame(thread);
    if (!frame) return 0;
    void *caller = caller_of(frame);
    return instruction_of(frame) + (caller ? instruction_of(caller) << 20 : 0);
}
