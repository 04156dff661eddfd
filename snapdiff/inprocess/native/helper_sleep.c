/* A thread that waits for the GIL wakes once in every switch interval. Through a long garbage collection, a helper with
 * a short interval would so take time from a program that has no core to spare. */
#include "cpython.h"
#include "system.h"

enum { POLL_MS = 5, MOST_POLLS = 200 };

/* system/gc_timer.py sets this. It is here because Python's own memory may be gone when a helper wakes. */
EXPORT volatile uint8_t is_collecting;

/* Sleep, and then wait a limited time for the end of a collection. Call this without the GIL. */
EXPORT void sleep_past_collection(uint32_t milliseconds) {
    sleep_ms(milliseconds);
    for (int polls = 0; is_collecting && polls < MOST_POLLS; polls++) sleep_ms(POLL_MS);
}
