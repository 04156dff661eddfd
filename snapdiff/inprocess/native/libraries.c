#include "libraries.h"

#include "samples.h"

enum { MOST_LIBRARIES = 4096, LONGEST_PATH = 480, REGION_BITS = 16, REGIONS = 1 << 16, MOST_SCANNED_BYTES = 2048 };

typedef struct {
    uintptr_t start, end;
    bool is_extension;
} Code;

static Code codes[MOST_LIBRARIES];
static char paths[MOST_LIBRARIES][LONGEST_PATH];
static size_t count;
/* Says of most addresses that no extension's code is there. */
static bool has_extension[REGIONS];

bool libraries_add(const char *path, uintptr_t start, uintptr_t end) {
    const char *name = strrchr(path, '/') + 1;
    if (strlen(path) >= LONGEST_PATH) path = name;
    for (size_t index = 0; index < count; index++)
        if (codes[index].start == start && !strcmp(paths[index], path)) return false;
    if (count == MOST_LIBRARIES || !samples_lock()) return false;
    bool is_extension = strstr(name, ".cpython-") || strstr(name, ".abi3.") || (strncmp(name, "lib", 3) && strncmp(name, "ld-", 3));
    for (uintptr_t region = start >> REGION_BITS; is_extension && region <= end >> REGION_BITS; region++)
        has_extension[region % REGIONS] = true;
    strcpy(paths[count], path);
    codes[count++] = (Code){start, end, is_extension};
    samples_unlock();
    return true;
}

static const Code *code_at(uintptr_t address) {
    for (const Code *code = codes + count; code-- > codes;)
        if (address - code->start < code->end - code->start) return code;
    return NULL;
}

uint32_t frame_of_library(const void *address) {
    const Code *code = address ? code_at((uintptr_t)address) : NULL;
    return code ? library_frame(paths[code - codes]) : 0;
}

/* Return an address within the C frame of the interpreter's loop, or NULL. */
static const void *interpreter_loop(const ThreadState *thread) {
    if (facts.minor_version < 13) return word_at(thread, facts.minor_version == 10 ? 6 : 7);
    const void *frame = innermost_frame(thread);
    while (frame && code_of(frame) && code_of(frame)->type == facts.code_type) frame = caller_of(frame);
    return frame;
}

/* An unwinder would take the dynamic linker's lock, and could hang the program. So this looks for the first address of
 * an extension's code on the stack, below the interpreter's loop. That can be one which an earlier call left behind. */
__attribute__((no_sanitize("address"))) uint32_t frame_of_extension(const ThreadState *thread, const void *stack_end) {
    if (!count || !thread || !innermost_frame(thread)) return 0;
    uintptr_t top = (uintptr_t)interpreter_loop(thread) & -sizeof(uintptr_t), bottom = (uintptr_t)stack_end;
    if (top < bottom || top - bottom > 1 << 20) return 0; /* the thread has switched to another stack */
    if (top - bottom > MOST_SCANNED_BYTES) bottom = top - MOST_SCANNED_BYTES;
    for (const uintptr_t *word = (const uintptr_t *)top; (uintptr_t)--word > bottom;) {
        const Code *code = has_extension[(*word >> REGION_BITS) % REGIONS] ? code_at(*word) : NULL;
        if (code && code->is_extension) return library_frame(paths[code - codes]);
    }
    return 0;
}
