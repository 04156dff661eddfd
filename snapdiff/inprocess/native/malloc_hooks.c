/* A shared library calls malloc through a slot of its global offset table, or as libxml2 does, through a variable. So
 * that is pointed at a hook. The hooks stay once they are in, and pass everything on while the sampler is off. */
#define _GNU_SOURCE
#include "libraries.h"
#include "sampler.h"

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
enum { DATA_SLOT = R_X86_64_GLOB_DAT, JUMP_SLOT = R_X86_64_JUMP_SLOT, VARIABLE = R_X86_64_64 };
#else
enum { DATA_SLOT = R_AARCH64_GLOB_DAT, JUMP_SLOT = R_AARCH64_JUMP_SLOT, VARIABLE = R_AARCH64_ABS64 };
#endif

enum { LONGEST_PATH = 1024, SMALLEST_PAGE_BYTES = 4096 };

static struct {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t), (*free)(void *);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t), *(*memalign)(size_t, size_t), *(*new)(size_t);
    void *(*mmap)(void *, size_t, int, int, int, off_t);
    int (*munmap)(void *, size_t);
    void *(*sbrk)(intptr_t);
    void (*ffi_call)(void *, void *, void *, void **);
} real;

static void *seen(Gate *gate, void *block, size_t bytes, const void *caller) {
    consider(gate, SYSTEM, block, bytes, caller);
    return block;
}

/* The gate comes first, so that most hooks end in a jump to the real function. */
#define SEEN(call, bytes)                                                                  \
    ({                                                                                     \
        Gate *gate = gate_for(SYSTEM);                                                     \
        passes(gate, bytes) ? seen(gate, call, bytes, __builtin_return_address(0)) : call; \
    })

/* The two busiest hooks leave the rest to this function, so that they save no registers. */
static __attribute__((noinline)) void *seen_call(size_t bytes, void *(*call)(size_t), Gate *gate, const void *caller) {
    return seen(gate, call(bytes), bytes, caller);
}

static inline __attribute__((always_inline)) void *by_size(void *(*call)(size_t), size_t bytes) {
    Gate *gate = gate_for(SYSTEM);
    return passes(gate, bytes) ? seen_call(bytes, call, gate, __builtin_return_address(0)) : call(bytes);
}

static HOT void *hooked_malloc(size_t bytes) { return by_size(real.malloc, bytes); }
static HOT void *hooked_new(size_t bytes) { return by_size(real.new, bytes); }
static void *hooked_calloc(size_t count, size_t each) { return SEEN(real.calloc(count, each), count * each); }
static void *hooked_aligned_alloc(size_t align, size_t bytes) { return SEEN(real.aligned_alloc(align, bytes), bytes); }
static void *hooked_memalign(size_t align, size_t bytes) { return SEEN(real.memalign(align, bytes), bytes); }

static void *hooked_realloc(void *old, size_t bytes) {
    release_to_resize(old);
    return SEEN(real.realloc(old, bytes), bytes);
}

static __attribute__((noinline)) void free_sampled(void *block) {
    samples_forget(block, false);
    real.free(block);
}

static HOT void hooked_free(void *block) {
    if (may_be_sampled(block)) free_sampled(block);
    else real.free(block);
}

static int hooked_posix_memalign(void **block, size_t align, size_t bytes) {
    int error = real.posix_memalign(block, align, bytes);
    if (!error) *block = SEEN(*block, bytes);
    return error;
}

static void *hooked_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    void *block = real.mmap(address, bytes, protection, flags, file, offset);
    /* Allocators reserve gigabytes of addresses with MAP_NORESERVE, and use few of them. */
    bool is_memory =
        block != MAP_FAILED && flags & MAP_ANONYMOUS && !(flags & MAP_NORESERVE) && protection & PROT_WRITE;
    return is_memory ? SEEN(block, bytes) : block;
}

static int hooked_munmap(void *block, size_t bytes) {
    release(block);
    return real.munmap(block, bytes);
}

/* Panda3D's own allocator moves the break. It takes whole pages, and may give back many of its blocks at once. */
static void *hooked_sbrk(intptr_t bytes) {
    char *end = real.sbrk(bytes);
    if (end == (char *)-1) return end;
    for (intptr_t back = SMALLEST_PAGE_BYTES; back <= -bytes; back += SMALLEST_PAGE_BYTES) release(end - back);
    return bytes > 0 && !(bytes % SMALLEST_PAGE_BYTES) ? SEEN(end, (size_t)bytes) : end;
}

static void hooked_ffi_call(void *interface, void *function, void *result, void **arguments);

typedef struct {
    const char *name;
    void **real, *hook;
} Hook;

#define HOOK(name, field) {name, (void **)&real.field, (void *)hooked_##field}
static const Hook hooks[] = {
    HOOK("free", free), HOOK("realloc", realloc), HOOK("munmap", munmap),
    HOOK("_Znwm", new), HOOK("ffi_call", ffi_call), HOOK("sbrk", sbrk),
    HOOK("malloc", malloc), HOOK("calloc", calloc), HOOK("posix_memalign", posix_memalign),
    HOOK("aligned_alloc", aligned_alloc), HOOK("memalign", memalign), HOOK("mmap", mmap), HOOK("mmap64", mmap),
};
enum { HOOK_COUNT = sizeof hooks / sizeof *hooks };

/* ctypes calls a function by its address, and so past every table. */
static void hooked_ffi_call(void *interface, void *function, void *result, void **arguments) {
    for (const Hook *hook = hooks; hook < hooks + HOOK_COUNT; hook++)
        if (function && function == *hook->real) function = hook->hook;
    real.ffi_call(interface, function, result, arguments);
}

/* One loaded object, as the dynamic linker describes it. */
typedef struct {
    char path[LONGEST_PATH];
    uintptr_t base, start, end, code_start, code_end, read_only_start, read_only_end;
    const Elf64_Dyn *dynamic;
    void *handle;
} Image;

static bool contains(const Image *image, const void *address) {
    return (uintptr_t)address >= image->start && (uintptr_t)address < image->end;
}

static int list_image(struct dl_phdr_info *info, size_t size, void *images) {
    (void)size;
    Image image = {.base = info->dlpi_addr, .start = UINTPTR_MAX};
    uintptr_t page = -(uintptr_t)sysconf(_SC_PAGESIZE);
    for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        uintptr_t start = image.base + header->p_vaddr, end = start + header->p_memsz;
        if (header->p_type == PT_LOAD && start < image.start) image.start = start;
        if (header->p_type == PT_LOAD && end > image.end) image.end = end;
        if (header->p_type == PT_LOAD && header->p_flags & PF_X) {
            if (!image.code_start) image.code_start = start;
            image.code_end = end;
        }
        if (header->p_type == PT_DYNAMIC) image.dynamic = (const Elf64_Dyn *)start;
        if (header->p_type == PT_GNU_RELRO) image.read_only_start = start & page, image.read_only_end = end & page;
    }
    /* Python's own calls have passed the hooks on its allocators already. */
    bool is_wanted = image.dynamic && !contains(&image, (void *)py.Py_IncRef) && !contains(&image, &real);
    if (is_wanted && strchr(info->dlpi_name, '/') && strlen(info->dlpi_name) < LONGEST_PATH) {
        strcpy(image.path, info->dlpi_name);
        buffer_add(images, &image, sizeof image);
    }
    return 0;
}

static const Elf64_Dyn *dynamic_entry(const Image *image, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = image->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry;
    return NULL;
}

static uintptr_t dynamic_value(const Image *image, Elf64_Sxword tag) {
    const Elf64_Dyn *entry = dynamic_entry(image, tag);
    return entry ? entry->d_un.d_val : 0;
}

/* glibc has added the base to such an entry, and musl has not. */
static const void *dynamic_address(const Image *image, Elf64_Sxword tag) {
    uintptr_t address = dynamic_value(image, tag);
    return (void *)(address && address < image->base ? address + image->base : address);
}

/* Return whether the slot leads to the function that the hook passes its calls on to. Any other is left alone: it is
 * another allocator's, or another profiler's. */
static bool leads_to_real(const Image *image, void **slot, const Hook *hook) {
    void *everyones = dlsym(RTLD_DEFAULT, hook->name), *its_own = dlsym(image->handle, hook->name);
    if (!*hook->real) {
        Dl_info provider;
        void *found = everyones ? everyones : its_own;
        /* Its library must never be unloaded, since the hook calls it for all the others too. */
        if (!found || !dladdr(found, &provider) || !dlopen(provider.dli_fname, RTLD_LAZY | RTLD_NOLOAD)) return false;
        *hook->real = found;
    }
    bool is_unresolved = contains(image, *slot);
    return *slot == *hook->real || (is_unresolved && its_own == *hook->real && (!everyones || everyones == its_own));
}

static void redirect(const Image *image, void **slot, void *only_from, void *function) {
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)slot & -page_bytes);
    bool is_protected = (uintptr_t)slot >= image->read_only_start && (uintptr_t)slot < image->read_only_end;
    if (is_protected && mprotect(page, page_bytes, PROT_READ | PROT_WRITE)) return;
    if (!only_from) __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    else __atomic_compare_exchange_n(slot, &only_from, function, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    if (is_protected) mprotect(page, page_bytes, PROT_READ);
}

static void hook_slots(const Image *image, Elf64_Sxword table, Elf64_Sxword table_bytes) {
    const Elf64_Rela *entries = dynamic_address(image, table);
    const Elf64_Sym *symbols = dynamic_address(image, DT_SYMTAB);
    const char *names = dynamic_address(image, DT_STRTAB);
    size_t count = entries && symbols && names ? dynamic_value(image, table_bytes) / sizeof *entries : 0;
    bool is_writable = !dynamic_entry(image, DT_TEXTREL) && !(dynamic_value(image, DT_FLAGS) & DF_TEXTREL);
    for (const Elf64_Rela *entry = entries; count--; entry++) {
        uint32_t kind = ELF64_R_TYPE(entry->r_info);
        bool is_variable = kind == VARIABLE && is_writable && entry->r_offset % sizeof(void *) == 0;
        if (kind != DATA_SLOT && kind != JUMP_SLOT && !is_variable) continue;
        void **slot = (void **)(image->base + entry->r_offset);
        for (const Hook *hook = hooks; hook < hooks + HOOK_COUNT; hook++) {
            if (is_variable && *slot != *hook->real) continue; /* there are many, and reading their names is slow */
            const char *name = names + symbols[ELF64_R_SYM(entry->r_info)].st_name;
            if (strcmp(name, hook->name) || *slot == hook->hook) continue;
            /* `new` is sampled where it is called, so the malloc within it must not be. */
            bool is_in_new = hook->real == (void **)&real.malloc && contains(image, dlsym(image->handle, "_Znwm"));
            /* Nor must the pages be from which another malloc, such as tcmalloc, hands out its blocks. */
            bool is_in_malloc = hook->real == (void **)&real.sbrk && contains(image, dlsym(RTLD_DEFAULT, "malloc"));
            if (is_in_new || is_in_malloc || !leads_to_real(image, slot, hook)) continue;
            /* The library may have put an allocator of its own into a variable, or be about to. */
            redirect(image, slot, is_variable ? *hook->real : NULL, hook->hook);
        }
    }
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = info->dlpi_adds;
    return 1;
}

/* Hook the libraries that were loaded since the last call. Call this without the GIL, and from one thread at a time:
 * it waits for the dynamic linker, which may be running a library's constructor that waits for the GIL. */
EXPORT void malloc_hooks_install(void) {
    static unsigned long long known_loads;
    unsigned long long loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (loads == known_loads) return;
    known_loads = loads;
    Buffer images = {0};
    dl_iterate_phdr(list_image, &images);
    for (size_t index = 0; index < COUNT(&images, Image); index++) {
        Image *image = ITEMS(&images, Image) + index;
        /* The handle waits until the library is fully loaded, and keeps it so. */
        if (!(image->handle = dlopen(image->path, RTLD_LAZY | RTLD_NOLOAD))) continue;
        struct link_map *map = NULL;
        if (!dlinfo(image->handle, RTLD_DI_LINKMAP, &map) && map->l_ld == image->dynamic &&
            libraries_add(image->path, image->code_start, image->code_end)) {
            hook_slots(image, DT_JMPREL, DT_PLTRELSZ);
            hook_slots(image, DT_RELA, DT_RELASZ);
        }
        dlclose(image->handle);
    }
    dlerror(); /* a failed lookup must not become the program's error */
    buffer_free(&images);
}

#else
EXPORT void malloc_hooks_install(void) {}
#endif
