/* Forks a child to walk the heap, without the program's knowledge.
 *
 * The child sends no signal when it ends, and `wait` does not see it. No at-fork hook runs, in Python or in C. The
 * other threads are gone in the child, but their frames and their variables stay for the walk to find.
 */
#define _GNU_SOURCE
#include "sampler.h"

#ifdef __linux__
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

enum { HOOK_LISTS = 3, SEARCHED_WORDS = 4096, STALLED_S = 3, LEAST_PROGRESS_US = 1000 };

static int64_t microseconds(struct timeval time) { return (int64_t)time.tv_sec * 1000000 + time.tv_usec; }

/* A lock that another thread held at the fork is never released. So a child is ended if it neither runs nor wakes,
 * except for this handler. */
static void end_if_stalled(int number) {
    static int64_t used_us, wakings;
    static int idle_s;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    int64_t now_us = microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
    idle_s = now_us - used_us < LEAST_PROGRESS_US && usage.ru_nvcsw - wakings <= 2 ? idle_s + 1 : 0;
    used_us = now_us;
    wakings = usage.ru_nvcsw;
    if (idle_s >= STALLED_S) {
        signal(number, SIG_DFL);
        kill(getpid(), number);
    }
}

static void watch_for_stalls(void) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_if_stalled, .sa_flags = SA_RESTART}, NULL);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{1, 0}, {1, 0}}, NULL);
}

/* Return the field of the interpreter that points to its first thread. Other fields may have the same value. */
static ThreadState **first_thread_field(void *interpreter) {
    ThreadState *first = py.PyInterpreterState_ThreadHead(interpreter), **field = interpreter;
    for (int index = 0; index < SEARCHED_WORDS; index++, field++) {
        if (*field != first) continue;
        *field = NULL;
        bool is_found = !py.PyInterpreterState_ThreadHead(interpreter);
        *field = first;
        if (is_found) return field;
    }
    _exit(1);
}

/* Python would clear the other threads, and so run the finalizers of their objects. They are hidden meanwhile. */
static void repair_interpreter(void) {
    ThreadState *self = py.PyThreadState_GetUnchecked(), links = *self;
    ThreadState **field = first_thread_field(self->interpreter), *first = *field;
    *field = self;
    self->previous = self->next = NULL;
    py.PyOS_AfterFork_Child();
    *field = first;
    *self = links;
}

/* Fork, and return the child's pid, 0 in the child, or an error's number negated.
 *
 * `hook_lists` are the interpreter's lists of at-fork hooks, which are made to look empty. The caller has the import
 * lock and has blocked all signals, so that no other code runs meanwhile. */
EXPORT long fork_walker(Sized *const *hook_lists) {
    if (has_subinterpreters()) return -ENOTSUP; /* they do not survive */
    intptr_t lengths[HOOK_LISTS];
    for (int index = 0; index < HOOK_LISTS; index++) {
        lengths[index] = hook_lists[index]->length;
        hook_lists[index]->length = 0;
    }
    py.PyOS_BeforeFork();
    bool has_lock = samples_lock();
    long pid = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L), error = errno;
    if (has_lock) samples_unlock();
    if (pid) {
        py.PyOS_AfterFork_Parent();
    } else {
        sampler_pause();
        watch_for_stalls();
        repair_interpreter();
    }
    for (int index = 0; index < HOOK_LISTS; index++) hook_lists[index]->length = lengths[index];
    return pid < 0 ? -error : pid;
}

#else
EXPORT long fork_walker(Sized *const *hook_lists) {
    (void)hook_lists;
    return -1;
}
#endif
