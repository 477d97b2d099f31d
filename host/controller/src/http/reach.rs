//! Trying the connections of a relation.

use coven_api::calls::{CheckRelation, RelationCheck};
use coven_model::{Refusal, reach::Asker};
use futures_util::future::join_all;

use super::routes::{ModelCaller, Need, Routes};
use crate::reach;

pub fn routes(routes: Routes) -> Routes {
    routes.need(Need::Write).model_call(check_relation)
}

async fn check_relation(
    request: ModelCaller,
    call: CheckRelation,
) -> Result<RelationCheck, Refusal> {
    let (live, model) = (&request.live, request.live.state.read());
    let (id, ways) = model.ways_to_check(&call.ends, call.from.as_ref())?;
    let each = ways.into_iter().map(|[from, to]| {
        let plan = model.plan_trials(id, [from, to], &model.listeners(to), &Asker::Operator);
        reach::carry_out(live, plan, call.timeout)
    });
    let mut directions = join_all(each).await;
    directions.iter_mut().for_each(|direction| direction.explain(&model, id, None));
    let [a, b] = &call.ends;
    Ok(RelationCheck { relation: format!("{a} {b}"), directions })
}
