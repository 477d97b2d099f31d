//! Asks for a cloud or a credential, with the questions of its plugin's manifest.

use std::io::{self, IsTerminal};

use coven_model::{
    CloudName, CredentialName, Refusal, Secret,
    cloud::{Cloud, Credential, Region},
    manifest::{Attribute, Endpoint, Manifest},
    text,
};

use super::home_path;
use crate::{
    error::{Result, cannot},
    ui::{self, prompt},
};

fn cut_short() -> Refusal {
    Refusal::invalid("the input ended before the last question, so nothing was changed")
        .hint("in a script, give a file with -f")
}

/// At a terminal a wrong answer is asked for again. In a pipe, the next line is for another question.
fn until_valid<T>(
    get: impl Fn() -> Result<Option<String>>,
    read: impl Fn(&str) -> Result<T, Refusal>,
) -> Result<T> {
    loop {
        match read(&get()?.ok_or_else(cut_short)?) {
            Err(refusal) if io::stdin().is_terminal() => {
                let hint = refusal.hint.map(|hint| format!(": {hint}")).unwrap_or_default();
                ui::warn(format!("{}{hint}", refusal.message));
            }
            answer => return Ok(answer?),
        }
    }
}

fn ask<T>(question: &str, read: impl Fn(&str) -> Result<T, Refusal>) -> Result<T> {
    until_valid(|| prompt::line(&format!("{question}: ")), read)
}

/// Gives the index of the choice. With one choice it asks nothing.
fn choose(what: &str, choices: &[&str], default: Option<usize>) -> Result<usize> {
    match choices.len() {
        0 => return Err(Refusal::conflict(format!("there is no choice for {what}")).into()),
        1 => return Ok(0),
        _ => {}
    }
    let shown = default.and_then(|it| choices.get(it)).map(|name| format!(" [{name}]"));
    let question = format!("Select {what} ({}){}", text::list(choices), shown.unwrap_or_default());
    ask(&question, |typed| {
        let found = choices.iter().position(|choice| choice.eq_ignore_ascii_case(typed));
        found.or(default.filter(|_| typed.is_empty())).ok_or_else(|| {
            Refusal::invalid("that is not one of the choices")
                .hint(format!("enter one of {}", text::list(choices)))
        })
    })
}

fn url(typed: &str) -> Result<String, Refusal> {
    typed.parse::<Endpoint>().map(|_| typed.into())
}

fn optional<T>(
    typed: &str,
    read: impl Fn(&str) -> Result<T, Refusal>,
) -> Result<Option<T>, Refusal> {
    (!typed.is_empty()).then(|| read(typed)).transpose()
}

pub fn cloud(manifests: &[Manifest], name: Option<CloudName>) -> Result<(CloudName, Cloud)> {
    let kinds: Vec<_> = manifests.iter().map(|manifest| manifest.cloud_type.as_str()).collect();
    let manifest = &manifests[choose("the cloud's type", &kinds, None)?];
    let name = name.map_or_else(|| ask("Enter a name for the cloud", str::parse), Ok)?;
    let (mut cloud, prompts) = (Cloud::new(manifest.cloud_type.clone()), &manifest.prompts);
    if let Some(question) = &prompts.endpoint {
        cloud.endpoints.api = Some(ask(question, url)?);
    }
    if let Some(question) = &prompts.identity_endpoint {
        let question = format!("{question} (optional)");
        cloud.endpoints.identity = ask(&question, |typed| optional(typed, url))?;
    }
    if cloud.endpoints.api.as_ref().is_some_and(|url| url.starts_with("https:")) {
        let question = "Enter the path of its CA certificate, if it needs one";
        cloud.ca_certificates.extend(ask(question, |typed| optional(typed, certificate))?);
    }
    while let Some(question) = &prompts.regions {
        let add = |name: &str| {
            let mut draft = cloud.clone();
            let (endpoints, config) = Default::default();
            draft.regions.push(Region { name: name.into(), endpoints, config });
            manifest.check_cloud(&draft).map(|()| draft)
        };
        let question = format!("{question}, or nothing to finish");
        let Some(grown) = ask(&question, |typed| optional(typed, add))? else { break };
        cloud = grown;
    }
    Ok((name, cloud))
}

fn certificate(path: &str) -> Result<String, Refusal> {
    let pem = String::from_utf8(coven_formats::read_file(&home_path(path))?).unwrap_or_default();
    match pem.contains("-----BEGIN CERTIFICATE-----") {
        true => Ok(pem.trim_start_matches('\u{feff}').replace("\r\n", "\n")),
        false => Err(Refusal::invalid(format!("{path} holds no PEM certificate"))),
    }
}

pub fn credential(
    manifest: &Manifest,
    cloud: &Cloud,
    name: Option<CredentialName>,
) -> Result<(CredentialName, Credential)> {
    let name = name.map_or_else(|| ask("Enter a name for the credential", str::parse), Ok)?;
    let kinds: Vec<_> = manifest.auth_types().filter(|it| manifest.takes(cloud, it)).collect();
    let auth = manifest.auth_type(kinds[choose("the auth type", &kinds, Some(0))?])?;
    let mut credential = Credential { auth_type: auth.name.clone(), ..Credential::empty() };
    for attribute in &auth.attributes {
        credential.attributes.extend(value(attribute)?.map(|it| (attribute.name.clone(), it)));
    }
    Ok((name, credential))
}

fn value(attribute: &Attribute) -> Result<Option<Secret>> {
    let Attribute { name, description, secret, optional, file, .. } = attribute;
    let notes = [
        Some(description.as_str()).filter(|it| !it.is_empty()),
        file.then_some("the path of a file"),
        optional.then_some("optional"),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
    let question = match notes.is_empty() {
        true => format!("Enter {name}"),
        false => format!("Enter {name} ({notes})"),
    };
    let read = |typed: &str| match typed.is_empty() {
        true if *optional => Ok(None),
        true => Err(Refusal::invalid(format!("{name} is needed"))),
        false => Ok(Some(Secret::new(typed))),
    };
    match *secret && io::stdin().is_terminal() {
        true => until_valid(|| unseen(&question), read),
        false => ask(&question, read),
    }
}

/// Reads a line from the terminal, which does not show it.
fn unseen(question: &str) -> Result<Option<String>> {
    let prompt = dialoguer::Password::new().with_prompt(text::printable(question));
    let typed = prompt.allow_empty_password(true).report(false).interact();
    Ok(Some(typed.map_err(|error| cannot("read", "the terminal")(error.into()))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_asked_without_two_choices() {
        assert!(choose("the auth type", &[], Some(0)).is_err());
        assert_eq!(choose("the auth type", &["token"], None).unwrap(), 0);
    }
}
