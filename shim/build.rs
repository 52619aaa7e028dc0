fn main() {
    // Our references to our own exports must not bind to another library's, and our threads, callbacks and
    // exit handler outlive any `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions,-z,nodelete");
    // Under whichever name a program links us, it then needs this one, which a preloaded copy supplies.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libxsched.so");
}
