/* No Python object is made or kept here: a frame is stored as a copy of its names. */
#include "stacks.h"

/* Frames are never forgotten, so a program that keeps generating code gets no more of them beyond this. */
enum { MOST_FRAME_BYTES = 64 << 20, CACHED_FRAMES = 1 << 13, CHUNK_BYTES = 1 << 16 };

typedef struct {
    const char *data;
    uint16_t bytes, width;
} Text;

typedef struct {
    uint64_t key, frame;
} CachedFrame;

size_t sampler_bytes;

static Buffer records = {.account = &sampler_bytes};
static Map frames = {.value_bytes = sizeof(uint64_t), .account = &sampler_bytes};
static CachedFrame *cache;
static Map stacks = {.value_bytes = sizeof(Stack *), .account = &sampler_bytes};
static Stack *free_stacks[MOST_FRAMES + 1]; /* by depth */
static char *chunk;                         /* its first word points to the one before */
static size_t chunk_used;

static uint64_t mix_text(uint64_t hash, Text text) {
    for (size_t at = 0; at < text.bytes; at += 8) {
        uint64_t word = 0;
        memcpy(&word, text.data + at, text.bytes - at < 8 ? text.bytes - at : 8);
        hash = mix(hash, word);
    }
    return mix(hash, text.bytes);
}

/* Return the frame with these names and this line, or 0 if there is no room for it. */
static uint32_t intern_frame(Text file, Text function, uint32_t line) {
    uint64_t key = mix_text(mix_text(mix(0, line), file), function), *frame = map_find(&frames, key);
    if (frame) return (uint32_t)*frame;
    size_t bytes = sizeof(FrameRecord) + file.bytes + function.bytes + 8;
    if (records.used > MOST_FRAME_BYTES || !buffer_reserve(&records, bytes) || !(frame = map_add(&frames, key)))
        return 0;
    *frame = records.used = (records.used + 4) & ~(size_t)3;
    PUSH(&records, FrameRecord, line, file.bytes, function.bytes, file.width, function.width);
    buffer_add(&records, file.data, file.bytes);
    buffer_add(&records, function.data, function.bytes);
    return (uint32_t)*frame;
}

static Text clipped(const char *data, size_t bytes, uint16_t width) {
    return (Text){data, bytes < LONGEST_NAME_BYTES ? (uint16_t)bytes : LONGEST_NAME_BYTES, width};
}

static Text text_of(const String *string) {
    uint16_t width = string->is_wide ? 4 : string->width;
    const char *data = (const char *)string + (string->is_ascii ? facts.ascii_text : facts.compact_text);
    if (!string->is_compact) data = FIELD(const char *, string, facts.compact_text); /* an instance of a subclass */
    return clipped(data, data ? (size_t)string->head.length * width : 0, width);
}

uint32_t library_frame(const char *file) {
    return intern_frame(clipped(file, strlen(file), 0), (Text){"native", 6, 1}, 0);
}

size_t copy_frame(uint32_t frame, char *out) {
    const FrameRecord *record = (FrameRecord *)(records.data + frame);
    size_t bytes = sizeof *record + record->file_bytes + record->function_bytes;
    memcpy(out, record, bytes);
    return bytes;
}

/* Return the stored frame for a running one, or 0 for one that tracebacks leave out too. */
static uint32_t stored_frame(const void *frame) {
    Object *code = code_of(frame);
    if (!code || code->type != facts.code_type) return 0;
    intptr_t offset = (intptr_t)(instruction_of(frame) - (uintptr_t)code);
    if (facts.minor_version > 10) {
        offset -= facts.code_type->basic_size;
        if (offset < 2 * FIELD(int32_t, code, facts.code_first_traceable) || offset >= 2 * length_of(code)) return 0;
    }
    String *file = FIELD(String *, code, facts.code_file), *name = FIELD(String *, code, facts.code_name);
    Object *lines = FIELD(Object *, code, facts.code_lines);
    int32_t first_line = FIELD(int32_t, code, facts.code_first_line);

    /* A freed code object's address is used again, but hardly with all of these alike. */
    uint64_t key = mix(mix((uintptr_t)code, (uint64_t)offset << 48), (uintptr_t)file + file->hash);
    key = mix(mix(key, (uintptr_t)name + name->hash), (uintptr_t)lines + ((uint64_t)length_of(lines) << 48));
    key = mix(key, (uint64_t)first_line);
    CachedFrame *cached = &cache[key % CACHED_FRAMES];
    if (cached->key != key) {
        int line = py.PyCode_Addr2Line(code, (int)offset);
        *cached = (CachedFrame){key, intern_frame(text_of(file), text_of(name), line > 0 ? line : first_line)};
    }
    return (uint32_t)cached->frame;
}

static Stack *new_stack(uint32_t depth) {
    Stack *stack = free_stacks[depth];
    if (stack) {
        free_stacks[depth] = stack->next_free;
        return stack;
    }
    size_t bytes = (sizeof(Stack) + depth * sizeof(uint32_t) + 7) & ~(size_t)7;
    if (!chunk || chunk_used + bytes > CHUNK_BYTES) {
        char *fresh = map_pages(CHUNK_BYTES, &sampler_bytes);
        if (!fresh) return NULL;
        *(char **)fresh = chunk;
        chunk = fresh;
        chunk_used = sizeof(char *);
    }
    chunk_used += bytes;
    return (Stack *)(chunk + chunk_used - bytes);
}

Stack *stack_of(const ThreadState *thread, const uint32_t native[2], uint32_t most_frames) {
    static uint32_t found[MOST_FRAMES];
    if (!cache && !(cache = map_pages(CACHED_FRAMES * sizeof(CachedFrame), &sampler_bytes))) return NULL;
    uint32_t depth = 0;
    if (native[0]) found[depth++] = native[0];
    if (native[1] && native[1] != native[0]) found[depth++] = native[1];
    most_frames = most_frames + depth < MOST_FRAMES ? most_frames + depth : MOST_FRAMES;
    for (void *frame = thread ? innermost_frame(thread) : NULL; frame && depth < most_frames; frame = caller_of(frame))
        if ((found[depth] = stored_frame(frame))) depth++;
    if (!depth) return NULL;

    uint64_t hash = depth;
    for (uint32_t index = 0; index < depth; index++) hash = mix(hash << 1, found[index]);
    Stack **known = map_add(&stacks, hash);
    if (!known) return NULL;
    if (!*known) {
        if (!(*known = new_stack(depth))) {
            map_remove(&stacks, known);
            return NULL;
        }
        **known = (Stack){.hash = hash, .depth = depth};
        memcpy((*known)->frames, found, depth * sizeof(uint32_t));
    }
    (*known)->uses++;
    return *known;
}

void stack_release(Stack *stack) {
    if (--stack->uses) return;
    map_remove(&stacks, map_find(&stacks, stack->hash));
    stack->next_free = free_stacks[stack->depth];
    free_stacks[stack->depth] = stack;
}

Stack **stacks_next(Stack **last) { return map_next(&stacks, last); }

void stacks_clear(void) {
    while (chunk) {
        char *before = *(char **)chunk;
        unmap_pages(chunk, CHUNK_BYTES, &sampler_bytes);
        chunk = before;
    }
    memset(free_stacks, 0, sizeof free_stacks);
    map_free(&stacks);
}

void stacks_abandon(void) {
    records = (Buffer){.account = &sampler_bytes};
    frames = stacks = (Map){.value_bytes = sizeof(uint64_t), .account = &sampler_bytes};
    cache = NULL;
    chunk = NULL;
    memset(free_stacks, 0, sizeof free_stacks);
}
