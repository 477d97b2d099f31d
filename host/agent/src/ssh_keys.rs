//! The model's SSH keys, in a block of their own in the `ubuntu` user's `authorized_keys`.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, fchown},
};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, unlinkat};

use crate::{disk::if_found, layout::Layout};

const BEGIN: &[u8] = b"# coven: the model's keys begin. Edits to this block are lost.";
const END: &[u8] = b"# coven: the model's keys end.";

const NAME: &str = "authorized_keys";
const DRAFT: &str = "authorized_keys.coven";

/// Does nothing on a machine without that user's home.
pub fn keep(layout: &Layout, keys: &[String]) -> Result<()> {
    // User-data leaves this file, and puts the model's keys outside the block. On a machine that
    // came without it, the same line may be how its owner gets in.
    let adopt = layout.own("first-boot").exists();
    let path = layout.at("home/ubuntu");
    let kept = if_found(File::open(&path))
        .and_then(|home| home.map_or(Ok(()), |h| write(&h, keys, adopt)));
    kept.with_context(|| format!("cannot update {}/.ssh/{NAME}", path.display()))
}

/// Follows no link, since root is writing where a user can make them.
fn write(home: &File, keys: &[String], adopt: bool) -> io::Result<()> {
    let owner = home.metadata()?;
    let give = |file: &File| fchown(file, Some(owner.uid()), Some(owner.gid()));
    let open = |parent: &File, name, flags| {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        io::Result::Ok(File::from(openat(parent, name, flags, Mode::RUSR | Mode::WUSR)?))
    };
    let is_new = mkdirat(home, ".ssh", Mode::RWXU).is_ok();
    let directory = open(home, ".ssh", OFlags::DIRECTORY)?;
    if is_new {
        give(&directory)?;
    }
    let mut old = Vec::new();
    if let Some(mut file) = if_found(open(&directory, NAME, OFlags::RDONLY))? {
        file.read_to_end(&mut old)?;
    }
    let new = with_block(&old, keys, adopt);
    if new == old {
        return Ok(());
    }
    if_found(unlinkat(&directory, DRAFT, AtFlags::empty()).map_err(Into::into))?;
    let mut draft = open(&directory, DRAFT, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    give(&draft)?;
    draft.write_all(&new)?;
    draft.sync_data()?;
    Ok(renameat(&directory, DRAFT, &directory, NAME)?)
}

/// With `adopt`, a line that is the same as one of the keys moves into the block, and goes with it.
fn with_block(old: &[u8], keys: &[String], adopt: bool) -> Vec<u8> {
    let keys: Vec<&[u8]> = keys.iter().map(|key| key.trim().as_bytes()).collect();
    let mut lines: Vec<&[u8]> = old.split_inclusive(|byte| *byte == b'\n').collect();
    let find = |mark| lines.iter().position(|line| line.trim_ascii() == mark);
    if let (Some(begin), Some(end)) = (find(BEGIN), find(END))
        && begin < end
    {
        lines.drain(begin..=end);
    }
    let is_ours = |line| [BEGIN, END].contains(&line) || (adopt && keys.contains(&line));
    lines.retain(|line| !is_ours(line.trim_ascii()));
    if !keys.is_empty() {
        lines.extend([BEGIN].into_iter().chain(keys).chain([END]));
    }
    lines
        .iter()
        .flat_map(|line| [line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat())
        .collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_block_follows_the_model_and_other_keys_stay() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join(".ssh/authorized_keys");
        let keep = |keys: &[String]| {
            write(&File::open(&home).unwrap(), keys, true).unwrap();
            let text = fs::read_to_string(&path).unwrap();
            text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join(",")
        };
        assert_eq!(keep(&["a".into()]), "a");
        fs::write(&path, "a\nmine").unwrap();
        assert_eq!(keep(&["a".into(), "b".into()]), "mine,a,b");
        assert_eq!(keep(&["b".into()]), "mine,b");
        keep(&[]);
        assert_eq!(fs::read_to_string(&path).unwrap(), "mine\n");
    }

    #[test]
    fn an_owners_own_key_outlasts_the_same_key_in_the_model() {
        let during = with_block(b"a\n", &["a".into()], false);
        assert_eq!(with_block(&during, &[], false), b"a\n");
    }

    #[test]
    fn a_link_in_the_home_is_not_followed() {
        let (home, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(&elsewhere, home.path().join(".ssh")).unwrap();
        assert!(write(&File::open(&home).unwrap(), &["a".into()], true).is_err());
        assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);
    }
}
