//! Write a cloud provider for coven.
