fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions,-soname,libnvidia-ml.so.1");
}
