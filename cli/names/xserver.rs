//! `xserver`, another name of `xsched`.

mod other_name;

use other_name::main;
