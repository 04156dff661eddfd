/* Lists and labels what one object refers to, as `heap/referents.py` and `heap/dicts.py` do. */
#include "walk.h"

/* As in heap/dicts.py */
enum { MOST_FIELDS = 64, FEWEST_SIMILAR_VALUES = 8, MOST_SHAPES = 20000 };
/* A dict's subclass visits its own attributes first, and then its entries. */
enum { MOST_UNNAMED_ATTRIBUTES = 32 };

static inline Reference *references(Walk *walk) { return ITEMS(&walk->references, Reference); }
static inline size_t reference_count(Walk *walk) { return COUNT(&walk->references, Reference); }

static int visit(Object *target, void *walk) {
    PUSH(&((Walk *)walk)->references, Reference, target, 0);
    return 0;
}

static bool is_weak_reference(const Object *object) {
    return object->type->flags & TYPE_HAS_GC && py.PyType_IsSubtype(object->type, facts.weakref_type);
}

/* From the last, so that the first is taken from the stack of pending objects first. */
static void discover_targets(Walk *walk) {
    for (size_t index = reference_count(walk); index--;) discover(walk, references(walk)[index].target, 0);
}

static Object *dict_of(const Object *object, const Plan *plan) {
    if (plan->has_managed_dict) return (uintptr_t)word_at(object, -3) & 1 ? NULL : word_at(object, -3);
    return plan->dict_offset ? FIELD(Object *, object, plan->dict_offset) : NULL;
}

/* Return the values that go with the plan's inline labels, and lower `count` to how many there are. */
static Object **inline_values(const Object *object, int64_t *count) {
    Object **values = NULL;
    if (facts.minor_version >= 13) {
        uint8_t *header = (uint8_t *)object + object->type->basic_size; /* capacity, size, is embedded, is valid */
        if (header[3]) values = (Object **)(header + 8);
        if (header[0] < *count) *count = header[0];
    } else if (facts.minor_version == 12) {
        if ((uintptr_t)word_at(object, -3) & 1) values = (Object **)((char *)word_at(object, -3) + 1);
    } else {
        values = word_at(object, -4);
    }
    if (!values) *count = 0;
    return values;
}

static inline void add_name(Walk *walk, Object *target, int64_t label) {
    if (target) PUSH(&walk->names, Reference, target, (uint32_t)label);
}

/* The collector says what an object refers to. Its fields only say under which name, and are never followed. */
static void label_by_name(Walk *walk, Object *object, const Plan *plan) {
    const int64_t *names = plan->names;
    walk->names.used = 0;
    for (int64_t index = 0; index < plan->member_count; index++, names += 2)
        add_name(walk, FIELD(Object *, object, names[0]), names[1]);
    int64_t count = plan->inline_count;
    Object **values = count ? inline_values(object, &count) : NULL;
    for (int64_t index = 0; index < count; index++) add_name(walk, values[index], names[index]);
    names += plan->inline_count;
    for (int64_t index = 0; index < plan->field_count && index < length_of(object); index++)
        add_name(walk, word_at(object, facts.tuple_items_word + index), names[index]);
    add_name(walk, dict_of(object, plan), walk->labels.own_dict);
    add_name(walk, (Object *)object->type, walk->labels.of_class);

    Reference *unused = ITEMS(&walk->names, Reference), *end = unused + COUNT(&walk->names, Reference);
    size_t found = reference_count(walk), most = COUNT(&walk->names, Reference) + MOST_UNNAMED_ATTRIBUTES, kept = 0;
    for (size_t index = 0; index < found && (index < most || !plan->has_entries); index++) {
        Reference reference = {references(walk)[index].target, (uint32_t)plan->unnamed_label}, *name = unused;
        while (name < end && name->target != reference.target) name++;
        if (name < end) {
            reference.label = name->label;
            name->target = NULL;
            while (unused < end && !unused->target) unused++;
            if (reference.label == walk->labels.own_dict) discover(walk, reference.target, NAMESPACE);
        }
        if (name < end || !plan->has_entries) references(walk)[kept++] = reference;
    }
    walk->references.used = kept * sizeof(Reference);
}

static bool are_values_alike(const Reference *entries, size_t count) {
    const Type *type = NULL;
    for (size_t index = 1; index < count; index += 2) {
        const Type *own = entries[index].target->type;
        if (own == facts.none_type) continue;
        if (type && own != type) return false;
        type = own;
    }
    return true;
}

/* Return a hash of the text of the keys, or 0 if they are data and not names. */
static uint64_t shape_of(const Reference *entries, size_t count, bool is_namespace) {
    size_t length = count / 2;
    if (!is_namespace && length >= FEWEST_SIMILAR_VALUES && (length > MOST_FIELDS || are_values_alike(entries, count)))
        return 0;
    uint64_t shape = mix(is_namespace, count << 1);
    for (size_t index = 0; index < count; index += 2) {
        const Object *key = entries[index].target;
        if (key->type != facts.str_type && !is_namespace) return 0;
        shape = mix(shape, key->type == facts.str_type ? ((const String *)key)->hash : 1);
    }
    return shape;
}

/* Ask Python for the labels of a new shape, and return where they end in `shape_labels`, 0 for data, or -1. */
static int64_t learn_shape(Walk *walk, const Reference *entries, size_t count, bool is_namespace) {
    Object *keys = py.PyList_New(0);
    for (size_t index = 0; keys && index < count; index += 2) {
        if (py.PyList_Append(keys, entries[index].target) < 0) {
            py.Py_DecRef(keys);
            return -1;
        }
    }
    Object *labels = keys ? py.PyObject_CallMethod(walk->driver, "labels_for", "iN", is_namespace, keys) : NULL;
    if (!labels) return -1;
    bool is_named = (size_t)length_of(labels) == count * sizeof(uint32_t) &&
                    buffer_add(&walk->shape_labels, py.PyBytes_AsString(labels), count * sizeof(uint32_t));
    py.Py_DecRef(labels);
    return is_named ? (int64_t)COUNT(&walk->shape_labels, uint32_t) : 0;
}

static Listing list_entries(Walk *walk, Object *dict) {
    size_t first = reference_count(walk);
    Object *key, *value;
    for (intptr_t position = 0; py.PyDict_Next(dict, &position, &key, &value);) {
        PUSH(&walk->references, Reference, key, (uint32_t)walk->labels.key);
        PUSH(&walk->references, Reference, value, (uint32_t)walk->labels.item);
    }
    discover_targets(walk); /* before Python runs, and another thread may change the dict */
    size_t count = reference_count(walk) - first;
    if (!count || walk->has_failed || walk->references.has_failed) return LISTED;

    Reference *entries = references(walk) + first;
    bool is_namespace = flags_of(walk, dict) & NAMESPACE;
    uint64_t shape = shape_of(entries, count, is_namespace);
    int64_t *known = shape ? map_find(&walk->shapes, shape) : NULL, end = known ? *known : 0;
    if (shape && !known) {
        if (walk->shapes.count >= MOST_SHAPES) {
            map_free(&walk->shapes);
            walk->shape_labels.used = 0;
        }
        if ((end = learn_shape(walk, entries, count, is_namespace)) < 0) return FAILED;
        if ((known = map_add(&walk->shapes, shape))) *known = end;
    }
    if (!end)
        return is_weak_reference(entries[0].target) || is_weak_reference(entries[1].target) ? NEEDS_PYTHON : LISTED;
    const uint32_t *labels = ITEMS(&walk->shape_labels, uint32_t) + end - count;
    for (size_t index = 0; index < count; index++) entries[index].label = labels[index];
    return LISTED;
}

Listing list_references(Walk *walk, Object *object, const Plan *plan) {
    walk->references.used = 0;
    if (plan->kind == NO_REFERENCES) return LISTED;
    if (plan->kind != DICT && object->type->traverse && py.PyObject_IS_GC(object))
        object->type->traverse(object, visit, walk);
    size_t count = reference_count(walk);
    Reference *found = references(walk);
    if (plan->kind == SET && count && is_weak_reference(found[0].target)) return NEEDS_PYTHON;
    if (plan->kind == NAMED) label_by_name(walk, object, plan);
    else for (size_t index = 0; index < count; index++) found[index].label = (uint32_t)plan->unnamed_label;
    /* The collector visits lists and tuples from their end, and the oldest item should come first. */
    for (size_t index = 0; plan->kind == ALL_ALIKE && index < count / 2; index++) {
        Object *last = found[count - 1 - index].target;
        found[count - 1 - index].target = found[index].target;
        found[index].target = last;
    }
    if (plan->has_entries) return list_entries(walk, object);
    discover_targets(walk);
    return LISTED;
}
