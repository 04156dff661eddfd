#define _GNU_SOURCE
#include "system.h"

#include <errno.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>

static void *map(size_t bytes, bool is_resident) {
    (void)is_resident; /* Windows counts committed memory, touched or not */
    return VirtualAlloc(NULL, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
}

static void unmap(void *pages, size_t bytes) {
    (void)bytes;
    VirtualFree(pages, 0, MEM_RELEASE);
}

bool is_mapped(const void *address, size_t bytes) {
    MEMORY_BASIC_INFORMATION region;
    return VirtualQuery(address, &region, sizeof region) && region.State == MEM_COMMIT &&
           (const char *)address + bytes <= (char *)region.BaseAddress + region.RegionSize;
}

LastErrors last_errors(void) {
    uint32_t of_system = GetLastError();
    return (LastErrors){errno, of_system};
}

void restore_errors(LastErrors errors) {
    errno = errors.of_c;
    SetLastError(errors.of_system);
}

uintptr_t this_thread(void) { return GetCurrentThreadId(); }
void yield_processor(void) { SwitchToThread(); }
void sleep_ms(uint32_t milliseconds) { Sleep(milliseconds); }

uint64_t monotonic_ns(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (uint64_t)(1e9 * (double)ticks.QuadPart / (double)per_second.QuadPart);
}

#else
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static void *map(size_t bytes, bool is_resident) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    return is_resident ? memset(pages, 0, bytes) : pages;
}

static void unmap(void *pages, size_t bytes) { munmap(pages, bytes); }

bool is_mapped(const void *address, size_t bytes) {
    uintptr_t start = (uintptr_t)address & -(uintptr_t)sysconf(_SC_PAGESIZE);
    return msync((void *)start, (uintptr_t)address + bytes - start, MS_ASYNC) == 0;
}

LastErrors last_errors(void) { return (LastErrors){errno, 0}; }
void restore_errors(LastErrors errors) { errno = errors.of_c; }

uintptr_t this_thread(void) { return (uintptr_t)pthread_self(); }

/* sched_yield would never let a thread of lower priority run. */
void yield_processor(void) { nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL); }

void sleep_ms(uint32_t milliseconds) {
    nanosleep(&(struct timespec){.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1000000}, NULL);
}

uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
#endif

void *map_pages(size_t bytes, size_t *account) {
    void *pages = map(bytes, account != NULL);
    if (pages && account) *account += bytes;
    return pages;
}

void unmap_pages(void *pages, size_t bytes, size_t *account) {
    if (!pages) return;
    unmap(pages, bytes);
    if (account) *account -= bytes;
}

void *grow_pages(void *pages, size_t bytes, size_t new_bytes, size_t *account) {
#ifdef __linux__
    if (pages && !account) {
        void *moved = mremap(pages, bytes, new_bytes, MREMAP_MAYMOVE);
        return moved == MAP_FAILED ? NULL : moved;
    }
#endif
    void *larger = map_pages(new_bytes, account);
    if (larger && pages) {
        memcpy(larger, pages, bytes);
        unmap_pages(pages, bytes, account);
    }
    return larger;
}
