//! The thin `libOpenCL`, over the system's loader and PoCL.

use std::path::{Path, PathBuf};

use xsched_tests::opencl::{C, Client, LINK_TO_LOADER, client, on_pocl};
use xsched_tests::{Program, compile_c, library};

use crate::{Installed, exports, standin_kernel, text};

pub fn system_loader() -> PathBuf {
    let found = Program::new("cc").arg("-print-file-name=libOpenCL.so.1").run();
    Path::new(found.assert_success().stdout.trim_end()).canonicalize().unwrap()
}

#[test]
fn each_command_is_scheduled_once_with_the_preload_or_without() {
    let installed = Installed::new();
    let domain = &installed.domain;
    let check = |echo: Program| {
        for preloads in [vec![], vec![library()]] {
            installed.assert_commands(&installed.thinly(on_pocl(echo.clone()), &[]).preloads(preloads), 2);
        }
    };
    check(C::Echo.linked(domain));
    for name in ["libOpenCL.so", "libOpenCL.so.1.0.0"] {
        check(C::Echo.opening(domain, name));
    }
    let extension = C::Echo.compile(domain, "extension.so", &["-Dmain=entry", LINK_TO_LOADER]);
    check(installed.lookups().arg(format!("open:{}", text(&extension))).arg("call:entry"));
    // Our `dlsym` is then in force, but the thin library comes before our hooks.
    let ours = library();
    let flags = ["-DLOADER=\"libOpenCL.so.1\"", "-Wl,--no-as-needed", LINK_TO_LOADER, text(&ours), "-ldl"];
    let flags = [&flags[..], &["-Xlinker", "-rpath", "-Xlinker", text(&installed.lib)]].concat();
    check(Program::new(C::Echo.compile(domain, "both", &flags)));
}

#[test]
fn it_gives_way_to_a_preloaded_program() {
    let installed = Installed::new();
    let domain = &installed.domain;
    let mut urgent = Client::busy(&on_pocl(client(domain)).priority(10));
    let mut low = Client::start(&installed.thinly(on_pocl(client(domain)), &[]));
    low.request("in-order");
    domain.wait_until_held(low.pid());
    urgent.request("idle");
    low.request("check");
    assert!(low.finish(domain).holds > 0);
}

#[test]
fn it_has_the_loaders_symbol_versions_and_every_hook() {
    let installed = Installed::new();
    let thin = exports(&installed.thin.join("libOpenCL.so.1"));
    let lacking =
        |name: &String| name.contains("@@OPENCL_") && name.starts_with("cl") && !thin.contains(name);
    assert_eq!(exports(&system_loader()).into_iter().filter(lacking).collect::<Vec<_>>(), [""; 0]);

    // A lookup would pass an unlisted name by, and find the hook with nothing behind it.
    let thin = [thin, exports(&installed.thin.join("libcuda.so.1"))].concat();
    let is_unlisted = |hook: &String| {
        matches!(hook.as_bytes(), [b'c', b'l' | b'u', b'A'..=b'Z', ..])
            && !thin.iter().any(|name| name.split('@').next() == Some(hook))
    };
    assert_eq!(exports(&library()).into_iter().filter(is_unlisted).collect::<Vec<_>>(), [""; 0]);
}

/// Says who gets its `ioctl` calls when the loader first uses it.
const NVIDIAS: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
void *clGetExtensionFunctionAddress(const char *name) {
    Dl_info info;
    dladdr(ioctl, &info);
    printf("%s: %s, %d\n", name, basename(info.dli_fname), ioctl(-1, 0));
    return NULL;
}
"#;

#[test]
fn the_ioctl_calls_of_nvidias_driver_and_of_no_other_are_heard() {
    let installed = Installed::new();
    for (name, hearer) in [("libnvidia-opencl.so.1", "libxsched.so"), ("libother.so", "libstandin_ioctl.so")]
    {
        let driver = compile_c(installed.domain.scratch(), name, NVIDIAS, &["-ldl", "-Wl,-z,relro,-z,now"]);
        let echo = installed.thinly(C::Echo.linked(&installed.domain), &[]).env("OCL_ICD_VENDORS", driver);
        let outcome = echo.preloads([standin_kernel()]).run();
        assert!(
            outcome.stdout.lines().next().unwrap_or("").ends_with(&format!(": {hearer}, -1")),
            "{outcome}"
        );
    }
}
