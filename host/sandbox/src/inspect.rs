//! Reads what a plugin is, without running it.

use coven_model::{
    Digest, Refusal,
    manifest::{self, Manifest},
    text,
};
use serde::{Deserialize, Serialize};
use wasmparser::{BinaryReaderError, Parser, Payload, Validator};

/// The largest plugin, in bytes.
pub const MAX_SIZE: usize = 64 << 20;

const CONTRACT: &str = "coven:provider/";
const CONTRACT_VERSION: &str = "0.1.0";
const WASI: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    pub digest: Digest,
    /// In bytes.
    pub size: u64,
    pub manifest: Manifest,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

impl Inspection {
    /// Whether it exports this interface of the contract.
    pub(crate) fn has(&self, interface: &str) -> bool {
        self.exports.iter().any(|name| contract_part(name).is_some_and(|(it, _)| it == interface))
    }
}

/// Makes the checks that loading does, and validates all the code as well.
pub fn inspect(bytes: &[u8]) -> Result<Inspection, Refusal> {
    let inspection = outline(bytes)?;
    Validator::new().validate_all(bytes).map_err(damaged)?;
    Ok(inspection)
}

/// Skips the code, which compiling validates.
pub(crate) fn outline(bytes: &[u8]) -> Result<Inspection, Refusal> {
    let build = "make one with `coven plugin build`";
    if bytes.len() > MAX_SIZE {
        return Err(Refusal::invalid(format!("the plugin is over {} MiB", MAX_SIZE >> 20)));
    }
    if Parser::is_core_wasm(bytes) {
        return Err(Refusal::invalid("the file is a core module, not a component").hint(build));
    }
    if !Parser::is_component(bytes) {
        return Err(Refusal::invalid("the file is not a WebAssembly component").hint(build));
    }

    let Sections { manifests, imports, exports } = Sections::read(bytes).map_err(damaged)?;
    let manifest = match manifests[..] {
        [one] => str::from_utf8(one).map_err(|_| Refusal::invalid("the manifest is not UTF-8"))?,
        [] => return Err(Refusal::invalid("the component has no manifest").hint(build)),
        _ => return Err(Refusal::invalid("the component has more than one manifest")),
    };
    let manifest = Manifest::from_toml(manifest)?;
    let size = bytes.len() as u64;
    let inspection = Inspection { digest: Digest::of(bytes), size, manifest, imports, exports };
    check_contract(&inspection)
        .map_err(|why| why.at(format_args!("plugin {:?}", inspection.manifest.name)))?;
    Ok(inspection)
}

#[derive(Default)]
struct Sections<'a> {
    manifests: Vec<&'a [u8]>,
    imports: Vec<String>,
    exports: Vec<String>,
}

impl<'a> Sections<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self, BinaryReaderError> {
        let shown = |name| text::printable(&text::shorten(name, 200)).into_owned();
        let mut found = Self::default();
        let mut depth = 0;
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                Payload::CustomSection(section) if section.name() == manifest::SECTION => {
                    found.manifests.push(section.data());
                }
                Payload::ComponentImportSection(imports) if depth == 1 => {
                    for import in imports {
                        found.imports.push(shown(import?.name.name));
                    }
                }
                Payload::ComponentExportSection(exports) if depth == 1 => {
                    for export in exports {
                        found.exports.push(shown(export?.name.name));
                    }
                }
                _ => {}
            }
        }
        found.imports.sort();
        found.exports.sort();
        Ok(found)
    }
}

fn damaged(error: BinaryReaderError) -> Refusal {
    let reason = error.to_string();
    let reason = text::shorten(&reason, 500);
    Refusal::invalid(format!("the plugin is damaged: {}", text::printable(&reason)))
        .hint("copy or build the file again")
}

/// The interface and version in a name such as `coven:provider/compute@0.1.0`.
fn contract_part(name: &str) -> Option<(&str, &str)> {
    let rest = name.strip_prefix(CONTRACT)?;
    Some(rest.split_once('@').unwrap_or((rest, "none")))
}

fn check_contract(plugin: &Inspection) -> Result<(), Refusal> {
    let mut parts = plugin.imports.iter().chain(&plugin.exports).filter_map(|it| contract_part(it));
    if let Some((_, version)) = parts.find(|(_, version)| *version != CONTRACT_VERSION) {
        return Err(Refusal::unsupported(format!(
            "it is built for version {version} of the provider contract, and this coven has \
             {CONTRACT_VERSION}"
        ))
        .hint("upgrade coven, or build the plugin with the SDK of this release"));
    }
    let is_wasi = |name: &str| {
        let package = name.strip_prefix("wasi:").and_then(|rest| rest.split_once('/'));
        package.is_some_and(|(package, rest)| WASI.contains(&package) && rest.contains("@0.2."))
    };
    if let Some(name) = plugin.imports.iter().find(|it| !it.starts_with(CONTRACT) && !is_wasi(it)) {
        return Err(Refusal::unsupported(format!("it imports {name}, which coven does not offer")));
    }
    if !plugin.has("compute") {
        return Err(Refusal::invalid(format!("it does not export {CONTRACT}compute")));
    }
    Ok(())
}
