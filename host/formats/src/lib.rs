//! The files that people write: bytes in, checked types out.
