/* What the library knows of CPython.
 *
 * It is built without Python's headers, so that one binary serves every version. `library.py` hands over the
 * addresses of the C API's functions, and the offsets that differ between versions.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#define INTERNAL
#else
#define EXPORT __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden"))) /* so that other files reach a variable without a table */
#endif

/* A hook runs millions of times a second. Its usual path should lie in one line of the cache, and take no branch. */
#define HOT __attribute__((hot, aligned(64)))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

typedef struct Type Type;

typedef struct {
    uint64_t refcount; /* from 3.12, only the low half counts */
    Type *type;
} Object;

typedef struct {
    Object head;
    intptr_t length;
} Sized;

typedef int (*Visit)(Object *, void *);

struct Type {
    Sized head;
    const char *name;
    intptr_t basic_size, item_size;
    void (*deallocate)(Object *);
    void *slots[14];
    unsigned long flags;
    const char *doc;
    int (*traverse)(Object *, Visit, void *);
};

#define TYPE_HAS_GC (1ul << 14)

typedef struct {
    Sized head;
    uint64_t hash;
    unsigned interned : 2, width : 2, is_wide : 1, is_compact : 1, is_ascii : 1;
} String;

typedef struct ThreadState {
    struct ThreadState *previous, *next;
    void *interpreter;
} ThreadState;

/* A `PyMethodDef`. The function gets its arguments as an array. */
typedef struct {
    const char *name;
    Object *(*function)(Object *self, Object *const *arguments, intptr_t count);
    int flags;
    const char *doc;
} Method;

enum { FAST_CALL = 0x80 };

typedef struct {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
} Allocator;

#define PYTHON_FUNCTIONS(F)                                                     \
    F(int, Py_AddPendingCall, int (*)(void *), void *)                          \
    F(int, Py_AtExit, void (*)(void))                                           \
    F(void, Py_IncRef, Object *)                                                \
    F(void, Py_DecRef, Object *)                                                \
    F(Object *, PyBytes_FromStringAndSize, const void *, intptr_t)              \
    F(void *, PyBytes_AsString, Object *)                                       \
    F(Object *, PyCFunction_NewEx, void *, Object *, Object *)                  \
    F(int, PyCode_Addr2Line, Object *, int)                                     \
    F(Object *, PyDict_New, void)                                               \
    F(int, PyDict_Next, Object *, intptr_t *, Object **, Object **)             \
    F(int, PyDict_SetItem, Object *, Object *, Object *)                        \
    F(void, PyErr_Clear, void)                                                  \
    F(Object *, PyErr_NoMemory, void)                                           \
    F(void, PyEval_RestoreThread, ThreadState *)                                \
    F(ThreadState *, PyEval_SaveThread, void)                                   \
    F(ThreadState *, PyGILState_GetThisThreadState, void)                       \
    F(void *, PyInterpreterState_Head, void)                                    \
    F(void *, PyInterpreterState_Next, void *)                                  \
    F(ThreadState *, PyInterpreterState_ThreadHead, void *)                     \
    F(int, PyList_Append, Object *, Object *)                                   \
    F(Object *, PyList_GetItem, Object *, intptr_t)                             \
    F(Object *, PyList_New, intptr_t)                                           \
    F(intptr_t, PyLong_AsSsize_t, Object *)                                     \
    F(Object *, PyLong_FromUnsignedLong, unsigned long)                         \
    F(void, PyMem_GetAllocator, int, Allocator *)                               \
    F(void, PyMem_SetAllocator, int, Allocator *)                               \
    F(void, PyOS_AfterFork_Child, void)                                         \
    F(void, PyOS_AfterFork_Parent, void)                                        \
    F(void, PyOS_BeforeFork, void)                                              \
    F(Object *, PyObject_CallMethod, Object *, const char *, const char *, ...) \
    F(int, PyObject_IS_GC, Object *)                                            \
    F(int, PyObject_IsTrue, Object *)                                           \
    F(Object *, PyThreadState_GetFrame, ThreadState *)                          \
    F(ThreadState *, PyThreadState_GetUnchecked, void)                          \
    F(int, PyType_IsSubtype, Type *, Type *)

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct {
    PYTHON_FUNCTIONS(DECLARE)
} Functions;
#undef DECLARE

/* `Facts` in library.py has the same fields. */
typedef struct {
    intptr_t minor_version;
    void *main_interpreter;
    Object *sys_module;
    Type *code_type, *str_type, *int_type, *none_type, *weakref_type;
    /* Offsets in bytes */
    intptr_t code_file, code_name, code_lines, code_first_line, code_first_traceable;
    intptr_t ascii_text, compact_text;
    intptr_t thread_id;
    intptr_t tuple_items_word;
} Facts;

extern Functions py;
extern Facts facts;

#define FIELD(type, base, offset) (*(type *)((char *)(base) + (offset)))

static inline void *word_at(const void *base, intptr_t index) { return ((void *const *)base)[index]; }
static inline intptr_t length_of(const Object *object) { return ((const Sized *)object)->length; }

static inline bool has_subinterpreters(void) { return py.PyInterpreterState_Next(py.PyInterpreterState_Head()); }
