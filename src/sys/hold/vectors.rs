//! The vector registers of a stopped thread. Nothing here allocates, locks or panics.

use crate::sys::ptrace::Tracee;

const NT_PRFPREG: i32 = 2;

/// The low word of each vector register. One that cannot be read is 0.
pub type Vectors = [u64; 32];

#[cfg(target_arch = "x86_64")]
pub fn read(tracee: &Tracee) -> Vectors {
    const NT_X86_XSTATE: i32 = 0x202;
    /// The word at which both register sets have xmm0.
    const FIRST_XMM: usize = 20;
    let mut vectors = Vectors::default();
    let (low, high) = vectors.split_at_mut(16);
    let mut words = [0; 512];
    if let Some(first) = first_high_zmm()
        && tracee.read_set(NT_X86_XSTATE, &mut words).is_ok()
    {
        take_low_words(&words, first, 8, high);
    }
    if tracee.read_set(NT_PRFPREG, &mut words).is_ok() {
        take_low_words(&words, FIRST_XMM, 2, low);
    }
    vectors
}

/// The word at which the XSAVE area has zmm16, which differs between makers.
#[cfg(target_arch = "x86_64")]
fn first_high_zmm() -> Option<usize> {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    /// `cpuid` is slow in a virtual machine.
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    if !is_x86_feature_detected!("avx512f") {
        return None;
    }
    if FOUND.load(Relaxed) == 0 {
        #[allow(unused_unsafe)] // Newer compilers take it for safe.
        // SAFETY: every x86-64 processor has the instruction.
        let component = unsafe { std::arch::x86_64::__cpuid_count(0xd, 7) };
        FOUND.store(component.ebx as usize / 8, Relaxed);
    }
    Some(FOUND.load(Relaxed))
}

#[cfg(not(target_arch = "x86_64"))]
pub fn read(tracee: &Tracee) -> Vectors {
    let mut vectors = Vectors::default();
    let mut words = [0; 64];
    if tracee.read_set(NT_PRFPREG, &mut words).is_ok() {
        take_low_words(&words, 0, 2, &mut vectors);
    }
    vectors
}

fn take_low_words(words: &[u64], first: usize, stride: usize, vectors: &mut [u64]) {
    for (number, vector) in vectors.iter_mut().enumerate() {
        *vector = words.get(first + number * stride).copied().unwrap_or(0);
    }
}
