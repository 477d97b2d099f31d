//! Durable records and blobs.
