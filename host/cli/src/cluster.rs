//! Adding nodes to a controller, and clearing them away.

use std::{pin::pin, time::Duration};

use coven_api::calls::{
    AddNode, DissolveCluster, LocateNode, Membership, NodeDetails, NodeId, RemoveNode,
    ShowController,
};
use coven_controller::backup::Site;
use coven_model::Refusal;
use tokio::time::{Instant, sleep};

use crate::{
    bootstrap::{self, Footprint, Wanted},
    error::{Error, Result},
    here::Here,
    interrupt::{interruption, unless},
    session::Controller,
    ssh::own_ssh_keys,
    ui,
};

/// How long a node has to take its lease, once it has been started.
const PATIENCE: Duration = Duration::from_secs(120);

/// Where a new node goes.
pub enum Place<'a> {
    ThisComputer(Site),
    /// On the cloud that the controller was bootstrapped on.
    NewMachine(&'a Footprint, Wanted),
}

pub async fn nodes(controller: &Controller) -> Result<Vec<NodeDetails>> {
    Ok(controller.call(&ShowController {}).await?.nodes)
}

/// A way to each process of a controller, of which all must be up.
pub async fn each_node(controller: &Controller) -> Result<Vec<Controller>> {
    let nodes = nodes(controller).await?;
    if let Some(down) = nodes.iter().find(|node| !node.up) {
        return Err(Refusal::conflict(format!("node {} of the controller is down", down.id))
            .hint(format!("start it, or run `coven remove-controller-node {}`", down.id))
            .into());
    }
    match nodes.is_empty() {
        true => Ok(vec![controller.clone()]),
        false => nodes.into_iter().map(|node| controller.at(node.addresses)).collect(),
    }
}

pub async fn await_node(controller: &Controller, id: NodeId) -> Result {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let why: Error = match nodes(controller).await {
            Ok(nodes) if nodes.iter().any(|node| node.id == id && node.up) => return Ok(()),
            Ok(_) => Refusal::unavailable(format!("node {id} has not joined"))
                .hint("it must be able to reach etcd; its log says more")
                .into(),
            Err(error) => error,
        };
        if Instant::now() >= deadline {
            return Err(why);
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// If it fails or is interrupted, it leaves nothing of the node.
pub async fn add(controller: &Controller, place: Place<'_>) -> Result {
    let interrupted = pin!(interruption("adding a node")?);
    let membership = controller.call(&AddNode {}).await?;
    let id = membership.node;
    let outcome = unless(interrupted, install(controller, membership, place)).await;
    if outcome.is_err() && remove(controller, id).await.is_err() {
        ui::warn(format!(
            "node {id} is left over; `coven remove-controller-node {id}` tries again"
        ));
    }
    ui::note(format!("Node {id} is running at {}", outcome?.join(", ")));
    Ok(())
}

async fn install(
    controller: &Controller,
    membership: Membership,
    place: Place<'_>,
) -> Result<Vec<String>> {
    let (node, here) = (membership.node, Here::named(&controller.name)?.node(membership.node));
    here.make()?;
    let addresses = match place {
        Place::ThisComputer(site) => {
            coven_controller::initialise_node(&here.state(), &membership, &site)?
        }
        Place::NewMachine(first, wanted) => {
            let mut footprint = first.sibling();
            let provider = footprint.direct()?.provider(footprint.model);
            let order = (membership, own_ssh_keys());
            bootstrap::install_node(&here, &provider, &mut footprint, &wanted, order).await?
        }
    };
    controller.call(&LocateNode { node, addresses: addresses.clone() }).await?;
    if here.has_state() {
        here.start_process(controller).await?;
    }
    await_node(controller, node).await?;
    let reached = controller.at(addresses.clone())?.client.call(&ShowController {}).await;
    reached.map_err(|why| {
        Refusal::from(why)
            .at(format_args!("node {node}"))
            .hint("check its address and its firewall")
    })?;
    Ok(addresses)
}

/// Says whether this client made the node, and so has cleared it away too.
pub async fn remove(controller: &Controller, node: NodeId) -> Result<bool> {
    let home = Here::named(&controller.name)?;
    // The first node's directory is the controller's own, and holds much else.
    let is_first = node == NodeId::default();
    let here = if is_first { home } else { home.node(node) };
    let footprint = Footprint::load(&here.footprint())?.filter(|it| !it.keys.is_empty());
    let is_ours = footprint.is_some() || here.has_state();
    // An earlier run may have got as far as this.
    let listed = nodes(controller).await?;
    // The directory of one that was down still has the only copy of its audit log.
    let was_down = listed.iter().any(|it| it.id == node && !it.up && !it.addresses.is_empty());
    if listed.is_empty() || listed.iter().any(|it| it.id == node) || !is_ours {
        // A node that stays takes over the audit log of the one that goes.
        let staying = listed.iter().filter(|it| it.up && it.id != node);
        let staying: Vec<_> = staying.flat_map(|it| it.addresses.clone()).collect();
        let heir = if staying.is_empty() { controller.clone() } else { controller.at(staying)? };
        heir.call(&RemoveNode { node }).await?;
    }
    here.stop_process().await?;
    if let Some(footprint) = footprint {
        footprint.erase_machine().await?;
    }
    match is_first || (was_down && here.has_state()) {
        true => coven_controller::retire(&here.state())?,
        false => here.erase()?,
    }
    Ok(is_ours)
}

/// For a controller that has no model left.
pub async fn dissolve(controller: &Controller) -> Result {
    match nodes(controller).await?.is_empty() {
        true => Ok(()),
        false => controller.call(&DissolveCluster {}).await,
    }
}

/// Removes the machines of the nodes that this client added.
pub async fn erase_machines(here: &Here) -> Result<(), Refusal> {
    for node in here.nodes() {
        if let Some(footprint) = Footprint::load(&node.footprint())? {
            footprint.erase_machine().await?;
        }
    }
    Ok(())
}
