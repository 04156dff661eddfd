/* Makes the program's other threads wait while one walks the heap. system/pause.py says why. */
#include "cpython.h"
#include "system.h"

enum { POLL_MS = 2, ROUND_MS = 250, MOST_SLOWER = 40, MOST_SILENT_ROUNDS = 6, MOST_WAKING_MS = 50 };
enum { NS_PER_MS = 1000000 };

/* These change only under the GIL. */
static volatile uintptr_t walker; /* 0 while there is no pause */
static volatile uint32_t waiting;
static uint32_t heartbeats;
static uint64_t latest_end_ns;
static bool is_main_thread_asked;
static ThreadState *in_pending_call;

static bool is_paused(void) { return walker; }
static bool is_anyone_waiting(void) { return waiting; }

static void sleep_while(bool (*goes_on)(void), uint32_t poll_ms, uint64_t most_ms) {
    uint64_t end_ns = monotonic_ns() + most_ms * NS_PER_MS;
    ThreadState *thread = py.PyEval_SaveThread();
    while (goes_on() && monotonic_ns() < end_ns) sleep_ms(poll_ms);
    py.PyEval_RestoreThread(thread);
}

/* Wait for the end of the pause. A walk that has gone silent may need a lock of this thread's, so that ends it too.
 * Silence is counted in rounds that each take the GIL, since a walk is also silent while it keeps the GIL. */
static void wait_for_walk(void) {
    if (!walker || walker == this_thread()) return;
    LastErrors errors = last_errors();
    /* The later ones look less often, or a thousand threads would leave the walk no time. */
    uint32_t slower = 1 + (waiting / 4 < MOST_SLOWER ? waiting / 4 : MOST_SLOWER);
    waiting++;
    for (uint32_t silent_rounds = 0; walker;) {
        uint32_t heard = heartbeats;
        sleep_while(is_paused, slower * POLL_MS, slower * ROUND_MS);
        silent_rounds = heard == heartbeats ? silent_rounds + 1 : 0;
        if (silent_rounds == MOST_SILENT_ROUNDS || monotonic_ns() > latest_end_ns) walker = 0;
    }
    waiting--;
    restore_errors(errors);
}

static int wait_in_pending_call(void *unused) {
    (void)unused;
    is_main_thread_asked = false;
    wait_for_walk();
    return 0;
}

static Object *wait_in_callback(Object *none, Object *const *arguments, intptr_t count) {
    (void)arguments, (void)count;
    wait_for_walk();
    py.Py_IncRef(none);
    return none;
}

/* Return a callback for `sys.monitoring`. One in Python would take the program's signals and exceptions, at places
 * such as the end of a `with` block where the program cannot handle them. */
EXPORT Object *pause_callback(Object *none) {
    static Method method = {"wait_for_walk", wait_in_callback, FAST_CALL, NULL};
    return py.PyCFunction_NewEx(&method, none, NULL);
}

/* The words of a thread's state before Python 3.12. */
static inline void **trace_function(ThreadState *thread) { return (void **)thread + facts.minor_version - 2; }
static inline void *profile_function(ThreadState *thread) { return trace_function(thread)[-1]; }
static inline void *c_frame(ThreadState *thread) { return trace_function(thread)[-2]; }
static inline bool is_in_trace_function(ThreadState *thread) { return FIELD(int, thread, 44); }

/* As Python's own function does, but without its audit hooks, during which the thread could end. */
static void set_trace_function(ThreadState *thread, void *function) {
    *trace_function(thread) = function;
    bool is_tracing = !is_in_trace_function(thread) && (function || profile_function(thread));
    FIELD(uint8_t, c_frame(thread), 0) = !is_tracing ? 0 : facts.minor_version == 10 ? 1 : 255;
}

static int wait_in_trace_function(Object *argument, Object *frame, int event, Object *value);

static void stop_tracing(ThreadState *thread) {
    if (facts.minor_version < 12 && *trace_function(thread) == (void *)wait_in_trace_function)
        set_trace_function(thread, NULL);
}

static int wait_in_trace_function(Object *argument, Object *frame, int event, Object *value) {
    (void)argument, (void)frame, (void)event, (void)value;
    stop_tracing(py.PyThreadState_GetUnchecked());
    wait_for_walk();
    return 0;
}

static void trace_other_threads(void) {
    ThreadState *own = py.PyThreadState_GetUnchecked();
    for (ThreadState *thread = py.PyInterpreterState_ThreadHead(own->interpreter); thread; thread = thread->next) {
        if (thread == own || thread == in_pending_call || !c_frame(thread)) continue; /* it may be only half made */
        void *function = *trace_function(thread);
        if (!profile_function(thread) && (!function || function == (void *)wait_in_trace_function))
            set_trace_function(thread, (void *)wait_in_trace_function);
    }
}

/* Begin a pause that lasts for at most so long. From Python 3.12, this alone stops only the main thread.
 *
 * Python 3.11 hangs if a thread is traced within one pending call while another is added, so it gets none. */
EXPORT void pause_begin(uint32_t longest_ms) {
    walker = this_thread();
    latest_end_ns = monotonic_ns() + (uint64_t)longest_ms * NS_PER_MS;
    if (facts.minor_version < 12) trace_other_threads();
    /* A main thread that sleeps through many walks must not come back to a full queue. */
    else if (!is_main_thread_asked && !in_pending_call)
        is_main_thread_asked = !py.Py_AddPendingCall(wait_in_pending_call, NULL);
}

EXPORT void pause_heartbeat(void) { heartbeats++; }

/* End the pause, and let the threads wake, or a program that captures in a loop would keep them waiting for good. */
EXPORT void pause_end(void) {
    walker = 0;
    if (waiting) sleep_while(is_anyone_waiting, POLL_MS, MOST_WAKING_MS);
}

/* A forked child has none of the threads that waited. */
EXPORT void pause_forget(void) {
    walker = waiting = 0;
    in_pending_call = NULL;
}

/* A pending call of `PyObject_IsTrue`. It comes between two bytecodes, where ctypes may be about to read an error. */
EXPORT int pending_is_true(Object *object) {
    LastErrors errors = last_errors();
    stop_tracing(in_pending_call = py.PyThreadState_GetUnchecked());
    int result = py.PyObject_IsTrue(object);
    in_pending_call = NULL;
    wait_for_walk();
    restore_errors(errors);
    return result;
}
