//! The plugins that ship inside coven.
