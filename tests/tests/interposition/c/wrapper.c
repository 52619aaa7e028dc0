// A preload that wraps dlsym and cuLaunchKernel, prints a line for each launch, and calls the driver through a
// table of its own. WAY is the function with which it finds the real dlsym; with -DEARLY, in its constructor.
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

#include "launch.h"

#ifdef __aarch64__
#define OLDEST "GLIBC_2.17"
#else
#define OLDEST "GLIBC_2.2.5"
#endif

typedef void *finder(void *, const char *);

static inline finder *by_old_version(void) {
    return dlvsym(RTLD_NEXT, "dlsym", OLDEST);
}

static inline finder *by_new_version(void) {
    finder *found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return found ? found : by_old_version();
}

static inline finder *by_opening(void) {
    return dlvsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym", OLDEST);
}

static inline finder *by_chaining(void) {
    return by_old_version()(RTLD_NEXT, "dlsym");
}

static inline finder *by_reading_tables(void) {
    for (struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
        Elf64_Sym *symbol = NULL;
        char *names = NULL;
        if (!strstr(library->l_name, "/libc.so") && !strstr(library->l_name, "/libdl.so"))
            continue;
        for (Elf64_Dyn *pair = library->l_ld; pair->d_tag; pair++) {
            symbol = pair->d_tag == DT_SYMTAB ? (void *)pair->d_un.d_ptr : symbol;
            names = pair->d_tag == DT_STRTAB ? (void *)pair->d_un.d_ptr : names;
        }
        // The names follow the symbols.
        for (; (char *)(symbol + 1) <= names; symbol++)
            if (symbol->st_shndx && !strcmp(names + symbol->st_name, "dlsym"))
                return (finder *)(library->l_addr + symbol->st_value);
    }
    return NULL;
}

// The one way that the library cannot follow.
static inline finder *by_reading_the_file(void) {
    Dl_info library;
    REQUIRE(dladdr(dlclose, &library));
    int file = open(library.dli_fname, O_RDONLY);
    char *bytes = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    Elf64_Shdr *sections = (void *)(bytes + ((Elf64_Ehdr *)bytes)->e_shoff), *table = sections;
    while (table->sh_type != SHT_DYNSYM)
        table++;
    Elf64_Sym *symbol = (void *)(bytes + table->sh_offset);
    while (strcmp(bytes + sections[table->sh_link].sh_offset + symbol->st_name, "dlsym"))
        symbol++;
    return (finder *)((char *)library.dli_fbase + symbol->st_value);
}

static finder *real;

#ifdef EARLY
__attribute__((constructor))
#endif
static void find_real(void) {
    real = real ? real : WAY();
}

static int wrapped(handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, handle stream, void **params, void **extra) {
    launcher *next = real(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
    puts("wrapped a launch");
    return next(function, gx, gy, gz, bx, by, bz, shared, stream, params, extra);
}

launcher cuLaunchKernel __attribute__((alias("wrapped")));

void *dlsym(void *library, const char *name) {
    find_real();
    return strcmp(name, "cuLaunchKernel") ? real(library, name) : (void *)wrapped;
}
