//! The air-gap file: a tar of the index, its signature, and then a blob for each digest in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use coven_api::{MAX_BLOB, calls::AirgapIndex};
use coven_model::{Digest, Refusal, registry::Fingerprint, text};
use coven_sandbox::trust;

use crate::{binaries, error::cannot};

const INDEX: &str = "index.json";
const SIGNATURE: &str = "index.json.sig";
const BLOBS: &str = "blobs/";

const MAX_INDEX: u64 = 4 << 20;

/// The file appears whole, or not at all.
pub fn write(
    path: &Path,
    index: &str,
    signatures: &str,
    files: &BTreeMap<Digest, PathBuf>,
) -> io::Result<()> {
    let target = std::path::absolute(path)?;
    let draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    let mut tar = tar::Builder::new(draft);
    let mut append = |name: &str, size: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o644);
        tar.append_data(&mut header, name, content)
    };
    append(INDEX, index.len() as u64, &mut index.as_bytes())?;
    append(SIGNATURE, signatures.len() as u64, &mut signatures.as_bytes())?;
    for (digest, source) in files {
        let mut file = File::open(source)?;
        append(&format!("{BLOBS}{digest}"), file.metadata()?.len(), &mut file)?;
    }
    let draft = tar.into_inner()?;
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(())
}

pub struct Unpacked {
    /// The index as it was signed.
    pub json: String,
    pub signatures: String,
    pub signers: BTreeSet<Fingerprint>,
    pub index: AirgapIndex,
    pub files: BTreeMap<Digest, PathBuf>,
}

fn damaged(why: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!("not a whole air-gap file: {}", text::shorten(&why.to_string(), 200)))
        .hint("copy it again, or make one with `coven airgap export`")
}

/// Checks the signature and every digest. Whether the signer is trusted is the controller's affair.
pub fn unpack(path: &Path, into: &Path) -> Result<Unpacked, Refusal> {
    let file = File::open(path).map_err(cannot("read", path.display()))?;
    read(BufReader::new(file), into).map_err(|why| why.at(path.display()))
}

fn read(file: impl Read, into: &Path) -> Result<Unpacked, Refusal> {
    let mut tar = tar::Archive::new(file);
    // Raw, so that no long name is read into memory.
    let mut entries = tar.entries().map_err(damaged)?.raw(true);
    let mut next_text = |name: &str| -> Result<String, Refusal> {
        let entry = entries.next().and_then(Result::ok);
        let entry = entry.filter(|entry| *entry.path_bytes() == *name.as_bytes());
        let entry = entry.ok_or_else(|| damaged(format!("{name} is missing")))?;
        if entry.size() > MAX_INDEX {
            return Err(damaged(format!("{name} is over {} MiB", MAX_INDEX >> 20)));
        }
        io::read_to_string(entry).map_err(damaged)
    };
    let (json, signatures) = (next_text(INDEX)?, next_text(SIGNATURE)?);
    let signers = trust::signers(AirgapIndex::NAMESPACE, json.as_bytes(), &signatures)?;
    let index = AirgapIndex::parse(&json)?;

    let mut missing: BTreeSet<Digest> = index.blobs().collect();
    let mut files = BTreeMap::new();
    for entry in entries {
        let mut entry = entry.map_err(damaged)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let digest = name.strip_prefix(BLOBS).and_then(|digest| digest.parse::<Digest>().ok());
        let digest = digest.filter(|digest| missing.remove(digest));
        let digest = digest.ok_or_else(|| damaged(format!("{name:?} is not in the index")))?;
        if entry.size() > MAX_BLOB {
            return Err(damaged(format!("{name} is over {} GiB", MAX_BLOB >> 30)));
        }
        let path = into.join(digest.to_string());
        let copied = File::create(&path).and_then(|mut file| io::copy(&mut entry, &mut file));
        let measured = copied.and_then(|_| binaries::measure(&path));
        if measured.map_err(cannot("unpack into", into.display()))?.0 != digest {
            return Err(damaged(format!("{name} does not match the index")));
        }
        files.insert(digest, path);
    }
    match missing.first() {
        Some(digest) => Err(damaged(format!("{BLOBS}{digest} is missing"))),
        None => Ok(Unpacked { json, signatures, signers, index, files }),
    }
}
