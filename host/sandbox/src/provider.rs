//! Calls into a plugin, each on a fresh instance.

use std::{fmt, sync::Arc, time::Duration};

use coven_model::{
    AttemptKey, InstanceId, Refusal,
    manifest::Limits,
    provider::{CloudError, ErrorKind, Fleet, Owner, Progress, Rule, Spec, Started, Zone},
};
use wasmtime::{
    Store, Trap, UpdateDeadline,
    component::{ComponentNamedList, Lift, Lower},
};

use crate::{
    Access, ClientIdentity, Connection, Level, Scope,
    guest::{
        Guest,
        limits::{self, Breach},
    },
    runtime::OutOfTime,
    v0_1::{self, Checked, Function, Target},
};

const MAX_FAULT: usize = 4096;

/// One model's way to its cloud. `wit/provider.wit` says what each call does.
///
/// Dropping a call's future ends the call. Whatever it returns is bounded and safe to print.
#[derive(Clone)]
pub struct Provider(Arc<Bound>);

struct Bound {
    connection: Connection,
    scope: Scope,
    target: Result<Target, Refusal>,
}

impl Provider {
    pub(crate) fn new(connection: Connection, scope: Scope) -> Self {
        let target = v0_1::target(&connection, &scope);
        Self(Arc::new(Bound { connection, scope, target }))
    }

    pub fn connection(&self) -> &Connection {
        &self.0.connection
    }

    pub fn has_firewall(&self) -> bool {
        self.connection().plugin().has_firewall()
    }

    pub fn has_enrolment(&self) -> bool {
        self.connection().plugin().has_enrolment()
    }

    pub async fn check(&self) -> Result<(), CloudError> {
        self.call::<_, ()>(Function::Check, (self.target()?,)).await
    }

    pub async fn zones(&self) -> Result<Vec<Zone>, CloudError> {
        self.call::<_, Vec<v0_1::Zone>>(Function::Zones, (self.target()?,)).await
    }

    pub async fn start(&self, spec: &Spec, memo: &[u8]) -> Result<Started, CloudError> {
        let (size, limit) = (spec.user_data.expose().len(), self.limits().user_data_bytes);
        if size > limit as usize {
            let message = format!("the user-data is {size} bytes, and the cloud takes {limit}");
            let hint = "give the model fewer SSH keys or CA certificates";
            return Err(invalid(Refusal::invalid(message).hint(hint)));
        }
        let arguments = (self.target()?, v0_1::Spec::from(spec), memo);
        self.call::<_, v0_1::Started>(Function::Start, arguments).await
    }

    pub async fn instances(&self, of: Owner) -> Result<Vec<Fleet>, CloudError> {
        let arguments = (self.target()?, v0_1::Owner::from(of));
        let fleets = self.call::<_, Vec<v0_1::Fleet>>(Function::Instances, arguments).await?;
        let owned = |fleet: &Fleet| match of {
            Owner::Model => fleet.model == self.0.scope.model,
            Owner::Controller => fleet.controller == self.0.scope.controller,
        };
        // A caller may destroy what is listed.
        if !fleets.iter().all(owned) {
            return Err(self.fault(Function::Instances, "listed a stranger's instances", None));
        }
        Ok(fleets)
    }

    pub async fn stop(
        &self,
        keys: &[AttemptKey],
        keep: &[InstanceId],
    ) -> Result<Progress, CloudError> {
        let arguments = (self.target()?, texts(keys), texts(keep));
        self.call::<_, v0_1::Progress>(Function::Stop, arguments).await
    }

    pub async fn boot_log(&self, id: &InstanceId) -> Result<String, CloudError> {
        self.call::<_, String>(Function::BootLog, (self.target()?, id.as_str())).await
    }

    pub async fn adopt(&self) -> Result<Progress, CloudError> {
        self.call::<_, v0_1::Progress>(Function::Adopt, (self.target()?,)).await
    }

    pub async fn clean_up(&self) -> Result<Progress, CloudError> {
        self.call::<_, v0_1::Progress>(Function::CleanUp, (self.target()?,)).await
    }

    pub async fn set_ingress(
        &self,
        group: &str,
        ids: &[InstanceId],
        rules: &[Rule],
    ) -> Result<Progress, CloudError> {
        let rules: Vec<_> = rules.iter().map(v0_1::Rule::from).collect();
        let arguments = (self.target()?, group, texts(ids), rules);
        self.call::<_, v0_1::Progress>(Function::SetIngress, arguments).await
    }

    /// Store the identity first, if you can: a one-time token is spent even if the reply is lost.
    pub async fn enrol(
        &self,
        identity: &ClientIdentity,
        remote: bool,
    ) -> Result<Access, CloudError> {
        let connection = self.connection().presenting(identity).map_err(invalid)?;
        let enrolling = connection.provider(self.0.scope.clone());
        let arguments = (self.target()?, identity.certificate.as_str(), remote);
        let access = enrolling.call::<_, v0_1::Access>(Function::Enrol, arguments).await?;
        access.complete(&connection, identity).map_err(|why| self.nonsense(Function::Enrol, &why))
    }

    pub async fn withdraw(&self, certificate: &str) -> Result<(), CloudError> {
        self.call::<_, ()>(Function::Withdraw, (self.target()?, certificate)).await
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.connection().plugin().manifest().limits
    }

    pub(crate) fn log(&self, level: Level, line: &str) {
        (self.0.scope.log)(level, line);
    }

    fn target(&self) -> Result<&Target, CloudError> {
        self.0.target.as_ref().map_err(|refusal| invalid(refusal.clone()))
    }

    async fn call<A, R>(&self, function: Function, arguments: A) -> Result<R::Output, CloudError>
    where
        A: ComponentNamedList + Lower + Send + Sync,
        R: Checked,
        (Result<R, v0_1::Error>,): ComponentNamedList + Lift + Send + Sync + 'static,
    {
        let began = std::time::Instant::now();
        let outcome = self.run::<A, R>(function, arguments).await;
        if let Some(meter) = &self.connection().meter {
            meter(function.to_string(), outcome.as_ref().err().map(|it| it.kind), began.elapsed());
        }
        outcome
    }

    async fn run<A, R>(&self, function: Function, arguments: A) -> Result<R::Output, CloudError>
    where
        A: ComponentNamedList + Lower + Send + Sync,
        R: Checked,
        (Result<R, v0_1::Error>,): ComponentNamedList + Lift + Send + Sync + 'static,
    {
        let (connection, limits) = (self.connection(), self.limits());
        let plugin = connection.plugin();
        let _turn = connection.calls().acquire().await;
        let compiled = plugin.compiled().await;
        let compiled = compiled.map_err(|why| CloudError::new(ErrorKind::Faulty, why.message))?;
        let export = compiled.linked.export(function).ok_or_else(|| {
            CloudError::new(ErrorKind::Unsupported, format!("{plugin} has no `{function}`"))
        })?;
        let _slot = (compiled.share.acquire().await, compiled.runtime.slots.acquire().await);

        let mut store = self.store(&compiled.runtime.engine);
        let call = async {
            let instance = compiled.linked.pre.instantiate_async(&mut store).await?;
            let typed = instance.get_typed_func(&mut store, export)?;
            typed.call_async(&mut store, arguments).await
        };
        let seconds = |count: u32| Duration::from_secs(count.into());
        let (cpu, wall) = (seconds(limits.cpu_seconds), seconds(limits.wall_seconds));
        let ended: Result<wasmtime::Result<(Result<R, v0_1::Error>,)>, _> =
            compiled.runtime.clock.run(cpu, wall, Box::pin(call)).await;

        let guest = store.data_mut();
        let deed = match (ended, guest.awaiting.take()) {
            (Ok(Ok((Ok(value),))), _) => {
                let checked = value.check(connection.scrubber());
                return checked.map_err(|why| self.nonsense(function, &why));
            }
            (Ok(Ok((Err(error),))), _) => return Err(error.into_model(connection.scrubber())),
            (Err(OutOfTime::Wall), Some(request)) => {
                let message = format!("{plugin} ran out of its {wall:?} waiting for {request}");
                return Err(CloudError::new(ErrorKind::Unreachable, message));
            }
            (Err(OutOfTime::Wall), None) => format!("took over {wall:?}"),
            (Err(OutOfTime::Cpu), _) => format!("computed for over {cpu:?}"),
            (Ok(Err(error)), _) => explain(&error),
        };
        Err(self.fault(function, &deed, guest.last_words()))
    }

    fn store(&self, engine: &wasmtime::Engine) -> Store<Guest> {
        let mut store = Store::new(engine, Guest::new(self));
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(limits::TRANSFER_MIB << 20);
        store.set_max_component_handles(limits::HANDLES);
        store.set_epoch_deadline(1);
        // Tokio's own yield lets it serve sockets and timers before the plugin runs again.
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }

    fn nonsense(&self, function: Function, why: &Refusal) -> CloudError {
        self.fault(function, "returned nonsense", Some(why.message.clone()))
    }

    fn fault(&self, function: Function, deed: &str, detail: Option<String>) -> CloudError {
        let plugin = self.connection().plugin();
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        let message = format!("{plugin} {deed} in `{function}`{detail}");
        let (name, version) = (&plugin.manifest().name, &plugin.manifest().version);
        CloudError {
            hint: Some(format!("report this to the author of {name} {version}")),
            ..CloudError::new(
                ErrorKind::Faulty,
                self.connection().scrubber().text(message, MAX_FAULT),
            )
        }
    }
}

/// What the plugin did, to follow its name.
fn explain(error: &wasmtime::Error) -> String {
    if let Some(breach) = error.downcast_ref::<Breach>() {
        return breach.to_string();
    }
    let cause = error.root_cause().to_string();
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => "overflowed its stack".into(),
        Some(Trap::UnreachableCodeReached) => "crashed".into(),
        // Wasmtime keeps the type of this error private.
        None if cause.contains("fuel allocated for hostcalls") => {
            format!("handed the host over {} MiB", limits::TRANSFER_MIB)
        }
        _ => format!("crashed ({cause})"),
    }
}

fn invalid(refusal: Refusal) -> CloudError {
    CloudError { hint: refusal.hint, ..CloudError::new(ErrorKind::Invalid, refusal.message) }
}

fn texts(ids: &[impl AsRef<str>]) -> Vec<&str> {
    ids.iter().map(AsRef::as_ref).collect()
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} for model {}", self.connection(), self.0.scope.model)
    }
}
