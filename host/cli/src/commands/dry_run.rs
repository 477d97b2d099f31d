//! `--dry-run`, for the commands that remove things.

use coven_api::calls::ShowRemoval;

use crate::{error::Result, session::Model, ui};

pub async fn show(model: &Model, request: ShowRemoval) -> Result {
    let removal = model.call(&request).await?;
    let lines = (removal.applications.iter().map(|name| format!("application {name}")))
        .chain(removal.relations.iter().map(|relation| format!("relation \"{relation}\"")))
        .chain(removal.units.iter().map(|name| format!("unit {name}")))
        .chain(removal.storage.iter().map(|id| format!("storage {id}")))
        .chain(removal.machines.iter().map(|id| format!("machine {id}")));
    let lines: Vec<_> = lines.map(|what| format!("will remove {what}\n")).collect();
    if lines.is_empty() {
        ui::note("it is being removed already");
    }
    ui::print_raw(&lines.concat())
}
