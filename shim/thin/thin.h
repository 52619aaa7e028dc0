// A thin library has a vendor's name and exports. Each export leads where libxsched.so says: to the real
// library's function, or to the hook for it. scripts/prefix builds one from exports.S, thin.c, and the
// vendor's own NAME.c and NAME.exports.
#pragma GCC visibility push(hidden)

// One row of the table in exports.S. shim/src/binding/thin.rs has the same layout.
struct export {
    const char *name;
    void *target;
    void *jump; // code that jumps to the target
};

extern struct export exports[], exports_end[];

// The name under which programs open the vendor's library.
extern const char soname[];

// A function that fails as the vendor's function `name` would, for when there is nothing behind it.
void *refusal(const char *name, int has_driver);

#pragma GCC visibility pop
