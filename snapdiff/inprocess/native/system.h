/* Memory, threads and time, from the operating system.
 *
 * Nothing here calls malloc. So it can run inside an allocator, and the library's memory is known to the page.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Return zeroed pages, or NULL. With an `account`, they are resident at once and are added to it. */
void *map_pages(size_t bytes, size_t *account);
void unmap_pages(void *pages, size_t bytes, size_t *account);
/* Return larger pages with the same contents, or NULL and leave the old ones as they are. */
void *grow_pages(void *pages, size_t bytes, size_t new_bytes, size_t *account);
bool is_mapped(const void *address, size_t bytes);

/* `errno`, and on Windows the result of `GetLastError`. The program may be about to read either. */
typedef struct {
    int of_c;
    uint32_t of_system;
} LastErrors;

LastErrors last_errors(void);
void restore_errors(LastErrors errors);

uintptr_t this_thread(void);
void yield_processor(void);
void sleep_ms(uint32_t milliseconds);
uint64_t monotonic_ns(void);
