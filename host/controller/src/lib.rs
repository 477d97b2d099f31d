//! The API server and the reconcilers.
