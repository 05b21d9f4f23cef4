//! libFuzzer, on the target that `FORGE_FUZZ_TARGET` names.

#![no_main]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::LazyLock;

use forge::fuzz::{TARGETS, Target};

/// No input of a few kilobytes has a reason to ask for more at once.
const MAX_ALLOCATION_BYTES: usize = 64 << 20;

/// libFuzzer's own limit on an allocation works only under a sanitizer.
struct Limited;

#[global_allocator]
static ALLOCATOR: Limited = Limited;

// SAFETY: it is the system's allocator, but for failing sooner.
unsafe impl GlobalAlloc for Limited {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        if layout.size() > MAX_ALLOCATION_BYTES { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let wanted = std::env::var("FORGE_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == wanted).expect("FORGE_FUZZ_TARGET names a target of src/fuzz/mod.rs")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    (TARGET.run)(input);
});
