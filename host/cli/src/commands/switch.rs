use clap::Args;
use coven_model::{ControllerName, Refusal};

use crate::{
    error::Result,
    files::Controllers,
    session::{self, Controller, Model, ModelRef},
    ui,
};

/// Choose the current controller or model, or print it
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven switch\n  coven switch staging\n  coven switch lab:admin/staging"
)]
pub struct Switch {
    /// A controller, a model, or CONTROLLER:MODEL. A controller wins over a model of its name
    #[arg(conflicts_with_all = ["controller", "model"])]
    target: Option<String>,
    /// The controller to switch to
    #[arg(short, long, value_name = "NAME", conflicts_with = "model")]
    controller: Option<ControllerName>,
    /// The model to switch to
    #[arg(short, long)]
    model: Option<ModelRef>,
}

impl Switch {
    pub async fn run(self) -> Result {
        let known = Controllers::load()?;
        let controller = |name| ModelRef { controller: Some(name), model: None };
        let target = match self.target {
            Some(text) => Some(match text.parse() {
                Ok(name) if known.controllers.contains_key(&name) => controller(name),
                _ => text.parse()?,
            }),
            None => self.model.or(self.controller.map(controller)),
        };
        let from_model = session::variable::<ModelRef>("MODEL")?;
        let Some(target) = target else {
            let current = Controller::open(None)?.name;
            return match from_model.and_then(|(_, wanted)| wanted.model) {
                Some(model) => ui::print(format!("{current}:{model}")),
                None => ui::print(describe(&known, Some(&current))),
            };
        };

        let from_controller = session::variable::<ControllerName>("CONTROLLER")?;
        if let Some(name) = from_model.map(|set| set.0).or(from_controller.map(|set| set.0)) {
            let refusal = Refusal::conflict(format!("${name} is set, and would override a switch"));
            return Err(refusal.hint(format!("run `unset {name}` first")).into());
        }
        let (name, model) = match target {
            ModelRef { controller: Some(name), model: None } => (name, None),
            _ => {
                let model = Model::open(Some(&target)).await?;
                (model.controller.name, Some((&model.summary).into()))
            }
        };
        let before = describe(&known, known.current.as_ref());
        let after = Controllers::update(|known| {
            known.switch(&name, model)?;
            Ok(describe(known, Some(&name)))
        })?;
        match before == after {
            true => ui::note(format!("{after} (no change)")),
            false => ui::note(format!("{before} -> {after}").trim_start()),
        }
        Ok(())
    }
}

fn describe(known: &Controllers, controller: Option<&ControllerName>) -> String {
    let Some(name) = controller else { return String::new() };
    match known.controllers.get(name).and_then(|account| account.current_model.as_ref()) {
        Some(model) => format!("{name}:{model}"),
        None => name.to_string(),
    }
}
