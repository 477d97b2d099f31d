//! Builds `hostile.wat` into a plugin.

use wit_component::{ComponentEncoder, StringEncoding};

pub const SOURCE: &str = include_str!("hostile.wat");
pub const CONTRACT: &str = include_str!("../../../../wit/provider.wit");

/// What its `boot-log` does, in the order of the table in `hostile.wat`.
#[derive(Clone, Copy)]
pub enum Act {
    Fetch,
    Spin,
    GrowMemory,
    GrowTable,
    Recurse,
    FloodRequests,
    FloodLog,
    HugeResult,
    Complain,
    Panic,
    PrintAndDie,
    Reveal,
    LoginReply,
    Snoop,
    PostMemory,
    Remember,
    Recall,
    CountCalls,
}

/// The parts of WASI that it tries.
const WORLD: &str = "
    package coven:hostile;
    world hostile {
        include coven:provider/provider-with-enrolment@VERSION;
        import wasi:cli/environment@0.2.0;
        import wasi:cli/stderr@0.2.0;
        import wasi:filesystem/preopens@0.2.0;
    }
    package wasi:io@0.2.0 {
        interface error { resource error; }
        interface streams {
            use error.{error};
            variant stream-error { last-operation-failed(error), closed }
            resource output-stream {
                blocking-write-and-flush: func(contents: list<u8>) -> result<_, stream-error>;
            }
        }
    }
    package wasi:cli@0.2.0 {
        interface environment { get-environment: func() -> list<tuple<string, string>>; }
        interface stderr {
            use wasi:io/streams@0.2.0.{output-stream};
            get-stderr: func() -> output-stream;
        }
    }
    package wasi:filesystem@0.2.0 {
        interface types { resource descriptor; }
        interface preopens {
            use types.{descriptor};
            get-directories: func() -> list<tuple<descriptor, string>>;
        }
    }
";

/// Its auth types are the manual's, so that those are tested as they are written.
pub fn manifest(more: &str) -> String {
    let manual = include_str!("../../../../docs/manifest.md");
    let blocks = manual.split("```toml\n").filter_map(|rest| rest.split("```").next());
    let auth: String = blocks.filter(|block| block.starts_with("[[auth]]")).collect();
    format!(
        "name = 'hostile'\nversion = '1.0.0'\ncloud-type = 'hostile'\n{more}\n\
         [config]\nact.default = ''\nheader.default = 'accept'\nmethod.default = 'GET'\n\
         text.default = ''\nvalue.default = ''\n{auth}"
    )
}

pub fn component(more: &str) -> Vec<u8> {
    build(SOURCE, CONTRACT, "0.1.0", Some(&manifest(more)))
}

pub fn build(source: &str, contract: &str, version: &str, manifest: Option<&str>) -> Vec<u8> {
    let versioned = |text: &str| text.replace("@0.1.0", &format!("@{version}"));
    let section = manifest.map(|text| format!("(@custom \"coven-manifest\" {text:?})"));
    let text = versioned(source).replace("(;manifest;)", &section.unwrap_or_default());
    let mut module = wat::parse_str(text).unwrap();

    let mut wit = wit_parser::Resolve::new();
    wit.push_str("provider.wit", &versioned(contract)).unwrap();
    let package = wit.push_str("hostile.wit", &WORLD.replace("VERSION", version)).unwrap();
    let world = wit.select_world(&[package], None).unwrap();
    wit_component::embed_component_metadata(&mut module, &wit, world, StringEncoding::UTF8)
        .unwrap();
    ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}
