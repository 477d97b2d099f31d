//! The provider for coven's dev cloud.
