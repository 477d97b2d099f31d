//! Calls that make and change a cluster, and those that its nodes make of each other.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, Method},
};
use coven_api::{Call, calls::*};
use coven_model::{Refusal, RefusalKind, Timestamp};
use coven_store::etcd::LEASE;

use super::routes::{Caller, Failure, Need, Routes, Shape, bearer, parse, read};
use crate::{
    cluster::{self, Cluster},
    controller::Controller,
    programs::FAREWELL,
};

pub fn routes(routes: Routes) -> Routes {
    let routes =
        routes.call(|caller: Caller, call: EnableHa| cluster::enable(caller.controller, call));
    let routes = routes.call(add).call(locate).call(remove).call(dissolve).need(Need::Nothing);
    let routes = from_peer(routes, |it, _: ShowPeerOutlines| async move { Ok(it.own_outlines()) });
    let routes = from_peer(routes, |it, ShowPeerPresence { model }| async move {
        Ok(it.model(model).map(|live| live.glimpse().presence).unwrap_or_default())
    });
    let routes = from_peer(routes, |it, ReadPeerAuditLog(query)| it.read_own_audit_log(query));
    from_peer(routes, |it, _: KeepPeerAgents| async move { it.keep_own_agents().await })
}

fn from_peer<C: Call, F>(routes: Routes, handler: fn(Arc<Controller>, C) -> F) -> Routes
where
    F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
{
    let route = move |State(controller): State<Arc<Controller>>, headers: HeaderMap, body: Body| async move {
        let token = bearer(&headers)?;
        if !controller.home.cluster().is_some_and(|it| it.membership.node_token.matches(&token)) {
            let kind = RefusalKind::Unauthenticated;
            return Err(Failure(Refusal::new(kind, "this is no node of this controller")));
        }
        Ok(Json(handler(controller, parse(&read(body).await?)?).await?))
    };
    routes.raw(Method::POST, &C::path(), Shape::between_controllers::<C, C::Reply>(), route)
}

fn cluster_of(caller: &Caller) -> Result<&Arc<Cluster>, Refusal> {
    caller.controller.home.cluster().ok_or_else(|| {
        Refusal::conflict("the controller is not a cluster")
            .hint("move it to etcd first, with `coven enable-ha --etcd URLS --blobs s3://BUCKET`")
    })
}

pub async fn nodes(caller: &Caller) -> Result<Vec<NodeDetails>, Refusal> {
    let Some(cluster) = caller.controller.home.cluster() else { return Ok(Vec::new()) };
    let (roll, registry) = (cluster.shared.census().await?.roll, caller.controller.registry.read());
    let mut visible = roll.holders.clone();
    visible.retain(|model, _| {
        registry.models.contains(model) && registry.model_access(&caller.user, *model).is_some()
    });
    let nodes = registry.nodes.iter().map(|(&id, node)| NodeDetails {
        id,
        addresses: node.addresses.clone(),
        up: roll.up.contains_key(&id),
        primary: roll.primary() == Some(id),
        models: visible
            .iter()
            .filter(|(_, holder)| **holder == id)
            .map(|(uuid, _)| *uuid)
            .collect(),
    });
    Ok(nodes.collect())
}

/// The receipt holds the node's number, and none of the secrets.
async fn add(caller: Caller, _: AddNode) -> Result<Membership, Refusal> {
    let membership = cluster_of(&caller)?.membership.clone();
    let node = caller.change(|registry| registry.add_node(Timestamp::now())).await?;
    Ok(Membership { node, ..membership })
}

async fn locate(caller: Caller, LocateNode { node, addresses }: LocateNode) -> Result<(), Refusal> {
    cluster_of(&caller)?;
    caller.change(move |registry| registry.locate_node(node, &addresses)).await
}

async fn remove(caller: Caller, RemoveNode { node }: RemoveNode) -> Result<(), Refusal> {
    let up: Vec<_> = cluster_of(&caller)?.shared.census().await?.roll.up.into_keys().collect();
    // One that cannot be reached must be removable all the same.
    if node != cluster_of(&caller)?.me()
        && let Err(why) = caller.controller.clone().inherit_audit_log(node).await
    {
        tracing::warn!("the audit log of node {node} stays on its machine: {why}");
    }
    caller.change(move |registry| registry.remove_node(node, &up)).await
}

async fn dissolve(caller: Caller, _: DissolveCluster) -> Result<(), Refusal> {
    let cluster = cluster_of(&caller)?.clone();
    let (me, _no_new_model) = (cluster.me(), caller.controller.adding.lock().await);
    caller.controller.registry.change(move |registry| registry.dissolve_cluster(me)).await?;
    // They need the records to learn that they have been removed.
    let mut roll = cluster.roll.subscribe();
    let others_gone = async { drop(roll.wait_for(|roll| roll.up.len() <= 1).await) };
    let _ = tokio::time::timeout(LEASE * 2, others_gone).await;
    cluster.bucket.wipe().await?;
    cluster.shared.wipe().await?;
    tokio::spawn(async move {
        tokio::time::sleep(FAREWELL).await;
        cluster.retired.cancel();
    });
    Ok(())
}
