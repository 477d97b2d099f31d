//! As much of etcd's v3 API as coven uses, with the field numbers of its `rpc.proto`.
//!
//! They are declared here because generating them would make `protoc` a prerequisite of building.

use prost::{Message, Oneof};

pub const TXN: &str = "/etcdserverpb.KV/Txn";
pub const RANGE: &str = "/etcdserverpb.KV/Range";
pub const PUT: &str = "/etcdserverpb.KV/Put";
pub const GRANT: &str = "/etcdserverpb.Lease/LeaseGrant";
pub const REVOKE: &str = "/etcdserverpb.Lease/LeaseRevoke";
pub const KEEP_ALIVE: &str = "/etcdserverpb.Lease/LeaseKeepAlive";
pub const AUTHENTICATE: &str = "/etcdserverpb.Auth/Authenticate";

#[derive(Clone, PartialEq, Message)]
pub struct Header {
    #[prost(int64, tag = "3")]
    pub revision: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Pair {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(int64, tag = "2")]
    pub created: i64,
    #[prost(int64, tag = "3")]
    pub modified: i64,
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

/// One key or, with an `end`, those from it up to that.
#[derive(Clone, PartialEq, Message)]
pub struct Range {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub end: String,
    #[prost(int64, tag = "3")]
    pub limit: i64,
    #[prost(int64, tag = "4")]
    pub revision: i64,
}

impl Range {
    pub fn one(key: String) -> Self {
        Self { key, ..Self::default() }
    }

    pub fn between(key: String, end: String) -> Self {
        Self { key, end, ..Self::default() }
    }

    /// Every key that goes on from `parent` with a slash.
    pub fn under(parent: &str) -> Self {
        Self::between(format!("{parent}/"), format!("{parent}0"))
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Page {
    #[prost(message, repeated, tag = "2")]
    pub pairs: Vec<Pair>,
    #[prost(bool, tag = "3")]
    pub more: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Put {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Operation {
    #[prost(oneof = "Action", tags = "1, 2, 3")]
    action: Option<Action>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Action {
    #[prost(message, tag = "1")]
    Get(Range),
    #[prost(message, tag = "2")]
    Put(Put),
    #[prost(message, tag = "3")]
    Delete(Range),
}

pub fn get(range: Range) -> Operation {
    Operation { action: Some(Action::Get(range)) }
}

/// With a `lease` other than 0, the key goes when that does.
pub fn put(key: String, value: Vec<u8>, lease: i64) -> Operation {
    Operation { action: Some(Action::Put(Put { key, value, lease })) }
}

pub fn delete(range: Range) -> Operation {
    Operation { action: Some(Action::Delete(range)) }
}

/// That something about a key equals a number. For a key that does not exist, that is 0.
#[derive(Clone, PartialEq, Message)]
pub struct Guard {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(int64, optional, tag = "6")]
    modified: Option<i64>,
    #[prost(int64, optional, tag = "8")]
    lease: Option<i64>,
}

pub fn modified_at(key: String, revision: i64) -> Guard {
    Guard { target: 2, key, modified: Some(revision), lease: None }
}

pub fn leased_by(key: String, lease: i64) -> Guard {
    Guard { target: 4, key, modified: None, lease: Some(lease) }
}

#[derive(Clone, PartialEq, Message)]
pub struct Txn {
    #[prost(message, repeated, tag = "1")]
    pub guards: Vec<Guard>,
    #[prost(message, repeated, tag = "2")]
    pub then: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    pub otherwise: Vec<Operation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Done {
    #[prost(message, optional, tag = "1")]
    header: Option<Header>,
    #[prost(bool, tag = "2")]
    pub succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    replies: Vec<Reply>,
}

#[derive(Clone, PartialEq, Message)]
struct Reply {
    #[prost(message, optional, tag = "1")]
    page: Option<Page>,
}

impl Done {
    pub fn revision(&self) -> i64 {
        self.header.as_ref().map_or(0, |header| header.revision)
    }

    /// What the operation at this place in the transaction found.
    pub fn found(&self, place: usize) -> &[Pair] {
        self.replies
            .get(place)
            .and_then(|reply| reply.page.as_ref())
            .map_or(&[], |page| &page.pairs)
    }
}

/// The seconds of a lease that is asked for, or the id of one to renew or revoke.
#[derive(Clone, PartialEq, Message)]
pub struct Number {
    #[prost(int64, tag = "1")]
    pub value: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Granted {
    #[prost(int64, tag = "2")]
    pub id: i64,
    /// 0 once it has ended.
    #[prost(int64, tag = "3")]
    pub seconds: i64,
}

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct Login {
    #[prost(string, tag = "1")]
    pub user: String,
    #[prost(string, tag = "2")]
    pub password: String,
}

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct Token {
    #[prost(string, tag = "2")]
    pub token: String,
}
