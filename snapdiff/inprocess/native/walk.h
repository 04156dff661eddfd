/* The state of one heap walk. `heap/native_walk.py` drives it, and answers its questions. */
#pragma once

#include "containers.h"
#include "cpython.h"

/* How to list an instance's references. `Kind` in heap/native_plans.py has the same values. */
typedef enum { NO_REFERENCES, ALL_ALIKE, SET, NAMED, DICT, IN_PYTHON } Kind;

/* What Python has decided for one type. `Plan` in heap/native_plans.py has the same fields, and explains them. */
typedef struct {
    int64_t kind, type_number, fixed_bytes;
    Object *(*size_of)(Object *, Object *);
    int64_t header_bytes, storage_word, has_blocks, least_inspected_bytes;
    int64_t unnamed_label, has_entries, dict_offset, has_managed_dict;
    int64_t member_count, inline_count, field_count;
    int64_t names[]; /* an offset and a label for each member, then the labels of inline attributes and of fields */
} Plan;

/* The labels that do not depend on the type. `Labels` in heap/native_walk.py has the same fields. */
typedef struct {
    int64_t of_class, own_dict, key, item;
} Labels;

/* In the order of `_COLUMNS` in heap/native_walk.py. */
typedef enum { ID, TYPE, SIZE, DEGREE, REFCOUNT, STACK, BIRTH, TARGET, LABEL, COLUMN_COUNT } ColumnName;

/* Each value is stored as its difference from the last one in the same lane; see docs/file-format.md. With a lane for
 * each type or field, the differences repeat, and so compress quickly. */
enum { LANE_BITS = 6, LANES = 1 << LANE_BITS };

typedef struct {
    Buffer packed;
    uint64_t last[LANES];
    intptr_t count;
} Column;

typedef struct {
    Object *target;
    uint32_t label;
} Reference;

typedef struct {
    Object *plan; /* bytes */
    Object *described, *inspected; /* lists of the instances that wait for Python, or NULL */
    int64_t is_inspected;
} TypeEntry;

/* The last is the bit of the address that the place of the flags does not tell. */
enum { SEEN = 1, NAMESPACE = 2, PINNED = 4, ODD_WORD = 8 };

typedef struct {
    Object *driver;
    Labels labels;
    bool pins_all, has_failed;
    uint32_t began_at; /* on the sampler's clock */
    Map regions;       /* the flags of each object, by the high bits of its address */
    struct {
        uintptr_t key;
        uint8_t *flags;
    } recent_regions[256];
    Map types, shapes;
    struct {
        Type *type;
        const Plan *plan;
        bool is_inspected;
    } recent_types[64];
    Buffer pending, dicts, rows; /* objects: to describe, to describe once their owners have been, and described */
    Buffer references, names, shape_labels;
    Column columns[COLUMN_COUNT];
} Walk;

/* frontier.c */
unsigned flags_of(Walk *walk, const Object *object);
/* Queue the object if it is new. With PINNED, or in a walk that pins all, it is kept alive until the walk ends. */
void discover(Walk *walk, Object *object, unsigned flags);
void list_tracked(Walk *walk, bool with_tuples, Type *tuple_type);
/* Make the walk fail if its own Python code frees an object that it has seen and not pinned. */
void guard_unpinned(Walk *walk);
void frontier_free(Walk *walk);

/* references.c */
typedef enum { FAILED = -1, LISTED, NEEDS_PYTHON } Listing;
/* Fill `walk->references`, and queue their targets. */
Listing list_references(Walk *walk, Object *object, const Plan *plan);

/* walk_samples.c */
/* The walk's own objects will take the blocks that are now on free lists, and must not then pass for lost ones. */
void claim_dead_samples(void);

/* walk.c */
/* Return the plan for a type, or NULL with an exception set. */
const Plan *plan_of(Walk *walk, Type *type);

static inline void column_add(Walk *walk, ColumnName name, uint64_t lane, uint64_t value) {
    Column *column = &walk->columns[name];
    if (!buffer_reserve(&column->packed, 10)) return;
    lane %= LANES;
    uint64_t change = value - column->last[lane], code = ((change << 1) ^ -(change >> 63)) << LANE_BITS | lane;
    uint8_t *out = (uint8_t *)column->packed.data + column->packed.used;
    for (; code >= 0x80; code >>= 7) *out++ = (uint8_t)(code | 0x80);
    *out++ = (uint8_t)code;
    column->packed.used = (size_t)((char *)out - column->packed.data);
    column->last[lane] = value;
    column->count++;
}
