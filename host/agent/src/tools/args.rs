//! Reads a tool's arguments by the rules of Juju's tools, which differ from the usual ones:
//! `--flag=False` is a boolean, and a long name may follow one dash.

use std::collections::{BTreeMap, VecDeque};

use coven_model::config::boolean;

use super::call::Error;

#[derive(Clone, Copy)]
pub struct Flag {
    /// The first is the one to ask for it by.
    pub names: &'static [&'static str],
    /// What its value is called in the help. A boolean has none.
    pub value: Option<&'static str>,
}

const HELP: Flag = Flag { names: &["help", "h"], value: None };

#[derive(Default)]
pub struct Args {
    values: BTreeMap<&'static str, String>,
    switches: BTreeMap<&'static str, bool>,
    positional: VecDeque<String>,
}

pub fn dashed(name: &str) -> String {
    format!("{}{name}", if name.len() == 1 { "-" } else { "--" })
}

impl Args {
    pub fn parse(flags: &[Flag], words: Vec<String>) -> Result<Self, Error> {
        let find = |name: &str| flags.iter().chain([&HELP]).find(|flag| flag.names.contains(&name));
        let (mut args, mut words) = (Self::default(), words.into_iter());
        while let Some(word) = words.next() {
            if word == "--" {
                args.positional.extend(words);
                break;
            }
            let Some(bare) = word.strip_prefix('-').filter(|bare| !bare.is_empty()) else {
                args.positional.push_back(word);
                continue;
            };
            let text = bare.strip_prefix('-').unwrap_or(bare);
            let (name, given) = text.split_once('=').map_or((text, None), |(n, v)| (n, Some(v)));
            // As in `-r3`.
            let joined = || {
                let (letter, value) = bare.split_at_checked(1)?;
                Some((find(letter).filter(|flag| flag.value.is_some())?, Some(value)))
            };
            let Some((flag, given)) = find(name).map(|flag| (flag, given)).or_else(joined) else {
                return Err(Error::Usage(format!(
                    "option provided but not defined: {}",
                    dashed(name)
                )));
            };
            if flag.value.is_some() {
                let value = given.map(String::from).or_else(|| words.next());
                let missing =
                    || Error::Usage(format!("option needs an argument: {}", dashed(name)));
                args.values.insert(flag.names[0], value.ok_or_else(missing)?);
            } else {
                let given = given.unwrap_or("true");
                let on = boolean(given).ok_or_else(|| {
                    Error::Usage(format!("invalid value {given:?} for option {}", dashed(name)))
                })?;
                args.switches.insert(flag.names[0], on);
            }
        }
        Ok(args)
    }

    pub fn on(&self, name: &str) -> bool {
        self.switches.get(name) == Some(&true)
    }

    pub fn value(&self, name: &str) -> Option<String> {
        self.values.get(name).cloned()
    }

    pub fn optional(&mut self) -> Option<String> {
        self.positional.pop_front()
    }

    /// A key, where none or `-` means all of them.
    pub fn key(&mut self) -> Option<String> {
        self.optional().filter(|key| key != "-")
    }

    pub fn required(&mut self, what: &str) -> Result<String, Error> {
        self.optional().ok_or_else(|| Error::Usage(format!("no {what} specified")))
    }

    pub fn rest(&mut self) -> Vec<String> {
        self.positional.drain(..).collect()
    }

    pub fn finish(&self) -> Result<(), Error> {
        match self.positional.is_empty() {
            true => Ok(()),
            false => Err(Error::Usage(format!("unrecognized args: {:?}", self.positional))),
        }
    }
}
