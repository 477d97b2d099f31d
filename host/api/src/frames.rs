//! The frames of an agent's link: a 32-bit big-endian length, and JSON.

use std::{io, marker::PhantomData};

use bytes::{Bytes, BytesMut};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncWrite, ReadHalf, WriteHalf};
use tokio_util::codec::{Decoder, Encoder, FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::agent::MAX_FRAME;

/// A controller has two for each agent. They grow to fit the frames.
const FIRST_BUFFER: usize = 1 << 10;

pub type Sink<Io, T> = FramedWrite<WriteHalf<Io>, Codec<T>>;
pub type Stream<Io, T> = FramedRead<ReadHalf<Io>, Codec<T>>;

/// Splits a connection into what it sends and what it receives.
pub fn split<Io, Out, In>(io: Io) -> (Sink<Io, Out>, Stream<Io, In>)
where
    Io: AsyncRead + AsyncWrite,
    Out: Serialize,
    In: DeserializeOwned,
{
    let (read, write) = tokio::io::split(io);
    let sink = FramedWrite::with_capacity(write, Codec::default(), FIRST_BUFFER);
    (sink, FramedRead::with_capacity(read, Codec::default(), FIRST_BUFFER))
}

pub struct Codec<T> {
    lengths: LengthDelimitedCodec,
    message: PhantomData<fn(T) -> T>,
}

impl<T> Default for Codec<T> {
    fn default() -> Self {
        let lengths = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME).new_codec();
        Self { lengths, message: PhantomData }
    }
}

impl<T: Serialize> Encoder<T> for Codec<T> {
    type Error = io::Error;

    fn encode(&mut self, message: T, into: &mut BytesMut) -> io::Result<()> {
        self.lengths.encode(Bytes::from(serde_json::to_vec(&message)?), into)
    }
}

impl<T: DeserializeOwned> Decoder for Codec<T> {
    type Item = T;
    type Error = io::Error;

    fn decode(&mut self, from: &mut BytesMut) -> io::Result<Option<T>> {
        let frame = self.lengths.decode(from)?;
        Ok(frame.map(|frame| serde_json::from_slice(&frame)).transpose()?)
    }
}
