//! How large an instance may grow.

use wasmtime::ResourceLimiter;

/// In bytes.
pub const STACK: usize = 512 << 10;
pub const TABLE_ELEMENTS: usize = 50_000;
/// Open WASI streams, timers and the like.
pub const HANDLES: usize = 1000;
/// The most that it may hand the host at once, as a result or as arguments.
pub const TRANSFER_MIB: usize = 16;

/// Ends a call. The text follows the plugin's name.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Breach(pub String);

/// A refused growth ends the call, since the plugin would only report it less clearly.
pub struct Memory {
    limit_mib: u32,
    bytes: usize,
    elements: usize,
}

impl Memory {
    pub fn new(limit_mib: u32) -> Self {
        Self { limit_mib, bytes: 0, elements: 0 }
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.bytes = self.bytes.saturating_add(to.saturating_sub(from));
        if self.bytes > (self.limit_mib as usize) << 20 {
            return Err(Breach(format!("used over {} MiB of memory", self.limit_mib)).into());
        }
        Ok(true)
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.elements = self.elements.saturating_add(to.saturating_sub(from));
        if self.elements > TABLE_ELEMENTS {
            return Err(Breach(format!("used over {TABLE_ELEMENTS} table elements")).into());
        }
        Ok(true)
    }
}
