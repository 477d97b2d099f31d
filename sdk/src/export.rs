/// Makes a [`Provider`](crate::Provider) the crate's plugin. List any further abilities after it:
///
/// ```text
/// coven_sdk::export!(MyCloud);
/// coven_sdk::export!(MyCloud: Firewall + Enrolment);
/// ```
///
/// The `plugin.toml` beside the crate's `Cargo.toml` becomes the component's manifest. In a
/// component, a panic's message and place reach the operator. Natively nothing is exported, so one
/// program can link several plugins.
#[macro_export]
macro_rules! export {
    (@ability Firewall $exports:ident) => {
        $crate::wasm::firewall::export_firewall!($exports with_types_in $crate::wasm::firewall);
    };
    (@ability Enrolment $exports:ident) => {
        $crate::wasm::enrolment::export_enrolment!($exports with_types_in $crate::wasm::enrolment);
    };
    ($provider:ty $(: $first:ident $(+ $rest:ident)*)?) => {
        const _: fn() = || {
            fn implements<P: $crate::Provider $(+ $crate::$first $(+ $crate::$rest)*)?>() {}
            implements::<$provider>();
        };

        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code)]
        const _: () = {
            const MANIFEST: &str =
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/plugin.toml"));
            #[unsafe(link_section = "coven-manifest")]
            static SECTION: [u8; MANIFEST.len()] = *MANIFEST.as_bytes().first_chunk().unwrap();

            type Exports = $crate::wasm::Exports<$provider>;
            $crate::wasm::bindings::export_provider!(Exports with_types_in $crate::wasm::bindings);
            $(
                $crate::export!(@ability $first Exports);
                $($crate::export!(@ability $rest Exports);)*
            )?
        };
    };
}
