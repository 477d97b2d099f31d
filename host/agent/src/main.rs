//! Runs the hooks of the units on one machine.

fn main() {}
