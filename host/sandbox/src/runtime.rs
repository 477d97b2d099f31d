//! The engine that all plugins run on.

mod cache;
mod clock;
mod heap;

use coven_model::manifest::Limits;
use tokio::sync::Semaphore;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, component::Linker};

pub use self::{
    cache::Cache,
    clock::{Clock, OutOfTime},
};
use crate::{
    guest::{Guest, limits},
    v0_1,
};

/// How many calls can be under way at once, over all plugins.
pub const SLOTS: u32 = 128;

/// A component with an interpreter in it is many core modules, linked through a few tables.
const MODULES_EACH: u32 = 128;
const TABLES_EACH: u32 = 8;

pub struct Runtime {
    pub engine: Engine,
    pub linker: Linker<Guest>,
    pub clock: Clock,
    pub slots: Semaphore,
}

impl Runtime {
    pub fn start() -> wasmtime::Result<Self> {
        let engine = Engine::new(config().allocation_strategy(pool())).or_else(|error| {
            tracing::debug!("no address space for a pool of plugin instances: {error:#}");
            Engine::new(config().memory_reservation(u64::from(Limits::MAX.memory_mib) << 20))
        })?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        v0_1::add_to_linker(&mut linker)?;
        let clock = Clock::start(engine.clone())?;
        Ok(Self { engine, linker, clock, slots: Semaphore::new(SLOTS as usize) })
    }
}

fn config() -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .max_wasm_stack(limits::STACK)
        .wasm_memory64(false)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    config
}

/// Each slot reserves 4 GiB of addresses, and no memory, so that code needs no bounds checks.
fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(SLOTS)
        .total_stacks(SLOTS)
        .total_memories(SLOTS)
        .max_memories_per_component(1)
        .max_memory_size((Limits::MAX.memory_mib as usize) << 20)
        .total_core_instances(SLOTS * MODULES_EACH)
        .max_core_instances_per_component(MODULES_EACH)
        .max_component_instance_size(8 << 20)
        .total_tables(SLOTS * TABLES_EACH)
        .max_tables_per_component(TABLES_EACH)
        .max_tables_per_module(TABLES_EACH)
        .table_elements(limits::TABLE_ELEMENTS)
        .max_unused_warm_slots(4)
        // Wiping the pages that a call or a long listing dirties beats faulting them in again.
        .pagemap_scan(Enabled::Auto)
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(16 << 10);
    pool
}
