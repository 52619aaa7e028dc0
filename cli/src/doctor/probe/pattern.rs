//! CUDA memory with known bytes, in which no two pages are alike.

use anyhow::Result;

use super::cuda;
use super::library::Library;

/// So much is copied at a time.
const CHUNK: usize = 4 << 20;
const PAGE: usize = 4096;

/// It lasts as long as the process. The context in which it was written must stay current.
#[derive(Clone, Copy)]
pub struct Pattern {
    driver: Library,
    start: u64,
    bytes: usize,
}

impl Pattern {
    pub fn write(bytes: usize) -> Result<Self> {
        let (driver, mut start) = (cuda::start()?, 0);
        // SAFETY: the out-parameter is valid.
        unsafe { call!(driver, cuMemAlloc_v2(&mut start => *mut u64, bytes => usize)) }?;
        for_each_chunk(bytes, |at, chunk| {
            // SAFETY: the chunk ends within the allocation, and the driver has read it when the call returns.
            unsafe {
                call!(driver, cuMemcpyHtoD_v2(start + at => u64, chunk.as_ptr() => *const u8, chunk.len() => usize))
            }
        })?;
        // SAFETY: it takes nothing.
        unsafe { call!(driver, cuCtxSynchronize()) }?;
        Ok(Self { driver, start, bytes })
    }

    pub fn changed_bytes(self) -> Result<u64> {
        changed_bytes(self.bytes, |at, found| {
            // SAFETY: both sides have that many bytes, and the copy has ended when the call returns.
            unsafe {
                call!(self.driver, cuMemcpyDtoH_v2(
                    found.as_mut_ptr() => *mut u8, self.start + at => u64, found.len() => usize
                ))
            }
        })
    }
}

/// Gives `visit` each part of a pattern of `bytes`, with its offset. No byte is zero but in the number that starts each page.
fn for_each_chunk(bytes: usize, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
    let mut chunk = Vec::from_iter(1..=251_u8).repeat(CHUNK.div_ceil(251));
    (0..bytes).step_by(CHUNK).try_for_each(|at| {
        for page in (0..CHUNK).step_by(PAGE) {
            chunk[page..page + 8].copy_from_slice(&(!((at + page) as u64)).to_le_bytes());
        }
        visit(at as u64, &chunk[..CHUNK.min(bytes - at)])
    })
}

fn changed_bytes(bytes: usize, mut read: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<u64> {
    let mut changed = 0;
    for_each_chunk(bytes, |at, wanted| {
        let mut found = vec![0; wanted.len()];
        read(at, &mut found)?;
        if found != wanted {
            changed += found.iter().zip(wanted).filter(|(found, wanted)| found != wanted).count() as u64;
        }
        Ok(())
    })?;
    Ok(changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_a_lost_page_and_chunks_that_changed_places_are_found() {
        const BYTES: usize = 2 * CHUNK + PAGE;
        let mut whole = Vec::new();
        for_each_chunk(BYTES, |_, chunk| {
            whole.extend_from_slice(chunk);
            Ok(())
        })
        .unwrap();
        let after = |harm: fn(&mut [u8])| {
            let mut memory = whole.clone();
            harm(&mut memory);
            changed_bytes(BYTES, |at, found| {
                found.copy_from_slice(&memory[at as usize..][..found.len()]);
                Ok(())
            })
            .unwrap()
        };
        assert_eq!(after(|_| {}), 0);
        assert_eq!(after(|memory| memory[BYTES - 1] ^= 1), 1);
        assert_eq!(after(|memory| memory[..PAGE].fill(0)), PAGE as u64);
        assert!(after(|memory| memory[..2 * CHUNK].rotate_left(CHUNK)) > 0);
    }
}
