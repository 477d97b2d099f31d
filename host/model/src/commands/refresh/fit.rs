//! Whether a charm can take the place of an application's.

use std::collections::BTreeMap;

use super::Refresh;
use crate::{
    AppName, Model, Refusal,
    charm::{Charm, Scope},
    charmhub::ResolvedCharm,
    config::{Settings, Value},
    text,
};

pub fn check(refresh: &Refresh, resolved: &ResolvedCharm, model: &Model) -> Result<(), Refusal> {
    let (app, new) = (&refresh.application, &resolved.charm);
    let old = model.charm_of(app)?;
    if let Some(reason) = &new.unmet_assumption {
        return Err(Refusal::unsupported(reason));
    }
    if refresh.charm.is_some() && !refresh.switch && new.name != old.name {
        let message = format!("its charm is \"{}\", and this one is \"{}\"", old.name, new.name);
        return Err(Refusal::conflict(message).hint("to change charms, use --switch"));
    }
    if new.subordinate != old.subordinate {
        let (is, was) = if new.subordinate { ("is", "is not") } else { ("is not", "is") };
        let message = format!("the new charm {is} a subordinate, and the present one {was}");
        return Err(Refusal::conflict(message).hint("deploy it as a new application"));
    }
    check_base(refresh, new, model)?;
    check_architectures(app, new, model)?;
    model.check_offers_fit(app, new)?;
    check_relations(app, new, model)
}

fn check_base(refresh: &Refresh, new: &Charm, model: &Model) -> Result<(), Refusal> {
    let present = &model.application(&refresh.application)?.base;
    let base = refresh.base.as_ref().unwrap_or(present);
    if base.name() != present.name() {
        return Err(Refusal::conflict(format!("it runs on {present}, and cannot move to {base}"))
            .hint("deploy a new application on that base"));
    }
    if refresh.force_base || new.bases.is_empty() {
        return Ok(());
    }
    let unsupported = |what: String| {
        Refusal::invalid(format!("the new charm does not support {what}"))
            .hint(format!("it supports {}; insist with --force-base", text::list(&new.bases)))
    };
    if !new.bases.contains(base) {
        return Err(unsupported(base.to_string()));
    }
    for principal in model.principals_of(&refresh.application) {
        let base = &model.application(principal)?.base;
        if !new.bases.contains(base) {
            return Err(unsupported(format!("{base}, which \"{principal}\" runs on")));
        }
    }
    Ok(())
}

fn check_architectures(app: &AppName, new: &Charm, model: &Model) -> Result<(), Refusal> {
    let misfit = model.units_of(app).find_map(|(name, unit)| {
        let arch = model.machines.get(&unit.machine)?.facts()?.hardware.arch?;
        (!new.architectures.is_empty() && !new.architectures.contains(&arch))
            .then_some((name, arch))
    });
    misfit.map_or(Ok(()), |(unit, arch)| {
        Err(Refusal::invalid(format!(
            "the new charm is not built for {arch}, which {unit} runs on"
        ))
        .hint(format!("it is built for {}", text::list(&new.architectures))))
    })
}

fn check_relations(app: &AppName, new: &Charm, model: &Model) -> Result<(), Refusal> {
    let endpoints = new.all_endpoints();
    let mut used = BTreeMap::<_, u32>::new();
    for (_, relation, end) in model.relations_of(app).filter(|(_, r, _)| !r.is_peer()) {
        let name = &end.endpoint;
        let count = used.entry(name).or_default();
        *count += 1;
        let why = match endpoints.get(name) {
            None => format!("has no endpoint \"{name}\""),
            Some(spec) if spec.role != end.role => format!("gives \"{name}\" another role"),
            Some(spec) if spec.interface != relation.interface => {
                format!("gives \"{name}\" the interface {:?}", spec.interface)
            }
            Some(spec) if (spec.scope, relation.scope) == (Scope::Container, Scope::Global) => {
                format!("gives \"{name}\" container scope")
            }
            Some(spec) if spec.limit.is_some_and(|limit| *count > limit) => {
                format!("allows \"{name}\" fewer relations")
            }
            Some(_) => continue,
        };
        let message = format!("that would break relation \"{relation}\": the new charm {why}");
        return Err(Refusal::conflict(message)
            .hint(format!("run `coven remove-relation {relation}`, and wait for it to go")));
    }
    Ok(())
}

/// What becomes of the options that the operator has set.
#[derive(Default)]
pub struct Carried {
    pub kept: BTreeMap<String, Value>,
    /// Those of the request, and those whose type has changed.
    pub set: Settings,
    pub dropped: Vec<String>,
}

pub fn carry_config(refresh: &Refresh, new: &Charm, model: &Model) -> Result<Carried, Refusal> {
    let old = &model.charm_of(&refresh.application)?.options;
    let mut carried = Carried { set: refresh.config.clone(), ..Carried::default() };
    let config = model.application(&refresh.application)?.config.iter();
    for (key, value) in config.filter(|(key, _)| !refresh.config.contains_key(*key)) {
        match new.options.get(key) {
            None => carried.dropped.push(key.clone()),
            Some(spec) if old.get(key).is_some_and(|old| old.kind == spec.kind) => {
                carried.kept.insert(key.clone(), value.clone());
            }
            Some(spec) => {
                let text = value.to_string();
                spec.kind.parse(key, &text).map_err(|refusal| {
                    let hint = format!("add --config {key}=VALUE, or reset the option first");
                    refusal.at("in the new charm").hint(hint)
                })?;
                carried.set.insert(key.clone(), text);
            }
        }
    }
    Ok(carried)
}
