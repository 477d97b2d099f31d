//! Calls about users, their access and the audit log.

use coven_api::calls::*;
use coven_model::{
    Digest, Refusal, RefusalKind, Timestamp, UserName,
    access::{CloudAccess, ControllerAccess, ModelAccess},
    audit::Entry,
    registry::{Registry, User},
};

use super::routes::{Caller, ModelCaller, Need, Routes, Stranger};

pub fn routes(routes: Routes) -> Routes {
    routes
        .open_call(register)
        .open_call(log_in)
        .need(Need::Login)
        .call(log_out)
        .call(list)
        .call(show)
        .call(set_password)
        .call(change_cloud_access)
        .need(Need::Admin)
        .model_call(change_model_access)
        .need(Need::Superuser)
        .call(add)
        .call(reset_password)
        .call(set_disabled)
        .call(remove)
        .call(change_controller_access)
        .call(read_audit_log)
}

fn audit(stranger: &Stranger, user: UserName, call: &str, refused: Option<RefusalKind>) {
    let (at, call, about) = (Timestamp::now(), call.into(), Default::default());
    stranger.controller.audit.add(&Entry { at, user, call, model: None, about, refused });
}

async fn register(stranger: Stranger, call: Register) -> Result<ControllerDetails, Refusal> {
    let Register { user, code, password, token } = call;
    let (controller, now) = (&stranger.controller, Timestamp::now());
    let registry = controller.registry.read();
    // A request that is sent again finds its invitation spent, and its token good.
    if registry.authenticate(&Digest::of(token.expose())) != Ok(&user) {
        registry.check_invitation(&user, &code, now)?;
        let (hash, name) = (controller.passwords.hash(password).await?, user.clone());
        controller.registry.change(move |it| it.register(&name, &code, hash, &token, now)).await?;
        audit(&stranger, user.clone(), "register", None);
    }
    Ok(super::controller::details(controller, user))
}

async fn log_in(stranger: Stranger, call: LogIn) -> Result<(), Refusal> {
    let LogIn { user, password, token } = call;
    let controller = &stranger.controller;
    let found = controller.registry.read().users.get(&user).map(|user| user.password.clone());
    let (is_known, name) = (found.is_some(), user.clone());
    let outcome = async {
        let matched =
            controller.passwords.verify(&name, stranger.address, password, found.flatten());
        let (matched, now) = (matched.await?, Timestamp::now());
        controller.registry.change(move |it| it.log_in(&name, &matched, &token, now)).await
    };
    let outcome = outcome.await;
    let refused = outcome.as_ref().err().map(|refusal| refusal.kind);
    // An unknown name may be a password in the wrong place, and throttled tries could flood the log.
    if is_known && refused != Some(RefusalKind::Unavailable) {
        audit(&stranger, user, "login", refused);
    }
    outcome
}

async fn log_out(caller: Caller, call: LogOut) -> Result<(), Refusal> {
    let session = caller.session();
    caller.change(move |registry| registry.log_out(&session, call.force)).await
}

fn details(registry: &Registry, name: &UserName, user: &User) -> UserDetails {
    let grants = registry.cloud_grants.iter().filter(|((_, holder), _)| holder == name);
    UserDetails {
        name: name.clone(),
        display_name: user.display_name.clone(),
        access: user.access,
        disabled: user.disabled,
        has_password: user.password.is_some(),
        created: user.created,
        last_login: user.last_login,
        clouds: grants.map(|((cloud, _), level)| (cloud.clone(), *level)).collect(),
    }
}

async fn list(caller: Caller, _: ListUsers) -> Result<Vec<UserDetails>, Refusal> {
    let registry = caller.controller.registry.read();
    let sees_all = registry.is_superuser(&caller.user);
    let seen = registry.users.iter().filter(|(name, _)| sees_all || **name == caller.user);
    Ok(seen.map(|(name, user)| details(&registry, name, user)).collect())
}

async fn show(caller: Caller, ShowUser { user }: ShowUser) -> Result<UserDetails, Refusal> {
    let registry = caller.controller.registry.read();
    registry.require_self_or_superuser(&caller.user, &user)?;
    Ok(details(&registry, &user, registry.user(&user)?))
}

async fn set_password(caller: Caller, call: SetPassword) -> Result<(), Refusal> {
    let (SetPassword { user, password }, by, kept) = (call, caller.user.clone(), caller.session());
    caller.controller.registry.read().require_self_or_superuser(&by, &user)?;
    let hash = caller.controller.passwords.hash(password).await?;
    let set = move |registry: &mut Registry| {
        registry.require_self_or_superuser(&by, &user)?;
        registry.set_password(&user, hash, Some(kept))
    };
    caller.change(set).await
}

async fn add(caller: Caller, AddUser { user, display_name, code }: AddUser) -> Result<(), Refusal> {
    caller.change(move |it| it.add_user(user, display_name, code, Timestamp::now())).await
}

async fn reset_password(caller: Caller, call: ResetPassword) -> Result<(), Refusal> {
    caller.change(move |it| it.reset_password(&call.user, call.code, Timestamp::now())).await
}

async fn set_disabled(caller: Caller, call: SetUserDisabled) -> Result<(), Refusal> {
    caller.change(move |registry| registry.set_disabled(&call.user, call.disabled)).await
}

async fn remove(caller: Caller, call: RemoveUser) -> Result<(), Refusal> {
    caller.change(move |registry| registry.remove_user(&call.user)).await
}

async fn change_controller_access(
    caller: Caller,
    change: AccessChange<ControllerAccess>,
) -> Result<(), Refusal> {
    caller.change(move |registry| registry.change_controller_access(&change)).await
}

async fn change_model_access(
    ModelCaller { caller, live }: ModelCaller,
    change: AccessChange<ModelAccess>,
) -> Result<Warnings, Refusal> {
    let exposure = live.state.read().granted_beside_trust(&change);
    let apply = move |registry: &mut Registry| -> Result<Warnings, Refusal> {
        registry.change_model_access(live.uuid, &change)?;
        Ok(registry.revoked_in_vain(&change).into_iter().chain(exposure).collect())
    };
    caller.change(apply).await
}

async fn change_cloud_access(caller: Caller, call: ChangeCloudAccess) -> Result<Warnings, Refusal> {
    let (ChangeCloudAccess { cloud, change }, by) = (call, caller.user.clone());
    let adopted = cloud.clone();
    let apply = move |registry: &mut Registry| -> Result<Warnings, Refusal> {
        registry.require_cloud_access(&by, &cloud, CloudAccess::Admin)?;
        registry.change_cloud_access(&cloud, &change)?;
        Ok(Warnings::from_iter(registry.revoked_in_vain(&change)))
    };
    caller.change_cloud(adopted, apply).await
}

async fn read_audit_log(caller: Caller, query: ReadAuditLog) -> Result<Vec<Entry>, Refusal> {
    caller.controller.read_audit_logs(query).await
}
