// What all thin libraries share.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <sys/auxv.h>

#include "thin.h"

// In libxsched.so. Loads the real library, and sets each target, to null if the library lacks the function.
// If there is no library, it changes nothing and returns 0.
int xsched_thin_attach(const char *soname, struct export *rows, size_t count);

static int is_attached, has_driver;

__attribute__((constructor)) static void attach(void) {
    for (struct export *row = exports; row < exports_end; row++)
        row->target = refusal(row->name, 0);
    has_driver = xsched_thin_attach(soname, exports, exports_end - exports);
    for (struct export *row = exports; row < exports_end; row++)
        if (!row->target)
            row->target = refusal(row->name, 1);
    is_attached = 1;
}

static int is_in_dynamic_loader(const void *address) {
    Dl_info info;
    return dladdr(address, &info) && (unsigned long)info.dli_fbase == getauxval(AT_BASE);
}

// A program may be bound to us before our constructor has run, and then gets the jump. Later, `dlsym` must
// not find what the real library lacks, but a call that the loader binds must lead somewhere.
__attribute__((visibility("hidden"))) void *resolve(const struct export *row) {
    if (!is_attached)
        return row->jump;
    int is_lacking = has_driver && row->target == refusal(row->name, 1);
    return is_lacking && !is_in_dynamic_loader(__builtin_return_address(0)) ? NULL : row->target;
}
