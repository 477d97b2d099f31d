//! The programs that are sent to a controller and its machines.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use coven_model::{Arch, Digest, Hasher, Refusal};

use crate::error::cannot;

/// Finds `coven` or `coven-agent` beside this program. One for another architecture has that in
/// its name, as in `coven-agent-arm64`.
pub fn find(name: &str, arch: Arch) -> Result<PathBuf, Refusal> {
    let coven = std::env::current_exe().map_err(cannot("find", "this program"))?;
    let path = match (name, arch) {
        ("coven", Arch::NATIVE) => coven,
        (_, Arch::NATIVE) => coven.with_file_name(name),
        _ => coven.with_file_name(format!("{name}-{arch}")),
    };
    match path.is_file() {
        true => Ok(path),
        false => Err(Refusal::not_found(path.display())
            .hint(format!("install {name} for {arch} there, in the same directory as coven"))),
    }
}

/// The agent for this architecture, and for each other that there is one for.
pub fn agents() -> Result<Vec<(Arch, PathBuf)>, Refusal> {
    find("coven-agent", Arch::NATIVE)?;
    let found = Arch::ALL.map(|arch| Some((arch, find("coven-agent", arch).ok()?)));
    Ok(found.into_iter().flatten().collect())
}

/// What a program was built for, by its ELF header.
pub fn architecture(path: &Path) -> Result<Arch, Refusal> {
    let mut header = Vec::new();
    let read = File::open(path).and_then(|file| file.take(Arch::HEADER).read_to_end(&mut header));
    read.map_err(cannot("read", path.display()))?;
    Arch::of_program(&header).ok_or_else(|| {
        Refusal::invalid(format!("{} is not a 64-bit Linux program", path.display()))
            .hint("give one that `make build` made")
    })
}

/// A file's digest and size.
pub fn measure(file: &Path) -> io::Result<(Digest, u64)> {
    let mut hasher = Hasher::default();
    let size = io::copy(&mut File::open(file)?, &mut hasher)?;
    Ok((hasher.finish(), size))
}
