/* Records how much memory is still allocated after Python has shut down. What an object owned is freed by then,
 * and what a library has lost is not. */
#define _GNU_SOURCE
#include "left_at_exit.h"

#include "samples.h"

enum { MOST_INTERVALS = 64, LONGEST_TEXT = 4096, LONGEST_PAIR = 48 };

static uint64_t began_ns[MOST_INTERVALS];

void left_at_exit_next_interval(void) { began_ns[snapshots_taken % MOST_INTERVALS] = monotonic_ns(); }

#ifdef __linux__
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static char path[LONGEST_TEXT], row_end[LONGEST_TEXT], row[2 * LONGEST_TEXT + MOST_INTERVALS * LONGEST_PAIR];
static uint64_t asked_ns;
static pid_t asking_process;

static void write_row(void) {
    uint64_t left[MOST_INTERVALS] = {0}; /* by how many snapshots ago it was allocated */
    if (getpid() != asking_process || !samples_lock()) return;
    for (const Sample *sample = NULL; (sample = map_next(&samples, (void *)sample));) {
        uint32_t age = snapshots_taken + 1 - birth_of(sample);
        if (age < MOST_INTERVALS) left[age] += (uint64_t)sample->bytes * sample->weight;
    }
    samples_unlock();
    size_t used = strlen(row);
    for (uint32_t age = 0; age < MOST_INTERVALS && age < snapshots_taken - cleared_after; age++) {
        uint64_t began = began_ns[(snapshots_taken - age) % MOST_INTERVALS];
        unsigned long long ms = asked_ns > began ? (asked_ns - began) / 1000000 : 0, bytes = left[age];
        used += (size_t)snprintf(row + used, LONGEST_PAIR, " %llu:%llu", ms, bytes);
    }
    strcpy(row + used, row_end);
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0) return;
    ssize_t written = write(file, row, strlen(row)); /* a row that is cut off is left out when it is read */
    (void)written;
    close(file);
}

/* Append a row to a file once Python has shut down. Between its two parts comes a pair for each snapshot, the latest
 * first: how many milliseconds before this call it was taken, and the bytes that are left of the interval after it. */
EXPORT void left_at_exit_record(const char *file, const char *start, const char *end) {
    if (strlen(file) >= LONGEST_TEXT || strlen(start) >= LONGEST_TEXT || strlen(end) >= LONGEST_TEXT) return;
    strcpy(path, file), strcpy(row, start), strcpy(row_end, end);
    asked_ns = monotonic_ns();
    if (!asking_process) py.Py_AtExit(write_row);
    asking_process = getpid();
}

#else
EXPORT void left_at_exit_record(const char *file, const char *start, const char *end) {
    (void)file, (void)start, (void)end;
}
#endif
