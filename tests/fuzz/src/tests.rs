//! Runs each check on its seeds, and on the same changes to them every time.

use std::{fs, path::Path};

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};

const ODD: &[&str] = &[
    "",
    " ",
    "\n",
    "\r",
    "\t",
    "\0",
    "\u{1b}",
    "\u{feff}",
    "\u{202e}",
    "é",
    "-",
    "--",
    "=",
    ":",
    "/",
    ",",
    "\\",
    "\"",
    "'",
    "{",
    "[",
    "*a",
    "&a ",
    "#",
    "0",
    "-1",
    "1e999",
    ".nan",
    "null",
    "4294967295",
    "18446744073709551616",
];

fn seeds(parser: &str) -> Vec<String> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(parser);
    let mut files: Vec<_> = dir.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files.iter().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into()).collect()
}

/// Up to `length` bytes of text, from a place in it.
fn span(text: &str, at: Index, length: usize) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(at.index(text.len() + 1));
    start..text.floor_char_boundary(start + length)
}

fn check(parser: &str, cases: u32) {
    let (holds, seeds) = (crate::parser(parser), seeds(parser));
    seeds.iter().for_each(|seed| holds(seed));
    let borrowed = (select(seeds.clone()), any::<Index>(), 1..24usize)
        .prop_map(|(seed, at, length)| seed[span(&seed, at, length)].to_owned());
    let piece = prop_oneof![select(ODD).prop_map(String::from), borrowed];
    let edits = prop::collection::vec((any::<Index>(), 0..6usize, piece), 1..5);
    let changed = (select(seeds), edits).prop_map(|(mut text, edits)| {
        for (at, length, piece) in edits {
            text.replace_range(span(&text, at, length), &piece);
        }
        text
    });
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    let config = Config { cases, rng_seed, failure_persistence, ..Config::default() };
    let outcome = TestRunner::new(config).run(&changed, |text| {
        holds(&text);
        Ok(())
    });
    outcome.unwrap();
}

macro_rules! checks {
    ($($test:ident: $parser:literal, $cases:literal;)*) => {
        $(#[test]
        fn $test() {
            check($parser, $cases);
        })*
    };
}

checks! {
    boot_logs: "boot-log", 2000;
    bundles: "bundle", 500;
    constraints: "constraints", 1000;
    hook_tools: "hook-tools", 1000;
    manifests: "manifest", 300;
    names: "names", 500;
    placements: "placement", 2000;
    yaml: "yaml", 500;
}

/// Changes to seeds that are refused at once would test little.
#[test]
fn the_seeds_get_past_the_first_checks() {
    assert!(crate::bundle::deploys(include_str!("../seeds/bundle/site.yaml")));
    let calls = include_str!("../seeds/hook-tools/calls").trim_end().split("\n\n");
    let mut untried = std::collections::BTreeSet::from_iter(coven_agent::tool_names());
    for call in calls {
        let (name, words) = call.split_once('\n').unwrap_or((call, ""));
        let read = coven_agent::check_tool_arguments(name, words.lines().map(Into::into).collect());
        assert!(read.is_ok(), "{call:?}: {read:?}");
        untried.remove(name);
    }
    assert!(untried.is_empty(), "{untried:?}");
}
