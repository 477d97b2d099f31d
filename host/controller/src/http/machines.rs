//! Calls for reaching machines over SSH, and for the agents that go on them.

use coven_api::calls::{EnrolMachine, Enrolled, LoginDetails, SetAgent, ShowLogin};
use coven_model::{Arch, Refusal, Secret};

use super::routes::{Caller, ModelCaller, Need, Routes};
use crate::random;

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Write)
        .model_call(enrol)
        .model_call(show_login)
        .need(Need::Superuser)
        .call(set_agent)
}

async fn set_agent(
    caller: Caller,
    SetAgent { arch, blob }: SetAgent,
) -> Result<Vec<Arch>, Refusal> {
    super::upgrades::check_agents(&caller, &[(arch, blob)].into())?;
    caller
        .change(move |registry| {
            registry.agents.insert(arch, blob);
            Ok(registry.agents.keys().copied().collect())
        })
        .await
}

async fn enrol(request: ModelCaller, call: EnrolMachine) -> Result<Enrolled, Refusal> {
    let (registry, token) = (request.caller.controller.registry.read(), random::token()?);
    let EnrolMachine { host, base, arch } = call;
    if !registry.agents_for(&request.live.state.read()).contains_key(&arch) {
        return Err(Refusal::not_found(format!("an agent for {arch}"))
            .hint("give the controller one with `coven add-agent FILE`"));
    }
    let added =
        request.change(move |model, at| model.add_manual_machine(host, base, token, at.now));
    let machine = added.await?;
    // The token is read back, since a repeated request made no use of its own.
    let model = request.live.state.read();
    let token = model.machine(machine)?.join_token().cloned();
    let token = token.ok_or_else(|| Refusal::not_found(format!("machine {machine}'s token")))?;
    Ok(Enrolled {
        machine,
        script: Secret::new(registry.first_boot(&model, machine, token).script()),
    })
}

async fn show_login(request: ModelCaller, call: ShowLogin) -> Result<LoginDetails, Refusal> {
    call.target.login(&request.live.state.read())
}
