//! A disk that fills up, and that loses what was not synced when the power goes.

use std::{io, path::Path, sync::Arc};

use parking_lot::{Mutex, MutexGuard};
use redb::{BackendError, StorageBackend};

use crate::{Store, records::Records, seal::Key, writer::Writer};

#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
pub struct State {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
    /// How many writes, resizes and syncs have succeeded.
    pub steps: usize,
    pub syncs: usize,
    /// Once `steps` reaches this, every further one fails for lack of space.
    pub full_at: Option<usize>,
    /// Has the effect of taking the sync out of the store.
    pub ignores_sync: bool,
}

impl Disk {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn store(&self) -> Result<Store, crate::Error> {
        let disk = self.clone();
        let open = move || Records::open(disk.clone(), Key::new(&[7; 32]), Path::new("disk"));
        Writer::start(open).map(|writer| Store(Arc::new(writer)))
    }

    /// The disk after a power cut now, which spares the unsynced writes that `spared` picks.
    pub fn after_power_cut(&self, mut spared: impl FnMut() -> bool) -> Self {
        let state = self.state();
        let mut bytes = state.durable.clone();
        for (offset, data) in state.unsynced.iter().filter(|_| spared()) {
            bytes.resize(bytes.len().max(state.cached.len()).max(offset + data.len()), 0);
            bytes[*offset..][..data.len()].copy_from_slice(data);
        }
        let state = State { cached: bytes.clone(), durable: bytes, ..State::default() };
        Self(Arc::new(Mutex::new(state)))
    }

    fn step(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if state.full_at.is_some_and(|full_at| state.steps >= full_at) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        state.steps += 1;
        Ok(state)
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.state().cached.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let state = self.state();
        let bytes = state.cached.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let cached = &mut self.step()?.cached;
        // Unoptimised, `resize` would take most of these tests' time.
        cached.extend_from_slice(&vec![0; (len as usize).saturating_sub(cached.len())]);
        cached.truncate(len as usize);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let state = &mut *self.step()?;
        state.syncs += 1;
        if !state.ignores_sync {
            state.durable.clone_from(&state.cached);
            state.unsynced.clear();
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut state = self.step()?;
        state.cached[offset as usize..][..data.len()].copy_from_slice(data);
        state.unsynced.push((offset as usize, data.into()));
        Ok(())
    }
}
