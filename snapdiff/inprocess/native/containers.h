/* A growing buffer and a hash map, on pages of their own. Both start out as zeros. */
#pragma once

#include <string.h>

#include "system.h"

typedef struct {
    char *data;
    size_t used, capacity; /* in bytes */
    size_t *account;
    bool has_failed; /* an addition was dropped for lack of memory */
} Buffer;

bool buffer_grow(Buffer *buffer, size_t more);
void buffer_free(Buffer *buffer);

static inline bool buffer_reserve(Buffer *buffer, size_t more) {
    return buffer->used + more <= buffer->capacity || buffer_grow(buffer, more);
}

static inline bool buffer_add(Buffer *buffer, const void *bytes, size_t count) {
    if (!count) return true;
    if (!buffer_reserve(buffer, count)) return false;
    memcpy(buffer->data + buffer->used, bytes, count);
    buffer->used += count;
    return true;
}

#define PUSH(buffer, type, ...) buffer_add(buffer, &(type){__VA_ARGS__}, sizeof(type))
#define ITEMS(buffer, type) ((type *)(buffer)->data)
#define COUNT(buffer, type) ((buffer)->used / sizeof(type))

/* Maps keys other than 0 to values of `value_bytes`, a multiple of 8. Adding or removing a key moves the values. */
typedef struct {
    size_t value_bytes;
    size_t *account;
    char *slots;
    size_t count, capacity;
} Map;

void *map_find(const Map *map, uint64_t key);
/* Return the key's value, which is zeroed if the key is new, or NULL for lack of memory. */
void *map_add(Map *map, uint64_t key);
void map_remove(Map *map, void *value);
/* Return the value after `value`, or the first for NULL, or NULL after the last. */
void *map_next(const Map *map, void *value);
void map_free(Map *map);

static inline uint64_t key_of(const void *value) { return ((const uint64_t *)value)[-1]; }

/* Return a hash of both numbers, which is never 0. */
static inline uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15u;
    hash ^= hash >> 29;
    return hash + !hash;
}
