//! The dev cloud without the rest of coven, for this crate's tests. Users run `coven devcloud DIR`.

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let dir = std::env::args_os().nth(1).context("usage: coven-devcloud DIR")?;
    coven_devcloud::serve(dir.as_ref())
}
