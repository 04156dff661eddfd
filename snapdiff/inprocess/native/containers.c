#include "containers.h"

enum { FIRST_BYTES = 1 << 14, FIRST_SLOTS = 1 << 10 };

bool buffer_grow(Buffer *buffer, size_t more) {
    size_t capacity = buffer->capacity ? buffer->capacity : FIRST_BYTES;
    while (capacity < buffer->used + more) capacity *= 2;
    char *data = grow_pages(buffer->data, buffer->capacity, capacity, buffer->account);
    if (!data) {
        buffer->has_failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_free(Buffer *buffer) {
    unmap_pages(buffer->data, buffer->capacity, buffer->account);
    *buffer = (Buffer){.account = buffer->account};
}

static size_t slot_bytes(const Map *map) { return sizeof(uint64_t) + map->value_bytes; }
static uint64_t *slot_at(const Map *map, size_t index) { return (uint64_t *)(map->slots + index * slot_bytes(map)); }
static size_t index_of(const Map *map, void *value) { return (size_t)((char *)value - map->slots) / slot_bytes(map); }
static size_t home_of(const Map *map, uint64_t key) { return (mix(0, key) >> 16) & (map->capacity - 1); }

/* Return the slot that has the key, or the empty one where it belongs. */
static uint64_t *probe(const Map *map, uint64_t key) {
    for (size_t index = home_of(map, key);; index = (index + 1) & (map->capacity - 1)) {
        uint64_t *slot = slot_at(map, index);
        if (*slot == key || !*slot) return slot;
    }
}

void *map_find(const Map *map, uint64_t key) {
    if (!map->count) return NULL;
    uint64_t *slot = probe(map, key);
    return *slot ? slot + 1 : NULL;
}

static bool map_grow(Map *map) {
    Map larger = *map;
    larger.capacity = map->capacity ? 2 * map->capacity : FIRST_SLOTS;
    larger.slots = map_pages(larger.capacity * slot_bytes(map), map->account);
    if (!larger.slots) return false;
    for (size_t index = 0; index < map->capacity; index++) {
        uint64_t *slot = slot_at(map, index);
        if (*slot) memcpy(probe(&larger, *slot), slot, slot_bytes(map));
    }
    map_free(map);
    *map = larger;
    return true;
}

void *map_add(Map *map, uint64_t key) {
    if (4 * map->count >= 3 * map->capacity && !map_grow(map)) return map_find(map, key);
    uint64_t *slot = probe(map, key);
    map->count += !*slot;
    *slot = key;
    return slot + 1;
}

void map_remove(Map *map, void *value) {
    size_t mask = map->capacity - 1, hole = index_of(map, value);
    /* A later key moves into the hole if its search passes there. */
    for (size_t index = (hole + 1) & mask; *slot_at(map, index); index = (index + 1) & mask) {
        if (((index - home_of(map, *slot_at(map, index))) & mask) >= ((index - hole) & mask)) {
            memcpy(slot_at(map, hole), slot_at(map, index), slot_bytes(map));
            hole = index;
        }
    }
    memset(slot_at(map, hole), 0, slot_bytes(map));
    map->count--;
}

void *map_next(const Map *map, void *value) {
    for (size_t index = value ? index_of(map, value) + 1 : 0; index < map->capacity; index++)
        if (*slot_at(map, index)) return slot_at(map, index) + 1;
    return NULL;
}

void map_free(Map *map) {
    unmap_pages(map->slots, map->capacity * slot_bytes(map), map->account);
    *map = (Map){.value_bytes = map->value_bytes, .account = map->account};
}
