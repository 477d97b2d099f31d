//! Calls about actions, operations and tasks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use coven_api::calls::{
    CancelTasks, Exec, ListActions, ListOperations, RunAction, ShowOperation, ShowTask,
};
use coven_model::{
    ActionName, Model, Refusal,
    tasks::{ActionSpec, Operation, OperationReport, TaskReport},
};

use super::routes::{ModelCaller, Need, Routes};
use crate::blocking;

/// How long a client is kept waiting for news.
const WAIT: Duration = Duration::from_secs(5);

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Read)
        .model_call(list_actions)
        .need(Need::Write)
        .model_call(list_operations)
        .model_call(show_operation)
        .model_call(show_task)
        .command::<RunAction>()
        .command::<CancelTasks>()
        .need(Need::Admin)
        .command::<Exec>()
}

/// The model once something holds of it, or else after [`WAIT`].
async fn when(request: &ModelCaller, holds: impl Fn(&Model) -> bool) -> Arc<Model> {
    let mut states = request.live.state.watch();
    let news = async {
        let _ = states.wait_for(|model| holds(model)).await;
    };
    let _ = tokio::time::timeout(WAIT, news).await;
    request.live.state.read()
}

async fn list_actions(
    request: ModelCaller,
    call: ListActions,
) -> Result<BTreeMap<ActionName, ActionSpec>, Refusal> {
    Ok(request.live.state.read().charm_of(&call.application)?.actions.clone())
}

async fn list_operations(
    request: ModelCaller,
    call: ListOperations,
) -> Result<Vec<OperationReport>, Refusal> {
    blocking(move || call.answer(&request.live.state.read())).await
}

async fn show_operation(
    request: ModelCaller,
    call: ShowOperation,
) -> Result<OperationReport, Refusal> {
    let id = call.operation;
    let over =
        |model: &Model| !call.wait || model.operations.get(&id).is_none_or(Operation::is_over);
    when(&request, over).await.operation_report(id, true)
}

async fn show_task(request: ModelCaller, call: ShowTask) -> Result<TaskReport, Refusal> {
    let id = call.task;
    let news = |model: &Model| {
        model.tasks.get(&id).is_none_or(|task| task.state.is_over())
            || call.wait_past.is_none_or(|lines| model.task_log(id).count() > lines)
    };
    when(&request, news).await.task_report(id)
}
