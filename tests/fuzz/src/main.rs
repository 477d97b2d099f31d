//! The fuzzer's target. `$COVEN_PARSER` names the parser.

#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<fn(&str)> = LazyLock::new(|| {
    let name = std::env::var("COVEN_PARSER").unwrap_or_default();
    coven_fuzz::parser(&name)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(&String::from_utf8_lossy(bytes)));
