/* Makes the program's other threads wait while one walks the heap. system/pause.py says why. */
#include "cpython.h"
#include "system.h"

enum { POLL_MS = 2, ROUND_MS = 250, MOST_SILENT_ROUNDS = 6, MOST_WAKING_MS = 50, NS_PER_MS = 1000000 };

/* These change only under the GIL. */
static volatile uintptr_t walker; /* 0 while there is no pause */
static volatile uint32_t waiting;
static uint32_t heartbeats;
static uint64_t latest_end_ns;
static bool is_main_thread_asked;

static bool is_paused(void) { return walker; }
static bool is_anyone_waiting(void) { return waiting; }

static void sleep_while(bool (*goes_on)(void), uint64_t most_ms) {
    uint64_t end_ns = monotonic_ns() + most_ms * NS_PER_MS;
    ThreadState *thread = py.PyEval_SaveThread();
    while (goes_on() && monotonic_ns() < end_ns) sleep_ms(POLL_MS);
    py.PyEval_RestoreThread(thread);
}

/* Wait for the end of the pause. A walk that has gone silent may need a lock of this thread's, so that ends it too.
 * Silence is counted in rounds that each take the GIL, since a walk is also silent while it keeps the GIL. */
EXPORT void pause_wait(void) {
    if (!walker || walker == this_thread()) return;
    LastErrors errors = last_errors();
    waiting++;
    for (uint32_t silent_rounds = 0; walker;) {
        uint32_t heard = heartbeats;
        sleep_while(is_paused, ROUND_MS);
        silent_rounds = heard == heartbeats ? silent_rounds + 1 : 0;
        if (silent_rounds == MOST_SILENT_ROUNDS || monotonic_ns() > latest_end_ns) walker = 0;
    }
    waiting--;
    restore_errors(errors);
}

static int wait_in_pending_call(void *unused) {
    (void)unused;
    is_main_thread_asked = false;
    pause_wait();
    return 0;
}

/* The words of a thread's state before Python 3.12. */
static inline void **trace_function(ThreadState *thread) { return (void **)thread + facts.minor_version - 2; }
static inline void *profile_function(ThreadState *thread) { return trace_function(thread)[-1]; }
static inline void *c_frame(ThreadState *thread) { return trace_function(thread)[-2]; }
static inline bool is_in_trace_function(ThreadState *thread) { return FIELD(int, thread, 44); }

static int wait_in_trace_function(Object *argument, Object *frame, int event, Object *value) {
    (void)argument, (void)frame, (void)event, (void)value;
    void **own = trace_function(py.PyThreadState_GetUnchecked());
    if (*own == (void *)wait_in_trace_function) *own = NULL;
    pause_wait();
    return 0;
}

/* Python's own function for this calls audit hooks, during which a thread could end. */
static void trace_other_threads(void) {
    ThreadState *own = py.PyThreadState_GetUnchecked();
    for (ThreadState *thread = py.PyInterpreterState_ThreadHead(own->interpreter); thread; thread = thread->next) {
        void **function = trace_function(thread);
        bool is_traced = profile_function(thread) || (*function && *function != (void *)wait_in_trace_function);
        if (thread == own || is_traced || !c_frame(thread)) continue; /* a native thread may be making its state */
        *function = (void *)wait_in_trace_function;
        if (!is_in_trace_function(thread)) FIELD(uint8_t, c_frame(thread), 0) = facts.minor_version == 10 ? 1 : 255;
    }
}

/* Begin a pause that lasts for at most so long. From Python 3.12, this alone stops only the main thread. */
EXPORT void pause_begin(uint32_t longest_ms) {
    walker = this_thread();
    latest_end_ns = monotonic_ns() + (uint64_t)longest_ms * NS_PER_MS;
    /* A main thread that sleeps through many walks must not come back to a full queue. */
    if (!is_main_thread_asked) is_main_thread_asked = !py.Py_AddPendingCall(wait_in_pending_call, NULL);
    if (facts.minor_version < 12) trace_other_threads();
}

EXPORT void pause_heartbeat(void) { heartbeats++; }

/* End the pause, and let the threads wake, or a program that captures in a loop would keep them waiting for good. */
EXPORT void pause_end(void) {
    walker = 0;
    if (waiting) sleep_while(is_anyone_waiting, MOST_WAKING_MS);
}

/* A forked child has none of the threads that waited. */
EXPORT void pause_forget(void) { walker = waiting = 0; }

/* A pending call of `PyObject_IsTrue`. It comes between two bytecodes, where ctypes may be about to read an error. */
EXPORT int pending_is_true(Object *object) {
    LastErrors errors = last_errors();
    int result = py.PyObject_IsTrue(object);
    restore_errors(errors);
    return result;
}
