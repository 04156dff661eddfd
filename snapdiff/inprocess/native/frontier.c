/* The objects that the walk has seen. Nothing is written to them unless they are pinned, so that a forked child
 * copies few pages. */
#include "walk.h"

#include "samples.h"

/* No object is smaller than 16 bytes, and each has half a byte of flags. */
enum { REGION_BITS = 20, SLOT_BITS = 4, REGION_BYTES = 1 << (REGION_BITS - SLOT_BITS - 1) };
/* The walk's own Python code changes, and may free, what the capture made just before it. It also empties the caches
 * of abstract base classes, so weak references are pinned too. */
enum { PINNED_YOUNGEST = 4096 };

static inline uint8_t *flag_byte(Walk *walk, const Object *object, bool may_add) {
    uintptr_t key = ((uintptr_t)object >> REGION_BITS) + 1;
    __typeof__(*walk->recent_regions) *recent = &walk->recent_regions[key % 256];
    if (recent->key != key) {
        uint8_t **flags = may_add ? map_add(&walk->regions, key) : map_find(&walk->regions, key);
        if (flags && !*flags && may_add) *flags = map_pages(REGION_BYTES, NULL);
        if (!flags || !*flags) return NULL;
        recent->key = key;
        recent->flags = *flags;
    }
    return recent->flags + ((uintptr_t)object >> (SLOT_BITS + 1)) % REGION_BYTES;
}

static inline unsigned flag_shift(const Object *object) { return ((uintptr_t)object >> SLOT_BITS & 1) * 4; }

unsigned flags_of(Walk *walk, const Object *object) {
    uint8_t *byte = flag_byte(walk, object, false);
    return byte ? *byte >> flag_shift(object) & 15 : 0;
}

void discover(Walk *walk, Object *object, unsigned flags) {
    uint8_t *byte = flag_byte(walk, object, true);
    flags |= SEEN | (walk->pins_all ? PINNED : 0) | ((uintptr_t)object & ODD_WORD);
    unsigned added = byte ? flags & ~(*byte >> flag_shift(object)) : 0;
    if (!byte || (added & SEEN && !PUSH(&walk->pending, Object *, object))) {
        walk->has_failed = true;
        return;
    }
    if (added & PINNED) py.Py_IncRef(object);
    if (added) *byte |= (uint8_t)(added << flag_shift(object));
}

/* The links that come before each object that the collector tracks. Their low bits are flags. */
typedef struct {
    uintptr_t next, previous;
} Links;

static inline Links *linked(uintptr_t link) { return (Links *)(link & ~(uintptr_t)3); }

/* `gc.get_objects()` would write to every object, and leave out those that are frozen. */
void list_tracked(Walk *walk, bool with_tuples, Type *tuple_type) {
    Object *youngest = py.PyList_New(0);
    if (!youngest) {
        py.PyErr_Clear();
        walk->has_failed = true;
        return;
    }
    /* The heads of the generations follow one another, with two counters each. In some versions, a pointer to the
     * first comes between the third and that of the frozen objects. */
    char *first = (char *)linked(((Links *)youngest - 1)->next);
    py.Py_DecRef(youngest);
    const int offsets[] = {0, 24, 48, FIELD(char *, first, 72) == first ? 80 : 72};
    size_t count = 0;
    for (int generation = 0; generation < 4; generation++) {
        Links *head = (Links *)(first + offsets[generation]);
        for (Links *links = linked(head->previous); links != head; links = linked(links->previous)) {
            Object *object = (Object *)(links + 1);
            bool is_dying = !(uint32_t)object->refcount;
            if (!is_dying && (with_tuples || object->type != tuple_type))
                discover(walk, object, count++ < PINNED_YOUNGEST || object->type == facts.weakref_type ? PINNED : 0);
        }
    }
}

static Walk *guarded;
static Allocator unguarded;

/* The memory of a seen object is never used again, so that the walk can still read it on its way out. */
static void guarded_free(void *context, void *block) {
    for (size_t header = 0; block && header <= 32; header += 16) {
        const Object *object = (const Object *)((char *)block + header);
        if (flags_of(guarded, object) && !object->refcount) {
            guarded->has_failed = true;
            return;
        }
    }
    unguarded.free(context, block);
}

void guard_unpinned(Walk *walk) {
    guarded = walk;
    py.PyMem_GetAllocator(OBJECT, &unguarded);
    Allocator guard = unguarded;
    guard.free = guarded_free;
    py.PyMem_SetAllocator(OBJECT, &guard);
}

/* Let go of the pinned objects. */
void frontier_free(Walk *walk) {
    if (!walk->pins_all) py.PyMem_SetAllocator(OBJECT, &unguarded);
    for (uint8_t **flags = NULL; (flags = map_next(&walk->regions, flags));) {
        if (!*flags) continue;
        char *start = (char *)((key_of(flags) - 1) << REGION_BITS);
        for (size_t slot = 0; slot < 2 * REGION_BYTES; slot++) {
            if (slot % 16 == 0 && !(FIELD(uint64_t, *flags, slot / 2) & PINNED * 0x1111111111111111u)) {
                slot += 15;
                continue;
            }
            unsigned found = (*flags)[slot / 2] >> (slot % 2 * 4);
            if (found & PINNED) py.Py_DecRef((Object *)(start + (slot << SLOT_BITS) + (found & ODD_WORD ? 8 : 0)));
        }
        unmap_pages(*flags, REGION_BYTES, NULL);
    }
    map_free(&walk->regions);
}
