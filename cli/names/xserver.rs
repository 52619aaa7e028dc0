//! `xserver`, another name of `xsched`.

mod other_name;

fn main() -> std::process::ExitCode {
    other_name::become_xsched()
}
