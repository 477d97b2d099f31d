//! Tries a cloud's definition and a credential on the cloud, before either is kept.

use std::{sync::Arc, time::Duration};

use coven_model::{
    CloudName, Model, ModelUuid, Refusal,
    cloud::{Cloud, Credential},
    config::Settings,
    migration::Papers,
    objection::Objection,
    provider::{CloudError, ErrorKind, Owner},
    registry::{Candidate, CredentialId, Registry},
};
use coven_sandbox::{ClientIdentity, Plugin, Provider, Scope};

use crate::{controller::Controller, survey::Glimpse};

/// How long someone at a terminal is kept waiting for one answer from a cloud.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Trial<'a> {
    pub registry: &'a Registry,
    pub plugin: &'a Plugin,
    pub name: &'a CloudName,
    pub credential: &'a Credential,
}

impl Trial<'_> {
    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        // Compiling is not the cloud's time. If it fails, the call says so.
        let _ = self.plugin.compile().await;
        let silent = || format!("there was no answer in {} s", PATIENCE.as_secs());
        let answer = tokio::time::timeout(PATIENCE, call).await;
        answer.unwrap_or_else(|_| Err(CloudError::new(ErrorKind::Unreachable, silent())))
    }

    fn connect(
        &self,
        cloud: &Cloud,
        region: Option<&str>,
        model: ModelUuid,
        config: Settings,
    ) -> Result<Provider, Refusal> {
        let connection = self.plugin.connect(cloud, region, self.credential)?;
        let connection = crate::metrics::metered(&connection, self.name.clone());
        let controller = self.registry.info.uuid;
        Ok(connection.provider(Scope { controller, model, config, log: Arc::new(|_, _| {}) }))
    }

    /// The cloud as a new model in this region would see it.
    pub fn provider(&self, region: Option<&str>, own: Settings) -> Result<Provider, Refusal> {
        // What was admitted may be of an auth type that is good only for enrolling.
        let cloud = Cloud { auth_types: Vec::new(), ..self.registry.cloud(self.name)?.clone() };
        let mut config = self.registry.inherited(self.name, region)?;
        config.extend(own);
        self.connect(&cloud, region, ModelUuid(uuid::Uuid::nil()), config)
    }

    pub async fn alone(&self, region: Option<&str>) -> Result<Option<Objection>, Refusal> {
        Ok(self
            .in_time(self.provider(region, Settings::new())?.check())
            .await
            .err()
            .map(Objection::Failed))
    }

    pub fn provider_of(&self, model: &Model) -> Result<Provider, Refusal> {
        let region = self.registry.claim(model.info.uuid)?.region.as_deref();
        let config = model.info.config.for_plugin(&self.plugin.manifest().config);
        self.connect(self.registry.cloud(self.name)?, region, model.info.uuid, config)
    }

    /// A model that lost sight of its instances could neither watch them nor remove them.
    pub async fn for_model(&self, glimpse: &Glimpse) -> Result<Option<Objection>, Refusal> {
        let Glimpse { model, presence } = glimpse;
        let provider = self.provider_of(model)?;
        let known = model.machines_at(None).filter_map(|(_, machine)| machine.instance.as_ref());
        let instances = known.filter(|instance| !presence.absent.contains(&instance.key)).count();
        self.expecting(instances, &provider).await
    }

    /// Like [`Self::for_model`], for one that another controller runs.
    pub async fn for_arrival(
        &self,
        model: ModelUuid,
        papers: &Papers,
    ) -> Result<Option<Objection>, Refusal> {
        let config = papers.config.for_plugin(&self.plugin.manifest().config);
        let (cloud, region) = (self.registry.cloud(self.name)?, papers.claim.region.as_deref());
        let provider = self.connect(cloud, region, model, config)?;
        self.expecting(papers.instances, &provider).await
    }

    async fn expecting(
        &self,
        instances: usize,
        provider: &Provider,
    ) -> Result<Option<Objection>, Refusal> {
        let sees_them = async {
            provider.check().await?;
            if instances == 0 {
                return Ok(true);
            }
            let fleets = provider.instances(Owner::Model).await?;
            Ok(fleets.iter().any(|fleet| !fleet.instances.is_empty()))
        };
        Ok(match self.in_time(sees_them).await {
            Ok(seen) => (!seen).then_some(Objection::Elsewhere { instances }),
            Err(error) => Some(Objection::Failed(error)),
        })
    }

    /// Trades the credential for a certificate. A repeat offers the same one, so it succeeds even
    /// if the cloud's first answer was lost.
    pub async fn enrol(
        &self,
        controller: &Controller,
        id: CredentialId,
        region: Option<&str>,
    ) -> Result<Credential, Refusal> {
        let provider = self.provider(region, Settings::new())?;
        let ClientIdentity { certificate, key } =
            ClientIdentity::generate(&format!("coven-{}", self.registry.info.uuid))?;
        let stored = controller.registry.change(move |registry| {
            let candidate = registry.enrolling.get(&id).cloned();
            let candidate = candidate.unwrap_or(Candidate { certificate, key });
            registry.enrolling.insert(id, candidate.clone());
            Ok(candidate)
        });
        let Candidate { certificate, key } = stored.await?;
        let access =
            self.in_time(provider.enrol(&ClientIdentity { certificate, key }, false)).await;
        Ok(access.map_err(|error| Objection::Failed(error).into_refusal())?.credential)
    }
}
