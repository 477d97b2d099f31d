//! Deploys and runs Juju charms on many clouds at once.

fn main() {}
