//! Joins the SDK's plain types to the WIT contract. Only [`export!`](crate::export) uses it.
#![allow(missing_docs, clippy::exhaustive_enums, clippy::exhaustive_structs)]

mod convert;
mod exports;
mod imports;

pub use exports::Exports;
pub(crate) use imports::with_host;

#[allow(unsafe_code)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "provider",
        pub_export_macro: true,
        export_macro_name: "export_provider",
    });
}

// Each further ability is a world of its own. A component's world is the union of those it exports.

#[allow(unsafe_code)]
pub mod firewall {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package coven:abilities;
            world firewall-only { export coven:provider/firewall@0.1.0; }",
        world: "coven:abilities/firewall-only",
        with: { "coven:provider/types@0.1.0": crate::wasm::bindings::coven::provider::types },
        pub_export_macro: true,
        export_macro_name: "export_firewall",
    });
}

#[allow(unsafe_code)]
pub mod enrolment {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package coven:abilities;
            world enrolment-only { export coven:provider/enrolment@0.1.0; }",
        world: "coven:abilities/enrolment-only",
        with: { "coven:provider/types@0.1.0": crate::wasm::bindings::coven::provider::types },
        pub_export_macro: true,
        export_macro_name: "export_enrolment",
    });
}
