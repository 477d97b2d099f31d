use std::collections::BTreeMap;

use coven_model::MachineId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::MAX_TEXT_FILE;

fn read(text: &str) -> Value {
    from_bytes("f", text.as_bytes()).unwrap()
}

fn fault(bytes: impl AsRef<[u8]>) -> String {
    from_bytes::<Value>("f", bytes.as_ref()).unwrap_err().message
}

#[test]
fn every_way_of_saving_a_file_reads_the_same() {
    let clean = "# note\n---\nname: é😀  \ntext: |\n  a\n  b\n...\n";
    for text in [clean.into(), clean.replace('\n', "\r\n"), clean.replace('\n', "\r")] {
        for text in [format!("\u{feff}{text}"), text] {
            let little = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [little, big, text.into_bytes()] {
                let value: Value = from_bytes("f", &bytes).unwrap();
                assert_eq!(value, json!({"name": "é😀", "text": "a\nb\n"}));
            }
        }
    }
    assert_eq!(fault(b"a: 1\nb: caf\xe9"), "f: line 2: this is not UTF-8 or UTF-16 text");
}

#[test]
fn own_keys_beat_merged_ones_and_earlier_merges_beat_later() {
    let value = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}\nd: *a");
    assert_eq!(value["c"], json!({"x": 3, "y": 1, "z": 2}));
    assert_eq!(value["d"], value["a"]);
}

#[test]
fn untyped_scalars_read_as_in_juju() {
    assert_eq!(
        read("[no, 'no', 0644, 0x1f, -1_000, 1.5, 1e3, 1.2.3, ~, inf, !!str 1]"),
        json!([false, "no", 420, 31, -1000, 1.5, 1000.0, "1.2.3", null, "inf", "1"])
    );
}

#[test]
fn what_would_be_misread_is_refused() {
    assert_eq!(fault("a: 1\nb: 2\na: 3"), "f: line 3: \"a\" is also given on line 1");
    assert_eq!(fault("a: 1\n---\nb: 2"), "f: line 3: a second document begins here");
    assert_eq!(fault("a: &x [*x]"), "f: line 1: an alias is inside the value that it names");
    assert_eq!(fault("a: {{ b }}"), "f: line 1: a key must be text, not a list or a map");
    assert_eq!(fault("<<: 1"), "f: line 1: \"<<\" takes a map, or a list of maps");
    assert!(fault("a: !!binary aGk=").starts_with("f: line 1: tags are not supported"));
    assert!(fault("a:\n\tb: 1").starts_with("f: line 2: "));
    assert_eq!(Document::parse_all("f", b"a: 1\n---\n---\nb: 2\n---\n").unwrap().len(), 2);
}

#[test]
fn size_depth_and_expansion_are_limited() {
    assert_eq!(fault(vec![b' '; MAX_TEXT_FILE + 1]), "f: the file is over 8 MiB");

    let nested = |depth, inner| "[".repeat(depth) + inner + &"]".repeat(depth);
    assert!(read(&nested(MAX_DEPTH, "")).is_array());
    assert!(fault(nested(MAX_DEPTH + 1, "")).contains("nest more than 64 deep"));
    assert!(fault(nested(100_000, "")).starts_with("f: line 1: "));
    let by_alias = format!("- &a {}\n- {}", nested(40, ""), nested(40, "*a"));
    assert!(fault(by_alias).contains("nest more than 64 deep"));

    let doubling = (0..60).map(|n| format!("- &a{} [*a{n}, *a{n}]\n", n + 1));
    let laughs = "- &a0 ha\n".to_owned() + &doubling.collect::<String>();
    assert!(fault(laughs).ends_with("with its aliases written out, this is over 32 MiB"));
}

#[test]
fn a_serde_type_gets_text_as_written_and_faults_with_their_place() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct App {
        version: String,
        units: Option<u8>,
        #[serde(default)]
        to: Vec<MachineId>,
    }
    let read = |text: &str| from_bytes::<BTreeMap<u32, App>>("f", text.as_bytes());
    let app = App { version: "1.10".into(), units: None, to: vec![MachineId::new(3)] };
    assert_eq!(read("7: {version: 1.10, units: , to: [3]}").unwrap(), [(7, app)].into());

    for (text, message) in [
        ("7:\n  units: 1", "line 1: 7: \"version\" is missing"),
        ("7:\n  units: many", "line 2: 7.units: expected a whole number"),
        ("7:\n  units: 300", "line 2: 7.units: expected u8"),
        ("7:\n  to:\n  - 1\n  - x", "line 4: 7.to[1]: \"x\" is not a valid machine id"),
        ("7:\n  verison: 1", "line 2: 7.verison: unknown key"),
    ] {
        assert_eq!(read(text).unwrap_err().message, format!("f: {message}"));
    }
    assert_eq!(read("7: {verison: 1}").unwrap_err().hint.unwrap(), "did you mean \"version\"?");
}

#[test]
fn output_is_in_block_style() {
    let value = json!({"a": [{"b": 1, "c": [[1e21, null], []]}, "x\n\n y\n"], "d": {"e": {}}});
    let expected =
        "a:\n- b: 1\n  c:\n  - - 1.0e+21\n    - null\n  - []\n- |\n  x\n\n   y\nd:\n  e: {}\n";
    assert_eq!(to_string(&value).unwrap(), expected);
}

#[test]
fn text_is_quoted_where_any_reader_would_take_it_for_another_type() {
    let typed =
        "no|Off|y|~||null|007|08|1.10|1e3|1_000|0x1F|12:30|.inf|-1|2026-01-02|=|<<|a: b|a #b";
    for text in typed.split('|').chain(["2026-01-02 03:04:05", "2026-01-02T03:04:05Z", " a"]) {
        assert_eq!(to_string(text).unwrap(), format!("\"{text}\"\n"));
    }
    for text in ["10.0.0.1", "3.6.11", "db/0", "80/tcp", "ubuntu@24.04", "https://a:1/b", "é b"] {
        assert_eq!(to_string(text).unwrap(), format!("{text}\n"));
    }
}

fn random_text(random: &mut fastrand::Rng) -> String {
    let pieces = ["\n", "\n", " ", "a", "no", "1", "0", "---", "...", "é😀", "2026-01-02", "<<"];
    let signs: Vec<_> =
        ":#-.e_x'\"\\|>[{,&*!%?=~\t\r\0\u{7f}\u{85}\u{a0}\u{2028}\u{feff}".chars().collect();
    let piece = |_| match random.u16(..1000) {
        0 => "k".repeat(1100),
        1..600 => pieces[random.usize(..pieces.len())].into(),
        _ => signs[random.usize(..signs.len())].to_string(),
    };
    (0..5).map(piece).collect::<Vec<String>>()[..random.usize(..=5)].concat()
}

fn random_value(random: &mut fastrand::Rng, depth: u8) -> Value {
    let size = 0..random.u8(..4);
    match random.u8(if depth == 0 { 2 } else { 0 }..8) {
        0 => size.map(|_| random_value(random, depth - 1)).collect(),
        1 => size.map(|_| (random_text(random), random_value(random, depth - 1))).collect(),
        2 => json!(random.choice([json!(null), json!(true), json!(i64::MIN), json!(u64::MAX)])),
        3 => json!(random.choice([0.5, -1.0, 1e21, 1e-7, -2.5e300])),
        _ => random_text(random).into(),
    }
}

#[test]
fn what_is_written_reads_back_the_same() {
    for seed in 0..3000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let value = json!({random_text(random): random_value(random, 4)});
        let text = to_string(&value).unwrap();
        assert_eq!(from_bytes("f", text.as_bytes()), Ok(value), "seed {seed}:\n{text}");
    }
}

#[test]
fn a_markdown_fence_is_named() {
    let refusal = Document::parse("f", b"```yaml\na: 1\n```\n").err().unwrap();
    assert_eq!(refusal.message, "f: line 1: this is a Markdown fence");
}
