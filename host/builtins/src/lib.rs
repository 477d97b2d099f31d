//! The plugins that ship inside coven, built from `plugins/`, and the means to make more.

pub mod toolchain;

/// Each plugin's name and component, in order of name.
pub static ALL: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/all.rs"));

/// Two gzipped tar archives that together hold a plugin's project, which builds with no network.
/// The plugin in it is called [`PLACEHOLDER`].
pub static PROJECT: [&[u8]; 2] = [
    include_bytes!(concat!(env!("OUT_DIR"), "/project.tar.gz")),
    include_bytes!(concat!(env!("OUT_DIR"), "/vendor.tar.gz")),
];

/// Stands for the plugin's name in the `plugin.toml`, `Cargo.toml` and `Cargo.lock` of [`PROJECT`].
pub const PLACEHOLDER: &str = "template";

#[cfg(test)]
mod tests {
    use super::ALL;

    #[test]
    fn each_plugin_is_a_component_under_a_megabyte() {
        assert!(ALL.iter().any(|(name, _)| *name == "dev"));
        for (name, bytes) in ALL {
            assert!(bytes.starts_with(b"\0asm\x0d\0\x01\0"), "{name} is not a component");
            assert!(bytes.len() < 1_000_000, "{name} is {} bytes", bytes.len());
        }
    }
}
