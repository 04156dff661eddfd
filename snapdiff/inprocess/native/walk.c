/* The loop over all objects.
 *
 * It calls Python once for each type, once for each set of dict keys, and with batches of the objects that only Python
 * can describe. Other threads can run during those calls, and at no other time.
 */
#include "walk.h"

#include "samples.h"

enum { BATCH = 4096, ROWS_PER_FLUSH = 1 << 18, IMMORTAL = 1 << 30 };

static Walk *open_walk;
static uintptr_t walking_thread;

static bool succeeded(Object *result) {
    py.Py_DecRef(result);
    return result != NULL;
}

static inline __typeof__(*((Walk *)0)->recent_types) *recent_type(Walk *walk, const Type *type) {
    return &walk->recent_types[mix(0, (uintptr_t)type) >> 58];
}

const Plan *plan_of(Walk *walk, Type *type) {
    __typeof__(*walk->recent_types) *recent = recent_type(walk, type);
    if (recent->type == type) return recent->plan;
    TypeEntry *entry = map_find(&walk->types, (uintptr_t)type);
    if (!entry) {
        Object *plan = py.PyObject_CallMethod(walk->driver, "plan_for", "(O)", type);
        if (!plan) return NULL;
        if (!(entry = map_add(&walk->types, (uintptr_t)type))) {
            py.Py_DecRef(plan);
            return (Plan *)py.PyErr_NoMemory();
        }
        *entry = (TypeEntry){.plan = plan, .is_inspected = true};
    }
    recent->type = type;
    recent->is_inspected = entry->is_inspected;
    return recent->plan = py.PyBytes_AsString(entry->plan);
}

/* Hand the waiting instances of one type to Python. Return how many lists there were, or -1. */
static int hand_over(Walk *walk, TypeEntry *entry) {
    Object *described = entry->described, *inspected = entry->inspected;
    entry->described = NULL;
    if (described && !succeeded(py.PyObject_CallMethod(walk->driver, "describe", "(N)", described))) return -1;
    entry->inspected = NULL;
    if (inspected) {
        Object *goes_on = py.PyObject_CallMethod(walk->driver, "inspect", "(N)", inspected);
        if (!goes_on) return -1;
        entry->is_inspected = py.PyObject_IsTrue(goes_on);
        recent_type(walk, (Type *)key_of(entry))->type = NULL;
        py.Py_DecRef(goes_on);
    }
    return (described != NULL) + (inspected != NULL);
}

static bool leave_to_python(Walk *walk, Object *object, Type *type, bool is_described) {
    TypeEntry *entry = map_find(&walk->types, (uintptr_t)type);
    Object **batch = is_described ? &entry->described : &entry->inspected;
    if ((!*batch && !(*batch = py.PyList_New(0))) || py.PyList_Append(*batch, object) < 0) return false;
    return length_of(*batch) < BATCH || hand_over(walk, entry) >= 0;
}

static inline void add_row(Walk *walk, Object *object, uint64_t type_number, uint64_t bytes, uint64_t degree) {
    PUSH(&walk->rows, Object *, object);
    column_add(walk, ID, type_number, (uintptr_t)object);
    column_add(walk, TYPE, type_number, type_number);
    column_add(walk, SIZE, type_number, bytes);
    column_add(walk, DEGREE, type_number, degree);
}

static inline void add_reference(Walk *walk, uint64_t type_number, size_t place, uint64_t target, uint32_t label) {
    enum { DISTINCT_PLACES = 16 }; /* beyond these come the items of a container, or its keys and values in turn */
    uint64_t lane = type_number * 23 + (place < DISTINCT_PLACES ? place : DISTINCT_PLACES + place % 2);
    column_add(walk, TARGET, lane, target);
    column_add(walk, LABEL, lane, label);
}

static inline int64_t size_of(Object *object, const Plan *plan) {
    if (!plan->size_of) return plan->fixed_bytes;
    Object *size = plan->size_of(object, NULL);
    intptr_t bytes = size ? py.PyLong_AsSsize_t(size) : -1;
    py.Py_DecRef(size);
    if (bytes < 0) py.PyErr_Clear();
    return plan->fixed_bytes + (bytes < 0 ? 0 : bytes);
}

EXPORT bool walk_flush(Walk *walk);

static bool describe(Walk *walk, Object *object, bool may_wait) {
    Type *type;
    const Plan *plan;
    do { /* another thread may give the object a new class while Python makes the plan */
        if (!(plan = plan_of(walk, type = object->type))) return false;
    } while (type != object->type);
    walk->has_failed |= !object->refcount; /* it is on a free list */
    if (walk->has_failed) return walk_flush(walk);
    /* Dicts wait until their owners have said which of them are namespaces. */
    if (plan->kind == DICT && may_wait) return PUSH(&walk->dicts, Object *, object) || py.PyErr_NoMemory();
    if (plan->kind == IN_PYTHON) return leave_to_python(walk, object, type, true);

    bool is_inspected = recent_type(walk, type)->is_inspected;
    int64_t bytes = size_of(object, plan);
    Listing listing = list_references(walk, object, plan);
    if (listing != LISTED) return listing == NEEDS_PYTHON && leave_to_python(walk, object, type, true);
    size_t degree = COUNT(&walk->references, Reference);
    add_row(walk, object, (uint64_t)plan->type_number, (uint64_t)bytes, degree);
    const Reference *found = ITEMS(&walk->references, Reference);
    for (size_t index = 0; index < degree; index++)
        add_reference(walk, (uint64_t)plan->type_number, index, (uintptr_t)found[index].target, found[index].label);
    return !is_inspected || bytes < plan->least_inspected_bytes || leave_to_python(walk, object, type, false);
}

/* Hand the columns so far to Python, and return whether the walk can go on. */
EXPORT bool walk_flush(Walk *walk) {
    bool has_failed = walk->has_failed || walk->rows.has_failed || walk->references.has_failed ||
                      walk->names.has_failed || walk->shape_labels.has_failed;
    for (int name = 0; name < COLUMN_COUNT; name++) has_failed |= walk->columns[name].packed.has_failed;
    if (has_failed) return py.PyErr_NoMemory();
    for (int name = 0; name < COLUMN_COUNT; name++) {
        Column *column = &walk->columns[name];
        if (!column->count) continue;
        Object *part = py.PyBytes_FromStringAndSize(column->packed.data, (intptr_t)column->packed.used);
        if (!part || !succeeded(py.PyObject_CallMethod(walk->driver, "write", "iNn", name, part, column->count)))
            return false;
        column->packed.used = 0;
        column->count = 0;
    }
    return true;
}

static bool describe_pending(Walk *walk) {
    while (walk->pending.used) {
        walk->pending.used -= sizeof(Object *);
        Object **next = ITEMS(&walk->pending, Object *) + COUNT(&walk->pending, Object *);
        if (walk->pending.used >= 4 * sizeof(Object *)) __builtin_prefetch(next[-4]);
        if (!describe(walk, *next, true)) return false;
        if (walk->columns[ID].count >= ROWS_PER_FLUSH && !walk_flush(walk)) return false;
    }
    return true;
}

/* Describe every object that is queued, and all that those lead to. */
EXPORT void walk_run(Walk *walk, Object *driver, const Labels *labels) {
    walk->driver = driver;
    walk->labels = *labels;
    size_t next_dict = 0;
    for (;;) {
        if (!describe_pending(walk)) return;
        int batches = 0;
        for (TypeEntry *entry = NULL; (entry = map_next(&walk->types, entry));) {
            int handed = hand_over(walk, entry);
            if (handed < 0) return;
            batches += handed;
        }
        if (batches) continue;
        size_t end = COUNT(&walk->dicts, Object *);
        if (next_dict == end) break;
        for (; next_dict < end; next_dict++)
            if (!describe(walk, ITEMS(&walk->dicts, Object *)[next_dict], false) || !describe_pending(walk)) return;
    }
    buffer_free(&walk->pending);
    buffer_free(&walk->dicts);
    walk_flush(walk);
}

/* Begin a walk with the objects that the collector tracks, or return NULL for lack of memory.
 *
 * Unless `pins_all`, nothing but the walk may run. Without `with_tuples`, tuples are found only through referrers:
 * another thread may be building one, which fails if anyone else refers to it. */
EXPORT Walk *walk_begin(bool pins_all, bool with_tuples, Type *tuple_type) {
    Walk *walk = map_pages(sizeof(Walk), NULL);
    if (!walk) return NULL;
    open_walk = walk;
    walking_thread = this_thread();
    walk->pins_all = pins_all;
    walk->began_at = allocation_clock;
    walk->regions.value_bytes = walk->shapes.value_bytes = sizeof(uint64_t);
    walk->types.value_bytes = sizeof(TypeEntry);
    claim_dead_samples();
    list_tracked(walk, with_tuples, tuple_type);
    if (!pins_all) guard_unpinned(walk);
    return walk;
}

/* Queue the objects of a list. Python may have made them just now, so they are pinned. */
EXPORT void walk_add(Walk *walk, Object *objects, bool are_namespaces) {
    for (intptr_t index = length_of(objects); index--;) {
        Object *object = py.PyList_GetItem(objects, index);
        discover(walk, object, (flags_of(walk, object) ? 0 : PINNED) | (are_namespaces ? NAMESPACE : 0));
    }
}

EXPORT bool walk_is_namespace(Walk *walk, const Object *object) { return flags_of(walk, object) & NAMESPACE; }

/* Add the rows of a batch that Python has described. Its targets must have been queued. */
EXPORT void walk_add_rows(Walk *walk, Object *batch, uint32_t type_number, const uint64_t *sizes,
                          const uint32_t *degrees, const uint64_t *targets, const uint32_t *labels) {
    for (intptr_t index = 0; index < length_of(batch); index++) {
        add_row(walk, py.PyList_GetItem(batch, index), type_number, sizes[index], degrees[index]);
        for (uint32_t place = 0; place < degrees[index]; place++)
            add_reference(walk, type_number, place, *targets++, *labels++);
    }
}

/* Return a list of the described objects from row `start` on, which is empty after the last. */
EXPORT Object *walk_objects(Walk *walk, size_t start) {
    Object *objects = walk->has_failed ? py.PyErr_NoMemory() : py.PyList_New(0);
    for (size_t row = start; objects && row < start + BATCH && row < COUNT(&walk->rows, Object *); row++) {
        if (py.PyList_Append(objects, ITEMS(&walk->rows, Object *)[row]) < 0) {
            py.Py_DecRef(objects);
            return NULL;
        }
    }
    return objects;
}

/* Fill the column of reference counts, less the walk's own. */
EXPORT void walk_count_references(Walk *walk) {
    Object **rows = ITEMS(&walk->rows, Object *);
    for (size_t row = 0, count = COUNT(&walk->rows, Object *); row < count; row++) {
        if (row + 8 < count) __builtin_prefetch(rows[row + 8]);
        uint32_t references = (uint32_t)rows[row]->refcount;
        bool is_pinned = walk->pins_all || flags_of(walk, rows[row]) & PINNED;
        column_add(walk, REFCOUNT, 0, references >= IMMORTAL ? IMMORTAL : references - is_pinned);
    }
}

EXPORT void walk_end(Walk *walk) {
    if (walk == open_walk) open_walk = NULL;
    for (TypeEntry *entry = NULL; (entry = map_next(&walk->types, entry));) {
        py.Py_DecRef(entry->plan);
        py.Py_DecRef(entry->described);
        py.Py_DecRef(entry->inspected);
    }
    map_free(&walk->types);
    map_free(&walk->shapes);
    Buffer *buffers[] = {&walk->pending, &walk->dicts, &walk->rows, &walk->references,
                         &walk->names, &walk->shape_labels};
    for (size_t index = 0; index < sizeof buffers / sizeof *buffers; index++) buffer_free(buffers[index]);
    for (int name = 0; name < COLUMN_COUNT; name++) buffer_free(&walk->columns[name].packed);
    frontier_free(walk);
    unmap_pages(walk, sizeof(Walk), NULL);
}

/* End this thread's walk if it is still open. A signal handler may have raised before Python could keep or close it. */
EXPORT void walk_end_abandoned(void) {
    if (open_walk && walking_thread == this_thread()) walk_end(open_walk);
}
