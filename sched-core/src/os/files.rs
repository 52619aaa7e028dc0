//! Reading a file with only the system calls that the manual lists.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Unlike `fs::read`, it does not ask for the file's size, by `statx` and `lseek`.
pub fn read_file(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(u64::MAX).read_to_end(&mut bytes).map(|_| bytes)
}
