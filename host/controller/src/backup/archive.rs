//! What a backup holds: a list of items that owes nothing to the way that they were stored.
//!
//! An item is a 32-bit big-endian length and that much JSON. A record's value or a blob's content
//! follows its item as it is.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read, Write},
    net::SocketAddr,
};

use coven_model::{
    ControllerName, ControllerUuid, Digest, Hasher, Model, ModelUuid, Refusal, Secret, Timestamp,
    UserName,
    records::{RecordError, Records, Stored},
    registry::Registry,
};
use coven_store::Blobs;
use serde::{Deserialize, Serialize};

use super::seal::{damaged, unreadable};
use crate::http::CHUNK;

/// The most JSON in one item.
const MAX_ITEM: u32 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct About {
    pub uuid: ControllerUuid,
    pub name: ControllerName,
    /// Of coven.
    pub version: String,
    pub store_format: u32,
    pub taken: Timestamp,
    /// Who took it, and is logged in by a restore.
    pub user: UserName,
    pub listen: SocketAddr,
}

/// What the client adds, so that its own files may be lost too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ClientFiles {
    /// The private key that the controller's machines admit.
    pub ssh_key: Option<Secret>,
}

impl ClientFiles {
    /// It goes before what the controller sends.
    pub fn write(self, to: &mut dyn Write) -> io::Result<()> {
        Item::Client(self).write(to)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Item {
    Client(ClientFiles),
    About(About),
    /// With no model, it is the registry's.
    Record {
        model: Option<ModelUuid>,
        key: String,
        size: u64,
    },
    Blob {
        digest: Digest,
        size: u64,
    },
    End,
}

impl Item {
    pub(super) fn write(&self, to: &mut dyn Write) -> io::Result<()> {
        let json = serde_json::to_vec(self)?;
        to.write_all(&u32::try_from(json.len()).map_err(io::Error::other)?.to_be_bytes())?;
        to.write_all(&json)
    }

    fn read(from: &mut dyn Read) -> Result<Self, Refusal> {
        let mut length = [0; 4];
        from.read_exact(&mut length).map_err(unreadable)?;
        let length = Some(u32::from_be_bytes(length)).filter(|length| *length <= MAX_ITEM);
        let json = length.map(|length| take(from, length.into())).transpose()?;
        let item = json.and_then(|json| serde_json::from_slice(&json).ok());
        item.ok_or_else(|| damaged("it holds an item that this coven cannot read"))
    }
}

fn take(from: &mut dyn Read, size: u64) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    from.take(size).read_to_end(&mut bytes).map_err(unreadable)?;
    match bytes.len() as u64 == size {
        true => Ok(bytes),
        false => Err(unreadable(io::ErrorKind::UnexpectedEof.into())),
    }
}

/// All of a backup but its blobs' contents.
pub struct Contents {
    pub about: About,
    pub client: ClientFiles,
    records: BTreeMap<Option<ModelUuid>, Stored>,
    blobs: BTreeSet<Digest>,
}

impl Contents {
    /// Reads a list to its end, and checks each blob against its digest. It blocks.
    pub async fn read(from: &mut dyn Read) -> Result<Self, Refusal> {
        Self::unpack(from, None).await
    }

    pub(super) async fn unpack(from: &mut dyn Read, into: Option<&Blobs>) -> Result<Self, Refusal> {
        let (mut about, mut client) = (None, ClientFiles::default());
        let (mut records, mut blobs) = (BTreeMap::<_, Stored>::new(), BTreeSet::new());
        loop {
            match Item::read(from)? {
                Item::Client(files) => client = files,
                Item::About(found) => about = Some(found),
                Item::Record { model, key, size } => {
                    records.entry(model).or_default().insert(key, take(from, size)?);
                }
                Item::Blob { digest, size } => {
                    unpack_blob(from, digest, size, into).await?;
                    blobs.insert(digest);
                }
                Item::End => break,
            }
        }
        let is_over = from.read(&mut [0]).map_err(unreadable)? == 0;
        let about = about.filter(|_| is_over).ok_or_else(|| damaged("its list is malformed"))?;
        Ok(Self { about, client, records, blobs })
    }

    pub fn model_count(&self) -> usize {
        self.records.keys().flatten().count()
    }

    /// Proves that this coven can read every record.
    pub fn load(&self) -> Result<(Registry, Vec<Model>), Refusal> {
        let About { version, store_format, .. } = &self.about;
        let foreign = |why: String| {
            Refusal::unsupported(why).hint(format!("use coven {version}, which wrote them"))
        };
        if *store_format > coven_store::FORMAT {
            return Err(foreign(format!(
                "the records have format {store_format}, and this coven reads up to {}",
                coven_store::FORMAT
            )));
        }
        let stored = |owner| self.records.get(&owner).cloned().unwrap_or_default();
        let unfit = |error: RecordError| foreign(error.to_string());
        let registry = Registry::load(stored(None)).map_err(unfit)?;
        let owners = self.records.keys().flatten().chain(registry.models.keys());
        let owners: BTreeSet<_> = owners.copied().collect();
        let models = owners.into_iter().map(|uuid| Model::load(stored(Some(uuid))).map_err(unfit));
        Ok((registry, models.collect::<Result<_, _>>()?))
    }

    /// Like [`Self::load`], and proves too that no blob is missing.
    pub fn verify(&self) -> Result<(Registry, Vec<Model>), Refusal> {
        let (registry, models) = self.load()?;
        let mut named = registry.blobs().into_iter().chain(models.iter().flat_map(Model::blobs));
        if let Some(blob) = named.find(|blob| !self.blobs.contains(blob)) {
            return Err(damaged(format!("it lacks blob {blob}")));
        }
        drop(named);
        Ok((registry, models))
    }
}

async fn unpack_blob(
    from: &mut dyn Read,
    digest: Digest,
    size: u64,
    into: Option<&Blobs>,
) -> Result<(), Refusal> {
    let chunks = (0..size).step_by(CHUNK).map(|done| take(from, (size - done).min(CHUNK as u64)));
    if let Some(blobs) = into {
        blobs.put(futures_util::stream::iter(chunks), size, Some(digest)).await?;
        return Ok(());
    }
    let mut hasher = Hasher::default();
    for chunk in chunks {
        hasher.update(&chunk?);
    }
    if hasher.finish() == digest {
        return Ok(());
    }
    Err(Refusal::invalid(format!("blob {digest} is damaged on the controller's disk"))
        .hint("put it right in the controller's `blobs` directory, or upload that file again"))
}
