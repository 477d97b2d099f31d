//! What can go wrong with stored data, in words for an operator.

use std::{
    io,
    path::{Path, PathBuf},
};

use coven_model::{Digest, Refusal, RefusalKind, cluster::Seat};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("another controller is using {0}")]
    Locked(PathBuf),
    #[error("the data in {dir} has format {found}, and this coven reads up to format {supported}")]
    NewerFormat { dir: PathBuf, found: u32, supported: u32 },
    #[error("{path} is damaged: {cause}")]
    Damaged { path: PathBuf, cause: String },
    #[error("the key file {0} is missing, and the records cannot be read without it")]
    MissingKey(PathBuf),
    #[error("{0} is not the key that the records were encrypted with")]
    WrongKey(PathBuf),
    #[error("the disk that holds {0} is full")]
    Full(PathBuf),
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: String },
    #[error("the store has stopped")]
    Stopped,
    #[error("the records in {0} have moved to etcd")]
    Moved(PathBuf),
    #[error("the controller cannot reach a quorum of etcd ({0})")]
    NoQuorum(String),
    #[error("cannot use etcd: {0}")]
    EtcdRefused(String),
    #[error("etcd is out of space")]
    EtcdFull,
    #[error("etcd holds nothing under {0}")]
    NoCluster(String),
    #[error("this node has lost its lease in etcd")]
    Deposed,
    #[error("cannot use S3: {0}")]
    Bucket(String),
    #[error("blob {0} not found")]
    NoBlob(Digest),
    #[error("the file is over the limit of {0} bytes")]
    TooLarge(u64),
    #[error("the file has the SHA-256 digest {found}, not {expected}")]
    WrongDigest { expected: Digest, found: Digest },
    #[error("the transfer broke off: {0}")]
    Interrupted(String),
}

impl Error {
    /// For `map_err` on an operation on `path`.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full(path.into()),
            _ => Self::Io { path: path.into(), cause: error.to_string() },
        }
    }

    pub(crate) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        use RefusalKind::{Conflict, Invalid, NotFound, Unavailable, Unsupported};
        let (kind, hint) = match error {
            Error::Locked(_) => (Conflict, Some("stop that one, or use another directory")),
            Error::NewerFormat { .. } => {
                (Unsupported, Some("use the newer coven that wrote it; nothing was changed"))
            }
            Error::Damaged { .. } => (Unavailable, Some("restore the directory from a backup")),
            Error::MissingKey(_) | Error::WrongKey(_) => {
                (Unavailable, Some("put back the key file that was made with this database"))
            }
            Error::Full(_) => (Unavailable, Some("free some space there, then try again")),
            Error::Io { .. } | Error::Stopped => (Unavailable, None),
            Error::Moved(_) => (Conflict, None),
            Error::NoQuorum(_) => {
                (Unavailable, Some("bring most of etcd's members back; workloads run on meanwhile"))
            }
            Error::EtcdRefused(_) => {
                (Unavailable, Some("check its URLs, its certificates, and the user's role"))
            }
            Error::EtcdFull => {
                (Unavailable, Some("compact and defragment it, then disarm its alarm"))
            }
            Error::NoCluster(_) => {
                (Unavailable, Some("check its URLs in cluster.json, or restore a backup"))
            }
            Error::Deposed => (Unavailable, Some("try again")),
            Error::Bucket(_) => (Unavailable, Some("check the bucket, its endpoint and its keys")),
            Error::NoBlob(_) => (NotFound, None),
            Error::TooLarge(_) => (Invalid, None),
            Error::WrongDigest { .. } | Error::Interrupted(_) => (Invalid, Some("send it again")),
        };
        let elsewhere = matches!(error, Error::NoQuorum(_) | Error::Deposed).then_some(Seat::Any);
        Self { hint: hint.map(Into::into), elsewhere, ..Self::new(kind, error.to_string()) }
    }
}
