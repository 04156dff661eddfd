/* A thread that waits for the GIL wakes once in every switch interval. Through a long garbage collection, a helper with
 * a short interval would so take time from a program that has no core to spare. */
#include "collector.h"
#include "system.h"

enum { POLL_MS = 5, MOST_WAITED_MS = 1000 };

/* Sleep, and then wait for the end of a collection that is running. Return the milliseconds of that wait.
 * Call this without the GIL. */
EXPORT uint32_t sleep_past_collection(uint32_t milliseconds) {
    sleep_ms(milliseconds);
    uint32_t waited = 0;
    uint64_t met = running_collection;
    for (; met && met == running_collection && waited < MOST_WAITED_MS; waited += POLL_MS) sleep_ms(POLL_MS);
    return waited;
}
